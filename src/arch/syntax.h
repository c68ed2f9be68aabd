// The syntax tree of the architecture language (docs/language.md), with its parser and printer.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace headway {

constexpr int kLanguageVersion = 1;
constexpr size_t kLargestArchitectureFile = size_t{256} * 1024;
constexpr int kDeepestNesting = 64;

struct Place {
  std::shared_ptr<const std::string> file;
  int line = 0;  // 0 for text that has no lines, such as a flag's value
  int column = 0;
};

std::string to_string(const Place& place);
[[noreturn]] void refuse_at(const Place& place, std::string_view message);

struct Expression {
  enum class Kind : uint8_t {
    number,
    text,
    name,
    list,
    call,       // text(children...)
    operation,  // the operator `text` on one or two children
    choice,     // if, then, else
    block,      // statements, the last of which is the value
    binding,    // text = child: a statement, a named argument, or a parameter with its default
    sequence,   // in a layer pattern: the children in order
    repeat,     // in a layer pattern: the first child, as often as the second says
  };

  Kind kind = Kind::number;
  Place place{};
  std::string text{};
  double number = 0;
  std::vector<Expression> children{};
  int height = 0;
};

struct Definition {
  std::string name;
  Place place{};
  std::vector<std::string> comment{};
  bool is_function = false;
  std::vector<Expression> parameters{};  // names, and bindings for those with defaults
  Expression body{};
};

struct SourceFile {
  std::vector<std::string> description;  // the opening comment
  std::vector<Expression> parents;       // each a name for a preset, or a text for a path
  std::vector<Definition> definitions;
};

SourceFile parse_file(std::string_view text, const std::string& file_name);
// The right-hand side of the definition `name`. `label` stands for the file in errors.
Expression parse_value(const std::string& name, std::string_view text, const std::string& label);

std::string to_string(const Expression& expression);
std::string to_string(const Definition& definition);

// How tightly an operator binds: higher is tighter, and 0 means that it is not a binary operator.
int binary_precedence(std::string_view symbol);
constexpr int kNotPrecedence = 3;
constexpr int kNegationPrecedence = 7;

}  // namespace headway
