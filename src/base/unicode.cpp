#include "base/unicode.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/fail.h"

namespace headway {
namespace {

constexpr char kInvalidByte = '\xFF';

bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) == 0x80U; }

std::shared_ptr<void> converter_from(const std::string& encoding) {
  void* const converter = ::iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    refuse("the encoding '{}' is unknown; 'iconv --list' names those that are known", encoding);
  return {converter, ::iconv_close};
}

// The length is 0 if `text` is empty, or does not start with a valid character.
std::pair<utf8proc_int32_t, size_t> decode_first(std::string_view text) {
  if (!text.empty() && static_cast<uint8_t>(text.front()) < 0x80U) return {text.front(), 1};
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text.substr(0, 4)), &code);
  return {code, std::max<utf8proc_ssize_t>(length, 0)};
}

bool is_cased(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

bool is_case_ignorable(char32_t code) {
  constexpr std::u32string_view kWithinWords =
      U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";
  constexpr std::array kCategories = {UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME,
                                      UTF8PROC_CATEGORY_CF, UTF8PROC_CATEGORY_LM,
                                      UTF8PROC_CATEGORY_SK};
  return kWithinWords.find(code) != std::u32string_view::npos ||
         std::ranges::count(kCategories, utf8proc_category(static_cast<int32_t>(code))) > 0;
}

template <typename Iterator>
bool leads_to_cased(Iterator first, Iterator last) {
  first = std::find_if_not(first, last, is_case_ignorable);
  return first != last && is_cased(*first);
}

}  // namespace

size_t character_length(std::string_view text) {
  if (text.empty()) return 0;
  if (static_cast<uint8_t>(text.front()) < 0x80U) return 1;
  return decode_first(text).second;
}

size_t valid_utf8_length(std::string_view text) {
  size_t valid = 0;
  for (size_t length = 1; length > 0; valid += length) {
    while (valid < text.size() && static_cast<uint8_t>(text[valid]) < 0x80U) ++valid;
    length = character_length(text.substr(valid));
  }
  return valid;
}

bool starts_character(std::string_view text) {
  // Every valid start has a completion by one of the two extreme continuation bytes.
  return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char filler) {
    return character_length(std::string(text.substr(0, 4)) + std::string(3, filler)) > text.size();
  });
}

size_t character_boundary(std::string_view text, size_t most) {
  if (most >= text.size()) return text.size();
  size_t cut = most;
  while (cut > 0 && most - cut < 3 && is_continuation(text[cut])) --cut;
  return cut;
}

std::u32string code_points(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    const auto [code, length] = decode_first(text);
    codes += length > 0 ? static_cast<char32_t>(code) : U'\uFFFD';
    text.remove_prefix(length > 0 ? length : 1);
  }
  return codes;
}

bool is_white_space(char32_t code) {
  return (code >= 0x09 && code <= 0x0D) || (code >= 0x1C && code <= 0x1F) || code == 0x85 ||
         major_category(code) == 'Z';
}

char major_category(char32_t code) { return *utf8proc_category_string(static_cast<int32_t>(code)); }

std::u32string lower_case(std::u32string_view text) {
  std::u32string lower;
  for (const auto* at = text.begin(); at != text.end(); ++at) {
    if (*at == U'\u0130') {
      lower += U"i\u0307";
    } else if (*at == U'\u03A3' && leads_to_cased(std::reverse_iterator(at), text.rend()) &&
               !leads_to_cased(at + 1, text.end())) {
      lower += U'\u03C2';
    } else {
      lower += static_cast<char32_t>(utf8proc_tolower(static_cast<int32_t>(*at)));
    }
  }
  return lower;
}

namespace {

std::string utf8_of(std::u32string_view codes) {
  std::string text;
  for (const char32_t code : codes) {
    std::array<uint8_t, 4> bytes{};
    text.append(bytes.begin(),
                bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(code), bytes.data()));
  }
  return text;
}

}  // namespace

std::string lower_case(std::string_view text) { return utf8_of(lower_case(code_points(text))); }

std::string upper_case(std::string_view text) {
  std::u32string codes = code_points(text);
  for (char32_t& code : codes)
    code = code == U'\u00DF' ? U'\u1E9E'
                             : static_cast<char32_t>(utf8proc_toupper(static_cast<int32_t>(code)));
  return utf8_of(codes);
}

