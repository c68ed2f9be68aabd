// The characters of valid UTF-8, as the imported tokenizers class them.
#pragma once

#include <utf8proc.h>

#include <array>
#include <string>
#include <string_view>

#include "base/unicode.h"

namespace headway {

// What SentencePiece writes for a space.
constexpr std::string_view kWordMark = "\u2581";

struct Character {
  char32_t code = 0;
  size_t length = 0;
};

// `text` is not empty.
inline Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(length)}
                    : Character{U'\uFFFD', 1};
}

inline void append_character(char32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  const utf8proc_ssize_t length =
      utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(bytes.begin(), bytes.begin() + length);
}

// Unicode's White_Space, and nothing else.
inline bool is_strict_space(char32_t code) {
  return is_white_space(code) && (code < 0x1C || code > 0x1F);
}

}  // namespace headway
