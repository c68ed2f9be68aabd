// A parsed template.
#pragma once

#include "chat/jinja/value.h"

namespace headway::jinja {

struct Expression {
  enum class Kind : uint8_t {
    literal,
    name,
    list,
    table,      // keys and values in turn
    member,     // the owner and the key
    slice,      // the owner, the start, the stop and the step
    call,       // the function, and then the arguments
    method,     // likewise after the owner,
    filter,     // the value that is filtered,
    test,       // or the value that is tested
    negation,   // `not`
    operation,  // two operands
    choice,     // the condition, the value if it holds, and the other
    refused,    // is an error only if it is reached
  };

  Kind kind = Kind::literal;
  std::string text{};  // the name, the operator, or what is refused
  std::vector<Expression> children{};
  Value value{};
  std::vector<std::string> keywords{};  // of the last arguments
  int height = 0;
};

struct Statement {
  enum class Kind : uint8_t {
    output,
    branch,
    loop,     // over values[0], where values[1] holds
    assign,   // with an `owner`, to a namespace's member
    capture,  // assigns what its body writes
    macro,    // `names` are its own and then its parameters', and `values` their defaults
    group,
    leave,  // break
    skip,   // continue
  };

  Kind kind = Kind::output;
  std::vector<Expression> values{};
  std::vector<std::string> names{};
  std::string owner{};
  std::vector<Statement> body{};
  std::vector<Statement> otherwise{};
};

// Throws, with the line, on what is not Jinja or is a statement that Headway lacks.
std::vector<Statement> parse(const std::string& source);

}  // namespace headway::jinja
