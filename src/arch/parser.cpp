#include <algorithm>
#include <map>

#include "arch/lexer.h"
#include "base/fail.h"

namespace headway {
namespace {

using Form = Expression::Kind;

bool is_pattern_name(std::string_view name) {
  return original_name(name) == "layers" || original_name(name).ends_with("_layers");
}

bool has_effect(const Expression& e) {
  const std::string_view name = original_name(e.text);
  return e.kind == Form::call &&
         (name == "require" || name == "update" || name == "add_loss" || name == "report");
}

[[noreturn]] void refuse_nesting(const Place& place) {
  refuse_at(place, fmt::format("this is nested more than {} deep; give a part of it a name",
                               kDeepestNesting));
}

Expression make(Form kind, const Token& token, std::vector<Expression> children = {}) {
  Expression made{kind, token.place, token.text, token.number, std::move(children)};
  for (const Expression& child : made.children)
    made.height = std::max(made.height, child.height + 1);
  if (made.height > kDeepestNesting) refuse_nesting(token.place);
  return made;
}

template <typename... Parts>
std::vector<Expression> parts(Parts... each) {
  std::vector<Expression> all;
  (all.push_back(std::move(each)), ...);
  return all;
}

class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  SourceFile file() {
    SourceFile file;
    if (peek().kind == Token::Kind::newline) file.description = comment_lines();
    for (std::vector<std::string> comment = leading_comment(); peek().kind != Token::Kind::end;
         comment = leading_comment()) {
      if (accept("language")) {
        check_version(next());
      } else if (at("extends")) {
        parent(file);
      } else {
        file.definitions.push_back(definition());
        if (peek().text.starts_with('#')) comment.push_back(peek().text);
        file.definitions.back().comment = std::move(comment);
      }
      end_of_line();
    }
    return file;
  }

  Expression lone_value(const std::string& name) {
    Expression parsed = value(name);
    end_of_line();
    if (peek().kind != Token::Kind::end) unexpected("the end of the value");
    return parsed;
  }

 private:
  // Bounds the parser's own recursion, which brackets drive before any node exists.
  class Nested {
   public:
    explicit Nested(Parser& parser) : depth_(parser.depth_) {
      if (++depth_ > 2 * kDeepestNesting) refuse_nesting(parser.peek().place);
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  [[nodiscard]] const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }

  const Token& next() {
    const Token& token = peek();
    ++next_;
    return token;
  }

  [[nodiscard]] bool at(std::string_view text, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::symbol || token.kind == Token::Kind::keyword) &&
           token.text == text;
  }

  bool accept(std::string_view text) {
    if (!at(text)) return false;
    ++next_;
    return true;
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    const Token& token = peek();
    const std::string found = token.kind == Token::Kind::end       ? "the end of the file"
                              : token.kind == Token::Kind::newline ? "the end of the line"
                                                                   : "'" + token.text + "'";
    refuse_at(token.place, fmt::format("expected {}, but found {}", wanted, found));
  }

  void expect(std::string_view text, std::string_view purpose) {
    if (!accept(text)) unexpected(fmt::format("'{}' {}", text, purpose));
  }

  const Token& name(std::string_view wanted) {
    if (peek().kind != Token::Kind::name) unexpected(wanted);
    return next();
  }

  void skip_newlines() {
    while (peek().kind == Token::Kind::newline) ++next_;
  }

  void end_of_line() {
    if (peek().kind != Token::Kind::newline) unexpected("an operator or the end of the line");
    ++next_;
  }

  std::vector<std::string> comment_lines() {
    std::vector<std::string> lines;
    while (peek().kind == Token::Kind::newline && !peek().text.empty())
      lines.push_back(next().text);
    return lines;
  }

  // The comment lines directly above what comes next.
  std::vector<std::string> leading_comment() {
    std::vector<std::string> lines = comment_lines();
    while (peek().kind == Token::Kind::newline) {
      ++next_;
      lines = comment_lines();
    }
    return lines;
  }

  static void check_version(const Token& version) {
    if (version.kind != Token::Kind::number || version.number != kLanguageVersion) {
      refuse_at(version.place,
                fmt::format("this file is in language version '{}', and this Headway reads "
                            "version {}; a newer Headway may read it",
                            version.text, kLanguageVersion));
    }
  }

  void parent(SourceFile& file) {
    if (!file.parents.empty() || !file.definitions.empty()) {
      refuse_at(peek().place,
                "'extends' may appear once, before the definitions; move it to the top");
    }
    ++next_;
    do {
      file.parents.push_back(peek().kind == Token::Kind::text
                                 ? make(Form::text, next())
                                 : make(Form::name, name("a preset's name, or a \"path\"")));
    } while (accept(","));
  }

  Definition definition() {
    const bool is_function = accept("fn");
    const Token& defined = name("a definition: 'name = value' or 'fn name(x) = value'");
    Definition result{.name = defined.text, .place = defined.place, .is_function = is_function};
    if (!is_function) {
      if (at("("))
        refuse_at(defined.place,
                  fmt::format("to define a function, write 'fn {}(...)'", defined.text));
      expect("=", "after the name");
      result.body = value(result.name);
      return result;
    }
    expect("(", "before the function's parameters");
    result.parameters = items(")");
    for (const Expression& parameter : result.parameters) {
      if (parameter.kind != Form::name && parameter.kind != Form::binding) {
        refuse_at(parameter.place, "a parameter is a name, or 'name = default'");
      }
      if (std::ranges::count(result.parameters, parameter.text, &Expression::text) > 1) {
        refuse_at(parameter.place,
                  fmt::format("two parameters are named '{}'; rename one", parameter.text));
      }
    }
    if (!at("{")) expect("=", "or '{' before the function's body");
    result.body = value("");
    return result;
  }

