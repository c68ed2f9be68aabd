// The container of GGUF, version 3, and its types of tensor.
#pragma once

#include <variant>

#include "model/formats/public_tensors.h"

namespace headway::formats {

using GgufValue = std::variant<uint32_t, float, bool, std::string, std::vector<std::string>,
                               std::vector<int32_t>, std::vector<float>>;
using GgufKeys = std::vector<std::pair<std::string, GgufValue>>;

constexpr int64_t kGgufBlock = 32;

// Here q8 is Q8_0 and q4 is Q4_0, whose values come in whole blocks.
std::string gguf_bytes(std::span<const float> values, Storage storage);

// The caller commits the file.
void write_gguf_file(AtomicFile& file, const GgufKeys& keys,
                     const std::vector<PublicTensor>& tensors);

}  // namespace headway::formats
