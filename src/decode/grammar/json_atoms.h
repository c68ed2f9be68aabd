// JSON's white space, characters and numbers, as rules of a grammar.
#pragma once

#include <compare>
#include <optional>

#include "decode/grammar/grammar.h"

namespace headway {

// Nothing, a space, or a new line with its indentation. Given no limit, a small model may never
// stop.
int json_space_rule(Grammar& grammar);
// One character of a string, whether plain or escaped.
int json_character_rule(Grammar& grammar);

struct NumberLimit {
  double value = 0;
  bool is_excluded = false;

  auto operator<=>(const NumberLimit&) const = default;
};

// Without limits, a number may have an exponent. With one, it has at most six decimals. None if
// nothing lies between them.
std::optional<int> json_number_rule(Grammar& grammar, bool is_integer,
                                    const std::vector<NumberLimit>& lower,
                                    const std::vector<NumberLimit>& upper);

}  // namespace headway
