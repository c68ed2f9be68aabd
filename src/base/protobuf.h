// Writing the wire format of protocol buffers. A message is its fields, one after another.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.h"

namespace headway::protobuf {

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80U; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

template <typename Number>
std::string little_endian(Number value) {
  return std::string(bytes_of(std::array{value}));
}

inline std::string integer_field(uint64_t field, int64_t value) {
  return varint(8 * field) + varint(static_cast<uint64_t>(value));
}

inline std::string double_field(uint64_t field, double value) {
  return varint(8 * field + 1) + little_endian(value);
}

// A string, or a message within the message.
inline std::string bytes_field(uint64_t field, std::string_view bytes) {
  return (varint(8 * field + 2) + varint(bytes.size())).append(bytes);
}

inline std::string float_field(uint64_t field, float value) {
  return varint(8 * field + 5) + little_endian(value);
}

}  // namespace headway::protobuf
