#include "tokenize/imported/base64.h"

#include "base/fail.h"

namespace headway {
namespace {

constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view own = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; ++i)
      bits = bits << 8U | (i < own.size() ? static_cast<uint8_t>(own[i]) : 0U);
    for (uint32_t i = 0; i < 4; ++i)
      text += i <= own.size() ? kBase64Digits[bits >> (18 - 6 * i) & 63U] : '=';
  }
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes;
  uint32_t pending = 0;
  uint32_t bits = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const size_t value = kBase64Digits.find(digit);
    if (value == std::string_view::npos) refuse("a part of it is not in base 64");
    pending = pending << 6U | static_cast<uint32_t>(value);
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(pending >> bits);
  }
  return bytes;
}

}  // namespace headway
