#include "model/formats/checkpoint.h"

#include <bit>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/words.h"
#include "model/formats/config.h"

namespace headway::importer {
namespace {

using nlohmann::json;

std::set<std::string> weight_files(const fs::path& folder) {
  if (fs::exists(folder / "model.safetensors")) return {"model.safetensors"};
  const fs::path index = folder / "model.safetensors.index.json";
  if (!fs::exists(index)) {
    refuse(
        "{} has no model.safetensors. Headway does not read pickled weights such as "
        "pytorch_model.bin; "
        "save the model again with safetensors",
        folder.string());
  }
  std::set<std::string> names;
  for (const json& name : read_object(index).value("weight_map", json::object())) {
    if (!name.is_string() || fs::path(name.get<std::string>()).has_parent_path())
      refuse("{} names a shard that is not a file of its folder", index.string());
    names.insert(name.get<std::string>());
  }
  return names;
}

float from_half(uint16_t half) {
  const auto exponent = static_cast<int>(half >> 10U & 0x1FU);
  const auto fraction = static_cast<float>(half & 0x3FFU);
  const float size = exponent == 31  ? INFINITY
                     : exponent == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(1024 + fraction, exponent - 25);
  return (half & 0x8000U) != 0 ? -size : size;
}

template <typename Element>
std::vector<Element> read_elements(const File& file, const TensorEntry& entry) {
  std::vector<Element> elements(entry.bytes / sizeof(Element));
  file.read_at(entry.offset, reinterpret_cast<char*>(elements.data()), entry.bytes);
  return elements;
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& folder, const std::string& prefix) : folder_(folder) {
  for (const std::string& file : weight_files(folder)) {
    files_.push_back(File::open(folder / file));
    for (const auto& [stored, entry] : read_tensor_header(files_.back()).entries) {
      std::string name = stored.substr(stored.starts_with(prefix) ? prefix.size() : 0);
      name = replace_all(replace_all(name, "LayerNorm.gamma", "LayerNorm.weight"), "LayerNorm.beta",
                         "LayerNorm.bias");
      if (!entries_.try_emplace(name, files_.size() - 1, entry).second)
        refuse("{} holds the tensor {} twice", folder.string(), name);
    }
  }
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> all;
  for (const auto& [name, entry] : entries_) all.push_back(name);
  return all;
}

const std::vector<int64_t>& Checkpoint::dims(const std::string& name) const {
  if (!contains(name))
    refuse("{} has no tensor {}, which its config.json calls for", folder_.string(), name);
  return entries_.at(name).second.dims;
}

ForeignTensor Checkpoint::read(const std::string& name) const {
  ForeignTensor tensor{dims(name), {}};
  const auto& [file, entry] = entries_.at(name);
  if (entry.type == "F32") {
    tensor.values = read_elements<float>(files_[file], entry);
  } else if (entry.type == "F16" || entry.type == "BF16") {
    const bool is_half = entry.type == "F16";
    for (const uint16_t bits : read_elements<uint16_t>(files_[file], entry))
      tensor.values.push_back(is_half ? from_half(bits)
                                      : std::bit_cast<float>(uint32_t{bits} << 16U));
  } else {
    refuse("{} holds {} as {}; Headway reads F32, F16 and BF16", folder_.string(), name,
           entry.type);
  }
  if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); }))
    refuse("{} holds a value in {} that is not finite", folder_.string(), name);
  return tensor;
}

}  // namespace headway::importer
