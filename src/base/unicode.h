// UTF-8 and the encodings that are turned into it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace headway {

// The length of the character that `text` starts with, or 0 if it is invalid or cut short.
size_t character_length(std::string_view text);

// How many leading bytes of `text` are whole, valid characters.
size_t valid_utf8_length(std::string_view text);

// Whether more bytes could make `text` a valid character.
bool starts_character(std::string_view text);

// The greatest length, up to `most`, at which valid `text` can be cut between characters.
size_t character_boundary(std::string_view text, size_t most);

// Of valid `text`.
std::u32string code_points(std::string_view text);

// Unicode's White_Space and the four ASCII separators, as Python has it.
bool is_white_space(char32_t code);

// Unicode's major category: 'L', 'M', 'N', 'P', 'S', 'Z' or 'C'.
char major_category(char32_t code);

// By Unicode's full rules for no particular language, in which a final sigma has a form of its own.
std::u32string lower_case(std::u32string_view text);

// Of valid `text`. Upper case goes letter by letter, so that it can be undone: ß becomes ẞ.
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

// Valid `text` in Unicode's form NFC, in which a letter and its accents are one character if they
// can be.
std::string compose(std::string_view text);

// Without the white space at either end.
std::string_view trim(std::string_view text);

enum class CharacterKind : uint8_t { letter, digit, other };  // a combining mark is a letter

// Of the character that `text` starts with.
CharacterKind character_kind(std::string_view text);

// The length of the word that `text` starts with: at most one space, and then letters, digits and
// the apostrophes between them, or else one character. An ideograph is a word of its own.
size_t word_length(std::string_view text);

// Each invalid byte becomes U+FFFD.
std::string replace_invalid_utf8(std::string_view text);

// Converts bytes to UTF-8, in pieces of any size but the first, which must hold any byte-order
// mark. A broken character becomes the byte 0xFF, which whoever validates the UTF-8 reports in its
// place.
class TextDecoder {
 public:
  // As iconv names it. None means UTF-8, or UTF-16 after its mark. Throws if it is unknown.
  explicit TextDecoder(const std::string& encoding = "");

  void decode(std::string_view bytes, std::string& text);
  void finish(std::string& text);

 private:
  std::shared_ptr<void> converter_;  // none for UTF-8
  bool started_ = false;
  std::string pending_;
};

// A whole file's bytes as valid UTF-8. Errors name `file`.
std::string to_utf8(std::string_view bytes, const std::string& file);

}  // namespace headway
