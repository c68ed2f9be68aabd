// Prints a syntax tree so that parsing the text gives the same tree.
#include "arch/syntax.h"
#include "base/fail.h"
#include "base/words.h"

namespace headway {
namespace {

using Form = Expression::Kind;

constexpr int kAtomPrecedence = 9;

int precedence_of(const Expression& e) {
  if (e.kind == Form::choice) return 0;
  if (e.kind == Form::number && e.number < 0) return kNegationPrecedence;
  if (e.kind != Form::operation) return kAtomPrecedence;
  if (e.children.size() == 2) return binary_precedence(e.text);
  return e.text == "-" ? kNegationPrecedence : kNotPrecedence;
}

std::string bracketed(const Expression& e, bool needed) {
  return needed ? "(" + to_string(e) + ")" : to_string(e);
}

std::string print_all(const std::vector<Expression>& all, std::string_view separator) {
  std::vector<std::string> texts;
  texts.reserve(all.size());
  for (const Expression& e : all) texts.push_back(bracketed(e, e.kind == Form::sequence));
  return join(texts, separator);
}

std::string print_operation(const Expression& e) {
  const int own = precedence_of(e);
  const Expression& right = e.children.back();
  if (e.children.size() == 1) {
    return (e.text == "-" ? "-" : "not ") + bracketed(right, precedence_of(right) < own);
  }
  const bool power = e.text == "^";  // groups to the right, and takes a signed exponent
  const int left_needs = power ? own + 1 : own;
  const int right_needs = power ? kNegationPrecedence : own + 1;
  return fmt::format("{} {} {}",
                     bracketed(e.children[0], precedence_of(e.children[0]) < left_needs), e.text,
                     bracketed(right, precedence_of(right) < right_needs));
}

}  // namespace

std::string to_string(const Place& place) {
  return place.line == 0 ? *place.file
                         : fmt::format("{}:{}:{}", *place.file, place.line, place.column);
}

void refuse_at(const Place& place, std::string_view message) {
  refuse("{}: {}", to_string(place), message);
}

std::string to_string(const Expression& expression) {
  const std::vector<Expression>& children = expression.children;
  switch (expression.kind) {
    case Form::number: return fmt::format("{}", expression.number);
    case Form::text: return '"' + expression.text + '"';
    case Form::name: return expression.text;
    case Form::list: return "[" + print_all(children, ", ") + "]";
    case Form::call: return expression.text + "(" + print_all(children, ", ") + ")";
    case Form::operation: return print_operation(expression);
    case Form::choice:
      return fmt::format("if {} then {} else {}", to_string(children[0]), to_string(children[1]),
                         to_string(children[2]));
    case Form::block: return "{\n  " + print_all(children, "\n  ") + "\n}";
    case Form::binding: return expression.text + " = " + to_string(children[0]);
    case Form::sequence: return print_all(children, " ");
    case Form::repeat:
      return bracketed(children[0], children[0].kind == Form::sequence) + "*" +
             bracketed(children[1],
                       children[1].kind != Form::name && children[1].kind != Form::number);
  }
  return {};
}

std::string to_string(const Definition& definition) {
  std::string text;
  for (const std::string& line : definition.comment) text += line + "\n";
  if (!definition.is_function) return text + definition.name + " = " + to_string(definition.body);
  return fmt::format("{}fn {}({}) {}{}", text, definition.name,
                     print_all(definition.parameters, ", "),
                     definition.body.kind == Form::block ? "" : "= ", to_string(definition.body));
}

}  // namespace headway