std::string compose(std::string_view text) {
  if (std::ranges::all_of(text, [](char byte) { return static_cast<uint8_t>(byte) < 0x80U; }))
    return std::string(text);
  utf8proc_uint8_t* bytes = nullptr;
  const auto length =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, decltype(&std::free)> owner(bytes, std::free);
  if (length < 0) fail("cannot normalise the text: {}", utf8proc_errmsg(length));
  return {bytes, bytes + length};
}

std::string_view trim(std::string_view text) {
  const auto is_space = [](std::string_view character) {
    return !character.empty() && is_white_space(code_points(character)[0]);
  };
  while (is_space(text.substr(0, character_length(text))))
    text.remove_prefix(character_length(text));
  while (!text.empty() && is_space(text.substr(character_boundary(text, text.size() - 1))))
    text = text.substr(0, character_boundary(text, text.size() - 1));
  return text;
}

CharacterKind character_kind(std::string_view text) {
  const utf8proc_category_t category = utf8proc_category(decode_first(text).first);
  if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ME)
    return CharacterKind::letter;
  return category == UTF8PROC_CATEGORY_ND ? CharacterKind::digit : CharacterKind::other;
}

size_t word_length(std::string_view text) {
  const auto letter_length = [&](size_t at) -> size_t {
    const auto [code, length] = decode_first(text.substr(at));
    if (length == 0 || utf8proc_charwidth(code) == 2) return 0;
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO ? length : 0;
  };
  const size_t start =
      text.size() > 1 && text[0] == ' ' && text[1] != ' ' && text[1] != '\n' ? 1 : 0;
  size_t end = start;
  for (;;) {
    size_t mark = 0;
    for (const std::string_view apostrophe : {"'", "\u2019"}) {
      if (end > start && text.substr(end).starts_with(apostrophe)) mark = apostrophe.size();
    }
    const size_t letter = letter_length(end + mark);
    if (letter == 0) break;
    end += mark + letter;
  }
  return end > start ? end : start + std::max<size_t>(character_length(text.substr(start)), 1);
}

std::string replace_invalid_utf8(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const size_t valid = valid_utf8_length(text);
    clean += valid > 0 ? text.substr(0, valid) : "\uFFFD";
    text.remove_prefix(std::max<size_t>(valid, 1));
  }
  return clean;
}

TextDecoder::TextDecoder(const std::string& encoding) {
  if (!encoding.empty()) converter_ = converter_from(encoding);
}

void TextDecoder::decode(std::string_view bytes, std::string& text) {
  const bool is_first = !std::exchange(started_, true);
  if (is_first && !converter_ && (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")))
    converter_ = converter_from(bytes[0] == '\xFF' ? "UTF-16LE" : "UTF-16BE");
  const size_t start = text.size();
  (converter_ ? pending_ : text) += bytes;
  char* in = pending_.data();
  size_t in_left = pending_.size();
  for (bool is_cut = false; in_left > 0 && !is_cut;) {
    std::array<char, 4096> block{};
    char* out = block.data();
    size_t out_left = block.size();
    const bool stopped = ::iconv(converter_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX;
    const bool is_broken = stopped && errno == EILSEQ;
    is_cut = stopped && errno == EINVAL;
    text.append(block.data(), out);
    if (!is_broken) continue;
    text += kInvalidByte;
    // Two bytes, so that UTF-16 stays in step.
    const size_t skipped = std::min<size_t>(in_left, in_left > 1 && in[1] == '\n' ? 1 : 2);
    in += skipped;
    in_left -= skipped;
  }
  pending_.erase(0, pending_.size() - in_left);
  if (is_first && std::string_view(text).substr(start).starts_with("\uFEFF")) text.erase(start, 3);
}

void TextDecoder::finish(std::string& text) {
  // Some converters hold a letter back, in case an accent follows.
  std::array<char, 16> block{};
  char* out = block.data();
  size_t out_left = block.size();
  if (converter_) ::iconv(converter_.get(), nullptr, nullptr, &out, &out_left);
  text.append(block.data(), out);
  if (!pending_.empty()) text += kInvalidByte;
}

std::string to_utf8(std::string_view bytes, const std::string& file) {
  std::string text;
  TextDecoder decoder;
  decoder.decode(bytes, text);
  decoder.finish(text);
  const std::string_view valid = std::string_view(text).substr(0, valid_utf8_length(text));
  if (valid.size() < text.size()) {
    refuse("{0}:{1}: line {1} is not valid UTF-8 (byte 0x{2:02X}); save the file as UTF-8", file,
           1 + std::ranges::count(valid, '\n'), static_cast<uint8_t>(text[valid.size()]));
  }
  return text;
}

}  // namespace headway
