// The header of a safetensors file, whoever wrote it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/storage.h"

namespace headway {

using Metadata = std::map<std::string, std::string>;

struct TensorEntry {
  std::string type;  // such as "F32"
  std::vector<int64_t> dims;
  uint64_t offset = 0;  // in the file
  uint64_t bytes = 0;
};

struct TensorHeader {
  Metadata metadata;
  std::map<std::string, TensorEntry> entries;
};

// Throws unless every size fits its type and shape, and the tensors fill the file without overlap.
TensorHeader read_tensor_header(const File& file);

// Nothing unless it is F32, BF16 or F16.
std::optional<Storage> stored_type(const TensorEntry& entry);
const char* safetensors_type(Storage storage);

// Fills `values` from element `first` on, of a tensor that has one of those types.
void read_floats(const File& file, const TensorEntry& entry, int64_t first,
                 std::span<float> values);

// What a file begins with, whose tensors follow in this order and have one of those types.
struct DeclaredTensor {
  std::string name;
  std::vector<int64_t> dims;
  Storage storage = Storage::f32;
};
std::string tensor_header(std::span<const DeclaredTensor> tensors, const Metadata& metadata);
std::string stored_bytes(std::span<const float> values, Storage storage);

[[noreturn]] void refuse_damaged_tensors(const File& file, std::string_view why);

}  // namespace headway