  Expression value(const std::string& defined) {
    if (!peek().text.empty() || peek(1).kind != Token::Kind::end) skip_newlines();
    if (is_pattern_name(defined)) return pattern();
    return at("{") ? block() : expression();
  }

  Expression block() {
    const Token& open = next();
    std::vector<Expression> statements;
    for (skip_newlines(); !accept("}"); skip_newlines()) {
      if (peek().kind == Token::Kind::end || at("fn"))
        refuse_at(open.place, "this '{' is never closed; add '}'");
      statements.push_back(item());
      if (!at("}")) end_of_line();
    }
    if (statements.empty() || statements.back().kind == Form::binding) {
      refuse_at(statements.empty() ? open.place : statements.back().place,
                "a block must end with its result; add a last line that is just a value");
    }
    for (size_t i = 0; i + 1 < statements.size(); ++i) {
      const Expression& statement = statements[i];
      if (statement.kind != Form::binding && !has_effect(statement)) {
        refuse_at(statement.place, "this value is thrown away; give it a name with 'name = ...'");
      }
    }
    return make(Form::block, open, std::move(statements));
  }

  // An expression, or a binding.
  Expression item() {
    if (peek().kind != Token::Kind::name || !at("=", 1)) return expression();
    const Token& bound = next();
    ++next_;
    skip_newlines();
    return make(Form::binding, bound, parts(expression()));
  }

  std::vector<Expression> items(std::string_view closing) {
    std::vector<Expression> all;
    while (!accept(closing)) {
      all.push_back(closing == "]" ? expression() : item());
      if (!at(closing)) expect(",", fmt::format("or '{}'", closing));
    }
    return all;
  }

  Expression expression() {
    const Nested nested(*this);
    if (!at("if")) return operation(1);
    const Token& start = next();
    std::vector<Expression> children = parts(expression());
    for (const std::string_view keyword : {"then", "else"}) {
      skip_newlines();
      expect(keyword, "to continue the 'if'");
      skip_newlines();
      children.push_back(expression());
    }
    return make(Form::choice, start, std::move(children));
  }

  // Operators that bind at least as tightly as `lowest`.
  Expression operation(int lowest) {
    const Nested nested(*this);
    Expression left;
    if (at("-") || at("not")) {
      const Token& sign = next();
      left = make(Form::operation, sign,
                  parts(operation(sign.text == "-" ? kNegationPrecedence : kNotPrecedence)));
    } else {
      left = primary();
    }
    while (at(peek().text) && binary_precedence(peek().text) >= lowest) {
      const Token& symbol = next();
      skip_newlines();
      Expression right = operation(binary_precedence(symbol.text) + (symbol.text == "^" ? 0 : 1));
      left = make(Form::operation, symbol, parts(std::move(left), std::move(right)));
    }
    return left;
  }

  Expression primary() {
    if (at("[")) {
      const Token& open = next();
      return make(Form::list, open, items("]"));
    }
    if (peek().kind == Token::Kind::text) return make(Form::text, next());
    if (peek().kind == Token::Kind::name && at("(", 1)) {
      const Token& called = next();
      ++next_;
      return make(Form::call, called, items(")"));
    }
    return atom();
  }

  Expression atom() {
    if (peek().kind == Token::Kind::number) return make(Form::number, next());
    if (!accept("(")) return make(Form::name, name("a value"));
    Expression inner = expression();
    expect(")", "to close the bracket");
    return inner;
  }

  Expression pattern() {
    const Nested nested(*this);
    const Token& start = peek();
    std::vector<Expression> sequence;
    do {
      Expression part;
      if (accept("(")) {
        part = pattern();
        expect(")", "to close the group of blocks");
      } else {
        part = make(Form::name, name("a block's name, as in (s f)*depth"));
      }
      while (at("*")) {
        const Token& times = next();
        part = make(Form::repeat, times, parts(std::move(part), atom()));
      }
      sequence.push_back(std::move(part));
    } while (peek().kind == Token::Kind::name || at("("));
    return make(Form::sequence, start, std::move(sequence));
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace

int binary_precedence(std::string_view symbol) {
  static const std::map<std::string_view, int> table = {
      {"or", 1}, {"and", 2}, {"==", 4}, {"!=", 4}, {"<", 4}, {">", 4}, {"<=", 4},
      {">=", 4}, {"+", 5},   {"-", 5},  {"*", 6},  {"/", 6}, {"%", 6}, {"^", 8}};
  const auto found = table.find(symbol);
  return found == table.end() ? 0 : found->second;
}

SourceFile parse_file(std::string_view text, const std::string& file_name) {
  return Parser(tokenize(text, {std::make_shared<std::string>(file_name), 1, 1})).file();
}

Expression parse_value(const std::string& name, std::string_view text, const std::string& label) {
  return Parser(tokenize(text, {std::make_shared<std::string>(label), 0, 1})).lone_value(name);
}

}  // namespace headway
