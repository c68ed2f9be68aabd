#include "metrics/segmentation.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/unicode.h"

namespace headway::metrics {
namespace {

using Codes = std::u32string;
using Test = bool (*)(char32_t);

constexpr std::array kSegmentationNames = {"13a", "intl", "char", "none"};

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
  const Test digit = [](char32_t code) { return code >= '0' && code <= '9'; };
  const Test no_digit = [](char32_t code) { return code < '0' || code > '9'; };
  const Test stop = [](char32_t code) { return code == '.' || code == ','; };
  text = set_apart(U" " + text + U" ", [](char32_t code) {
    return std::u32string_view(U" !\"#$%&()*+/:;<=>?@[\\]^_`{|}~").find(code) != Codes::npos;
  });
  text = space_pairs(space_pairs(text, no_digit, stop, Side::after), stop, no_digit, Side::before);
  return space_pairs(
      text, digit, [](char32_t code) { return code == '-'; }, Side::after);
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
    refuse("--tokenize is 13a, intl, char or none, not '{}'", name);
  return static_cast<Segmentation>(found - kSegmentationNames.begin());
}

std::string name_of(Segmentation segmentation) {
  return kSegmentationNames.at(static_cast<size_t>(segmentation));
}

std::vector<Codes> segment(std::string_view sentence, Segmentation segmentation, bool lower) {
  Codes text = lower ? lower_case(code_points(sentence)) : code_points(sentence);
  while (!text.empty() && is_white_space(text.back())) text.pop_back();
  if (segmentation == Segmentation::mteval_13a) text = by_13a(std::move(text));
  if (segmentation == Segmentation::international) text = by_category(std::move(text));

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
