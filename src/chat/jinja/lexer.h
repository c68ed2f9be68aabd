// A template's text and tags, with white space trimmed as transformers has Jinja trim it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace headway::jinja {

struct Token {
  enum class Kind : uint8_t { text, output, block, close, name, string, number, symbol, end };

  Kind kind;  // `output` is {{, `block` is {%, and `close` ends either
  std::string text{};
  int line = 0;
};

// The last is the `end`.
std::vector<Token> lex(std::string source);

}  // namespace headway::jinja
