#include "decode/grammar/json_atoms.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace headway {
namespace {

constexpr int kRuleEnd = Grammar::kEnd;
constexpr int kMostDigits = 18;  // which 64 bits hold
constexpr int kMostDecimals = 6;

int64_t power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

// The digits from `lowest` to `highest`, which are of one length, with a point after `whole` of
// them. Zeros at the end of the decimals may be left out.
int digits_between(Grammar& grammar, const std::string& lowest, const std::string& highest,
                   size_t whole) {
  // By whether the digits so far are those of `lowest` (1) and of `highest` (2).
  std::array<int, 4> later = {kRuleEnd, kRuleEnd, kRuleEnd, kRuleEnd};
  for (size_t at = lowest.size(); at-- > 0;) {
    std::array<int, 4> here{};
    for (unsigned tight = 0; tight < here.size(); ++tight) {
      const bool is_low = (tight & 1U) != 0;
      const bool is_high = (tight & 2U) != 0;
      const char first = is_low ? lowest[at] : '0';
      const char last = is_high ? highest[at] : '9';
      std::vector<int> choices;
      if (first == last) choices = {grammar.byte(first, first, later.at(tight))};
      if (first < last)
        choices = {grammar.byte(first, first, later.at(tight & 1U)),
                   grammar.byte(last, last, later.at(tight & 2U))};
      if (first + 1 < last) choices.push_back(grammar.byte(first + 1, last - 1, later[0]));
      int state = grammar.either(choices);
      if (at == whole) state = grammar.text(".", state);
      const bool may_stop =
          at >= whole && (!is_low || lowest.find_first_not_of('0', at) == std::string::npos);
      here.at(tight) = may_stop ? grammar.either({state, kRuleEnd}) : state;
    }
    later = here;
  }
  return later[3];
}

// The limits count units of the last decimal, and are not negative.
int magnitudes_between(Grammar& grammar, int64_t lowest, int64_t highest, int decimals) {
  std::vector<int> choices;
  for (int length = decimals + 1; length <= kMostDigits; ++length) {
    const int64_t first = std::max(lowest, length == decimals + 1 ? 0 : power_of_ten(length - 1));
    const int64_t last = std::min(highest, power_of_ten(length) - 1);
    if (first > last) continue;
    choices.push_back(digits_between(grammar, fmt::format("{:0{}}", first, length),
                                     fmt::format("{:0{}}", last, length), length - decimals));
  }
  return grammar.either(choices);
}

// The fewest units that a reader of JSON would take to be within a lower limit.
int64_t least_units(const NumberLimit& limit, int decimals) {
  const auto unit = static_cast<long double>(power_of_ten(decimals));
  const auto most = static_cast<long double>(power_of_ten(kMostDigits));
  int64_t units = std::llround(std::clamp(limit.value * unit, -most, most));
  const auto is_outside = [&] {
    const auto value = static_cast<double>(static_cast<long double>(units) / unit);
    return value < limit.value || (limit.is_excluded && value == limit.value);
  };
  while (units < power_of_ten(kMostDigits) && is_outside()) ++units;
  return units;
}

int any_number(Grammar& grammar) {
  constexpr int kLongestRun = 17;
  const int digit = grammar.byte('0', '9', kRuleEnd);
  const int power = grammar.repeat(digit, 1, 2, kRuleEnd);
  const int signed_power =
      grammar.either({power, grammar.text("-", power), grammar.text("+", power)});
  const int exponent =
      grammar.either({kRuleEnd, grammar.text("e", signed_power), grammar.text("E", signed_power)});
  const int fraction = grammar.either(
      {exponent, grammar.text(".", grammar.repeat(digit, 1, kLongestRun, exponent))});
  const int whole =
      grammar.either({grammar.text("0", fraction),
                      grammar.byte('1', '9', grammar.repeat(digit, 0, kLongestRun, fraction))});
  return grammar.either({whole, grammar.text("-", whole)});
}

}  // namespace

int json_space_rule(Grammar& grammar) {
  constexpr int kDeepestIndentation = 24;
  const int blank = grammar.either({grammar.text(" ", kRuleEnd), grammar.text("\t", kRuleEnd)});
  return grammar.either(
      {kRuleEnd, grammar.text(" ", kRuleEnd),
       grammar.text("\n", grammar.repeat(blank, 0, kDeepestIndentation, kRuleEnd))});
}

int json_character_rule(Grammar& grammar) {
  const auto hex = [&](int next) {
    return grammar.either(
        {grammar.byte('0', '9', next), grammar.byte('a', 'f', next), grammar.byte('A', 'F', next)});
  };
  // Not the halves of surrogate pairs, from D800 to DFFF.
  const int two_more = hex(hex(kRuleEnd));
  const int three_more = hex(two_more);
  std::vector<int> codes = {grammar.byte('0', '9', three_more)};
  for (const char a : {'a', 'A'}) {
    codes.push_back(grammar.byte(a, a + 2, three_more));
    codes.push_back(grammar.byte(a + 3, a + 3, grammar.byte('0', '7', two_more)));
    codes.push_back(grammar.byte(a + 4, a + 5, three_more));
  }
  std::vector<int> escapes = {grammar.text("u", grammar.either(codes))};
  for (const char letter : std::string_view("\"\\/bfnrt"))
    escapes.push_back(grammar.byte(letter, letter, kRuleEnd));

  // UTF-8 in its shortest form, again without surrogates.
  const int one = grammar.byte(0x80, 0xBF, kRuleEnd);
  const int two = grammar.byte(0x80, 0xBF, one);
  return grammar.either(
      {grammar.byte(' ', '"' - 1, kRuleEnd), grammar.byte('"' + 1, '\\' - 1, kRuleEnd),
       grammar.byte('\\' + 1, 0x7F, kRuleEnd), grammar.text("\\", grammar.either(escapes)),
       grammar.byte(0xC2, 0xDF, one), grammar.byte(0xE0, 0xE0, grammar.byte(0xA0, 0xBF, one)),
       grammar.byte(0xE1, 0xEC, two), grammar.byte(0xED, 0xED, grammar.byte(0x80, 0x9F, one)),
       grammar.byte(0xEE, 0xEF, two), grammar.byte(0xF0, 0xF0, grammar.byte(0x90, 0xBF, two)),
       grammar.byte(0xF1, 0xF3, grammar.byte(0x80, 0xBF, two)),
       grammar.byte(0xF4, 0xF4, grammar.byte(0x80, 0x8F, two))});
}

std::optional<int> json_number_rule(Grammar& grammar, bool is_integer,
                                    const std::vector<NumberLimit>& lower,
                                    const std::vector<NumberLimit>& upper) {
  if (!is_integer && lower.empty() && upper.empty()) return any_number(grammar);
  const int decimals = is_integer ? 0 : kMostDecimals;
  int64_t highest = power_of_ten(kMostDigits) - 1;
  int64_t lowest = -highest;
  for (const NumberLimit& limit : lower) lowest = std::max(lowest, least_units(limit, decimals));
  for (const NumberLimit& limit : upper)
    highest = std::min(highest, -least_units({-limit.value, limit.is_excluded}, decimals));
  if (lowest > highest) return std::nullopt;
  std::vector<int> signs;
  if (highest >= 0)
    signs.push_back(magnitudes_between(grammar, std::max<int64_t>(lowest, 0), highest, decimals));
  if (lowest < 0)
    signs.push_back(grammar.text(
        "-", magnitudes_between(grammar, std::max<int64_t>(-highest, 1), -lowest, decimals)));
  return grammar.either(signs);
}

}  // namespace headway
