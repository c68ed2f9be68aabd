// Cuts an architecture file into tokens.
#pragma once

#include <string>
#include <vector>

#include "arch/syntax.h"

namespace headway {

struct Token {
  enum class Kind : uint8_t { name, keyword, number, text, symbol, newline, end };

  Kind kind = Kind::end;
  std::string text{};  // for a newline: the comment before it, with its '#'
  double number = 0;
  Place place{};
};

// Line ends inside round or square brackets are dropped. The last token is `end`.
std::vector<Token> tokenize(std::string_view text, const Place& start);

// A definition that is replaced by one that uses it is kept as name@1, name@2 and so on, and name@0
// is the built-in. This gives the name without that ending.
inline std::string_view original_name(std::string_view name) {
  return name.substr(0, name.find('@'));
}

}  // namespace headway
