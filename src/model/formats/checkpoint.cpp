#include "model/formats/checkpoint.h"

#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/words.h"
#include "model/formats/config.h"

namespace headway::formats {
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

}  // namespace

Checkpoint::Checkpoint(const fs::path& folder, const std::string& prefix, const std::string& file)
    : folder_(folder) {
  for (const std::string& shard : file.empty() ? weight_files(folder) : std::set{file}) {
    files_.push_back(File::open(folder / shard));
    for (const auto& [stored, entry] : read_tensor_header(files_.back()).entries) {
      std::string name = stored.substr(stored.starts_with(kPeftPrefix) ? kPeftPrefix.size() : 0);
      name.erase(0, name.starts_with(prefix) ? prefix.size() : 0);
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

Storage Checkpoint::storage(const std::string& name) const {
  const TensorEntry& entry = entries_.at(name).second;
  if (const std::optional<Storage> known = stored_type(entry)) return *known;
  refuse("{} holds {} as {}; Headway reads F32, F16 and BF16", folder_.string(), name, entry.type);
}

ForeignTensor Checkpoint::read(const std::string& name) const {
  ForeignTensor tensor{dims(name), {}};
  const auto& [file, entry] = entries_.at(name);
  tensor.values.resize(entry.bytes / (storage(name) == Storage::f32 ? 4 : 2));
  read_floats(files_[file], entry, 0, tensor.values);
  if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); }))
    refuse("{} holds a value in {} that is not finite", folder_.string(), name);
  return tensor;
}

}  // namespace headway::formats
