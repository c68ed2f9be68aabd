#include "metrics/segmentation.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/unicode.h"

namespace headway::metrics {
namespace {

using Codes = std::u32string;
using Test = bool (*)(char32_t);

constexpr std::array kSegmentationNames = {"13a", "intl", "char", "none", "zh"};

Codes replaced(const Codes& text, std::u32string_view from, std::u32string_view to) {
  Codes result;
  size_t done = 0;
  for (size_t at = text.find(from); at != Codes::npos; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  return result.append(text, done);
}

Codes set_apart(const Codes& text, Test wanted) {
  Codes result;
  for (const char32_t code : text) result += wanted(code) ? Codes{' ', code, ' '} : Codes{code};
  return result;
}

enum class Side : uint8_t { before, after };

// Puts a space on one side of both characters of each such pair. Pairs do not overlap, which the
// standard scripts' results depend on.
Codes space_pairs(const Codes& text, Test first, Test second, Side side) {
  Codes result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i + 1 == text.size() || !first(text[i]) || !second(text[i + 1])) {
      result += text[i];
      continue;
    }
    result += side == Side::before ? Codes{' ', text[i], ' ', text[i + 1]}
                                   : Codes{text[i], ' ', text[i + 1], ' '};
    ++i;
  }
  return result;
}

Codes by_ascii_punctuation(Codes text) {
  const Test digit = [](char32_t code) { return code >= '0' && code <= '9'; };
  const Test no_digit = [](char32_t code) { return code < '0' || code > '9'; };
  const Test stop = [](char32_t code) { return code == '.' || code == ','; };
  text = set_apart(text, [](char32_t code) {
    return std::u32string_view(U" !\"#$%&()*+/:;<=>?@[\\]^_`{|}~").find(code) != Codes::npos;
  });
  text = space_pairs(space_pairs(text, no_digit, stop, Side::after), stop, no_digit, Side::before);
  return space_pairs(
      text, digit, [](char32_t code) { return code == '-'; }, Side::after);
}

Codes by_13a(Codes text) {
  constexpr std::array<std::pair<std::u32string_view, std::u32string_view>, 7> kReplacements = {
      {{U"<skipped>", U""},
       {U"-\n", U""},
       {U"\n", U" "},
       {U"&quot;", U"\""},
       {U"&amp;", U"&"},
       {U"&lt;", U"<"},
       {U"&gt;", U">"}}};
  for (const auto& [from, to] : kReplacements) text = replaced(text, from, to);
  return by_ascii_punctuation(U" " + text + U" ");
}

bool is_within(char32_t code, std::initializer_list<std::pair<char32_t, char32_t>> ranges) {
  return std::ranges::any_of(
      ranges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

// The ranges are those that sacreBLEU applies, which include punctuation and symbols.
Codes by_chinese(Codes text) {
  text.erase(text.begin(), std::ranges::find_if_not(text, is_white_space));
  return by_ascii_punctuation(set_apart(text, [](char32_t code) {
    return is_within(code, {{0x2001, 0x2A6D},
                            {0x2E80, 0x2FDF},
                            {0x2FF0, 0x303F},
                            {0x3100, 0x312F},
                            {0x31A0, 0x31EF},
                            {0x3200, 0x4DB5},
                            {0x4E00, 0x9FBB},
                            {0xF900, 0xFA2D},
                            {0xFA30, 0xFA6A},
                            {0xFA70, 0xFAD9},
                            {0xFE10, 0xFE1F},
                            {0xFE30, 0xFE4F},
                            {0xFF00, 0xFFEF}});
  }));
}

Codes by_category(Codes text) {
  const Test no_number = [](char32_t code) { return major_category(code) != 'N'; };
  const Test punctuation = [](char32_t code) { return major_category(code) == 'P'; };
  text = space_pairs(text, no_number, punctuation, Side::after);
  text = space_pairs(text, punctuation, no_number, Side::before);
  return set_apart(text, [](char32_t code) { return major_category(code) == 'S'; });
}

}  // namespace

Segmentation parse_segmentation(std::string_view name) {
  const auto* const found = std::ranges::find(kSegmentationNames, name);
  if (found == kSegmentationNames.end())
    refuse("--tokenize is 13a, intl, char, zh or none, not '{}'", name);
  return static_cast<Segmentation>(found - kSegmentationNames.begin());
}

Segmentation segmentation_for(const std::vector<std::string>& references) {
  int64_t letters = 0;
  int64_t ideographs = 0;
  int64_t unspaced = 0;  // Thai, Lao, Tibetan, Burmese, Khmer and kana
  for (const std::string& line : references) {
    for (const char32_t code : code_points(line)) {
      letters += major_category(code) == 'L' ? 1 : 0;
      ideographs += is_within(code, {{0x3400, 0x9FFF}, {0xF900, 0xFAFF}}) ? 1 : 0;
      unspaced += is_within(code, {{0xE00, 0x109F}, {0x1780, 0x17FF}, {0x3040, 0x30FF}}) ? 1 : 0;
    }
  }
  // One such character says as much as several letters of the Latin names beside it.
  if (4 * (ideographs + unspaced) <= letters) return Segmentation::mteval_13a;
  return 10 * unspaced > ideographs ? Segmentation::characters : Segmentation::chinese;
}

std::string name_of(Segmentation segmentation) {
  return kSegmentationNames.at(static_cast<size_t>(segmentation));
}

std::vector<Codes> segment(std::string_view sentence, Segmentation segmentation, bool lower) {
  Codes text = lower ? lower_case(code_points(sentence)) : code_points(sentence);
  while (!text.empty() && is_white_space(text.back())) text.pop_back();
  if (segmentation == Segmentation::mteval_13a) text = by_13a(std::move(text));
  if (segmentation == Segmentation::international) text = by_category(std::move(text));
  if (segmentation == Segmentation::chinese) text = by_chinese(std::move(text));

  std::vector<Codes> words;
  bool within = false;
  for (const char32_t code : text) {
    const bool space = is_white_space(code);
    if (!space && !within) words.emplace_back();
    if (!space) words.back() += code;
    within = !space && segmentation != Segmentation::characters;
  }
  return words;
}

}  // namespace headway::metrics
