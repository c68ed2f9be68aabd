#include "model/safetensors.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/fail.h"
#include "base/numbers.h"

namespace headway {
namespace {

constexpr uint64_t kLargestHeader = 100'000'000;

// 0 if the type is unknown.
double bytes_in_element(const std::string& type) {
  if (type == "BOOL" || type.starts_with("F8_")) return 1;
  for (const int bits : {8, 16, 32, 64}) {
    for (const char* family : {"F", "BF", "I", "U"}) {
      if (type == fmt::format("{}{}", family, bits)) return bits / 8.0;
    }
  }
  return 0;
}

TensorEntry parse_entry(const File& file, const std::string& name, const nlohmann::json& value,
                        uint64_t start) {
  const auto are_counts = [](const nlohmann::json& list) {
    return list.is_array() && std::ranges::all_of(list, [](const nlohmann::json& item) {
             return item.is_number_unsigned() && item.get<uint64_t>() < uint64_t{1} << 53U;
           });
  };
  const nlohmann::json& offsets = value.at("data_offsets");
  if (!are_counts(offsets) || offsets.size() != 2 || !are_counts(value.at("shape")))
    refuse_damaged_tensors(file, fmt::format("the shape or the offsets of {} are not sizes", name));
  const auto [begin, end] = offsets.get<std::array<uint64_t, 2>>();
  TensorEntry entry{value.at("dtype"), value.at("shape"), start + begin, end - begin};
  double bytes = bytes_in_element(entry.type);
  for (const int64_t dim : entry.dims) bytes *= static_cast<double>(dim);
  if (end < begin || bytes != static_cast<double>(entry.bytes))
    refuse_damaged_tensors(file, fmt::format("the type, shape and size of {} disagree", name));
  if (end > file.size() - start)
    refuse_damaged_tensors(file, fmt::format("it is truncated before the end of {}", name));
  return entry;
}

void check_coverage(const File& file, const TensorHeader& header, uint64_t start) {
  std::vector<std::tuple<uint64_t, uint64_t, std::string>> parts;
  for (const auto& [name, entry] : header.entries)
    parts.emplace_back(entry.offset, entry.bytes, name);
  std::ranges::sort(parts);
  for (const auto& [offset, bytes, name] : parts) {
    if (offset != start)
      refuse_damaged_tensors(
          file, fmt::format("{} {}", name,
                            offset < start ? "overlaps another tensor" : "has a gap before it"));
    start += bytes;
  }
  if (start != file.size())
    refuse_damaged_tensors(
        file, fmt::format("it has {} bytes, but its header describes {}", file.size(), start));
}

}  // namespace

void refuse_damaged_tensors(const File& file, std::string_view why) {
  refuse("{} is damaged: {}; restore it from a copy", file.path().string(), why);
}

const char* safetensors_type(Storage storage) {
  return storage == Storage::bf16 ? "BF16" : storage == Storage::f16 ? "F16" : "F32";
}

std::optional<Storage> stored_type(const TensorEntry& entry) {
  for (const Storage storage : {Storage::f32, Storage::bf16, Storage::f16}) {
    if (entry.type == safetensors_type(storage)) return storage;
  }
  return std::nullopt;
}

void read_floats(const File& file, const TensorEntry& entry, int64_t first,
                 std::span<float> values) {
  const Storage storage = stored_type(entry).value();
  if (storage == Storage::f32) {
    file.read_at(entry.offset + first * sizeof(float), reinterpret_cast<char*>(values.data()),
                 values.size_bytes());
    return;
  }
  std::array<uint16_t, 16384> halves;
  for (size_t at = 0; at < values.size(); at += halves.size()) {
    const size_t count = std::min(halves.size(), values.size() - at);
    file.read_at(entry.offset + (first + at) * sizeof(uint16_t),
                 reinterpret_cast<char*>(halves.data()), count * sizeof(uint16_t));
    float* const to = &values[at];
    if (storage == Storage::bf16) {
      for (size_t i = 0; i < count; ++i) to[i] = from_bfloat16(halves[i]);
    } else {
      for (size_t i = 0; i < count; ++i) to[i] = from_float16(halves[i]);
    }
  }
}

TensorHeader read_tensor_header(const File& file) {
  uint64_t length = 0;
  if (file.read_at(0, reinterpret_cast<char*>(&length), sizeof length) < sizeof length ||
      length > std::min(kLargestHeader, file.size() - sizeof length))
    refuse_damaged_tensors(file, "it is truncated within its header, or is no safetensors file");
  std::string text(length, '\0');
  file.read_at(sizeof length, text.data(), length);
  TensorHeader header;
  try {
    const auto listed = nlohmann::json::parse(text);
    for (const auto& [name, value] : listed.get_ref<const nlohmann::json::object_t&>()) {
      if (name != "__metadata__") {
        header.entries[name] = parse_entry(file, name, value, sizeof length + length);
      } else if (!value.is_null()) {
        header.metadata = value.get<Metadata>();
      }
    }
  } catch (const nlohmann::json::exception&) {
    refuse_damaged_tensors(file, "its header is not valid safetensors JSON");
  }
  check_coverage(file, header, sizeof length + length);
  return header;
}

std::string tensor_header(std::span<const DeclaredTensor> tensors, const Metadata& metadata) {
  nlohmann::json header = {{"__metadata__", metadata}};
  int64_t offset = 0;
  for (const auto& [name, dims, storage] : tensors) {
    const int64_t end =
        offset + std::accumulate(dims.begin(), dims.end(), int64_t{storage == Storage::f32 ? 4 : 2},
                                 std::multiplies());
    header[name] = {
        {"dtype", safetensors_type(storage)}, {"shape", dims}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize(round_up(8 + std::ssize(text), 64) - 8, ' ');
  return std::string(bytes_of(std::array<uint64_t, 1>{text.size()})) + text;
}

std::string stored_bytes(std::span<const float> values, Storage storage) {
  if (storage == Storage::f32) return std::string(bytes_of(values));
  std::vector<uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(),
                         storage == Storage::bf16 ? to_bfloat16 : to_float16);
  return std::string(bytes_of(halves));
}

}  // namespace headway
