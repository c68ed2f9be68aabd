#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>
#include <utility>

#include "chat/jinja/lexer.h"
#include "chat/jinja/syntax.h"

namespace headway::jinja {
namespace {

using Form = Expression::Kind;
using Words = std::initializer_list<std::string_view>;

constexpr int kDeepestSyntax = 200;

Expression literal(Value value) { return {.value = std::move(value)}; }

// The children are moved in one by one, as a list of them would be copied.
template <typename... Children>
Expression compound(Form form, std::string text, Children... children) {
  Expression made{form, std::move(text)};
  (made.children.push_back(std::move(children)), ...);
  for (const Expression& child : made.children)
    made.height = std::max(made.height, child.height + 1);
  if (made.height > kDeepestSyntax) refuse_use("too long an expression");
  return made;
}

class TemplateParser {
 public:
  explicit TemplateParser(const std::string& source) : tokens_(lex(source)) {}

  // Up to a block that begins with one of `ends`, whose name is left to be read.
  std::vector<Statement> statements(Words ends) {
    const Nesting nesting(depth_);
    std::vector<Statement> all;
    while (peek().kind != Token::Kind::end) {
      const Token& token = tokens_[at_++];
      if (token.kind == Token::Kind::text) {
        if (!token.text.empty()) all.push_back({.values = {literal(text_value(token.text))}});
      } else if (token.kind == Token::Kind::output) {
        all.emplace_back().values.push_back(tuple());
        close();
      } else if (is_at(ends)) {
        return all;
      } else {
        all.push_back(statement());
      }
    }
    if (ends.size() > 0) refuse_error(fmt::format("it has no {}", *std::prev(ends.end())));
    return all;
  }

 private:
  class Nesting {
   public:
    explicit Nesting(int& depth) : depth_(depth) {
      if (++depth_ > kDeepestSyntax) refuse_use("too deep a nesting");
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  [[nodiscard]] const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  [[nodiscard]] bool is_at(Words words, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) &&
           std::ranges::count(words, token.text) > 0;
  }
  bool accept(std::string_view word) {
    const bool is_there = is_at({word});
    at_ += is_there ? 1 : 0;
    return is_there;
  }
  [[noreturn]] void refuse_next() const {
    refuse_use(fmt::format("'{}' at line {}", peek().text, peek().line));
  }
  void expect(std::string_view word) {
    if (!accept(word)) refuse_next();
  }
  const std::string& expect(Token::Kind kind) {
    if (peek().kind != kind) refuse_next();
    return tokens_[at_++].text;
  }
  const std::string& name() { return expect(Token::Kind::name); }
  void close() { expect(Token::Kind::close); }

  // The tag's close, and the statements up to and with the tag `end`.
  std::vector<Statement> body_to(std::string_view end) {
    close();
    std::vector<Statement> body = statements({end});
    expect(end);
    close();
    return body;
  }

  Statement statement() {
    if (accept("if")) return branch();
    if (accept("for")) return loop();
    if (accept("set")) return assignment();
    if (accept("macro")) return macro();
    if (accept("generation"))
      return {.kind = Statement::Kind::group, .body = body_to("endgeneration")};
    if (!is_at({"break", "continue"})) refuse_next();
    const Statement::Kind kind = name() == "break" ? Statement::Kind::leave : Statement::Kind::skip;
    close();
    return {kind};
  }

  Statement branch() {
    const Nesting nesting(depth_);
    Statement made{Statement::Kind::branch, {operation(0)}};
    close();
    made.body = statements({"elif", "else", "endif"});
    if (accept("elif")) {
      made.otherwise.push_back(branch());
    } else if (name() == "else") {
      made.otherwise = body_to("endif");
    } else {
      close();
    }
    return made;
  }

  std::vector<std::string> targets() {
    const bool in_brackets = accept("(");
    std::vector<std::string> names = {name()};
    while (accept(",")) names.push_back(name());
    if (in_brackets) expect(")");
    return names;
  }

  Statement loop() {
    Statement made{.kind = Statement::Kind::loop, .names = targets()};
    expect("in");
    made.values.push_back(operation(0));
    made.values.push_back(accept("if") ? expression() : literal(truth_value(true)));
    close();
    made.body = statements({"else", "endfor"});
    if (name() == "else") {
      made.otherwise = body_to("endfor");
    } else {
      close();
    }
    return made;
  }

  Statement assignment() {
    Statement made{.kind = Statement::Kind::assign, .names = targets()};
    if (made.names.size() == 1 && accept(".")) made.owner = std::exchange(made.names[0], name());
    if (accept("=")) {
      made.values.push_back(tuple());
      close();
    } else {
      made.kind = Statement::Kind::capture;
      made.body = body_to("endset");
    }
    return made;
  }

  Statement macro() {
    Statement made{.kind = Statement::Kind::macro, .names = {name()}};
    expect("(");
    each_until(")", [&] {
      made.names.push_back(name());
      made.values.push_back(accept("=") ? expression()
                                        : literal(undefined_value(made.names.back())));
    });
    made.body = body_to("endmacro");
    return made;
  }

  template <typename Read>
  void each_until(std::string_view end, const Read& read) {
    while (!accept(end)) {
      read();
      if (!is_at({end})) expect(",");
    }
  }

  static void add_child(Expression& parent, Expression child) {
    parent.height = std::max(parent.height, child.height + 1);
    parent.children.push_back(std::move(child));
  }

  // A tuple is taken for a list.
  Expression tuple() {
    Expression first = expression();
    if (!is_at({","})) return first;
    Expression all = compound(Form::list, "", std::move(first));
    while (accept(",") && !is_at({")"})) add_child(all, expression());
    return all;
  }

  Expression expression() {
    const Nesting nesting(depth_);
    Expression value = operation(0);
    while (accept("if")) {
      Expression condition = operation(0);
      Expression other = accept("else") ? expression() : Expression();
      value = compound(Form::choice, "", std::move(condition), std::move(value), std::move(other));
    }
    return value;
  }

  // Empty if the next is not of that level. They run from the loosest to the tightest.
  std::string accept_operator(size_t level) {
    static const std::array<std::vector<std::string_view>, kLevels> kOperators = {
        {{"or"},
         {"and"},
         {"==", "!=", "<", ">", "<=", ">=", "in"},
         {"+", "-"},
         {"~"},
         {"*", "/", "//", "%"},
         {"**"}}};
    if (level == kComparisons && is_at({"not"}) && is_at({"in"}, 1)) {
      at_ += 2;
      return "not in";
    }
    for (const std::string_view symbol : kOperators.at(level)) {
      if (accept(symbol)) return std::string(symbol);
    }
    return "";
  }

  Expression operation(size_t level) {
    if (level == kLevels) return filtered(signed_value());
    if (level == kComparisons && accept("not")) {
      const Nesting nesting(depth_);
      return compound(Form::negation, "", operation(level));
    }
    Expression left = operation(level + 1);
    for (int count = 0;; ++count) {
      std::string symbol = accept_operator(level);
      if (symbol.empty()) return left;
      Expression right = operation(level + 1);
      left = level == kComparisons && count > 0
                 ? compound(Form::refused, "a chain of comparisons")
                 : compound(Form::operation, std::move(symbol), std::move(left), std::move(right));
    }
  }

  Expression signed_value() {
    if (!accept("-")) return subscripted(primary());
    const Nesting nesting(depth_);
    return compound(Form::operation, "-", literal(integer_value(0)), signed_value());
  }

  Expression primary() {
    if (peek().kind == Token::Kind::string) {
      std::string text;
      while (peek().kind == Token::Kind::string) text += expect(Token::Kind::string);
      return literal(text_value(text));
    }
    if (peek().kind == Token::Kind::number) {
      const std::string& digits = expect(Token::Kind::number);
      int64_t number = 0;
      const auto [end, error] =
          std::from_chars(digits.data(), digits.data() + digits.size(), number);
      const bool is_whole = error == std::errc() && end == digits.data() + digits.size();
      return is_whole ? literal(integer_value(number))
                      : compound(Form::refused, "the number " + digits);
    }
    if (accept("(")) {
      Expression inner = is_at({")"}) ? compound(Form::list, "") : tuple();
      expect(")");
      return inner;
    }
    if (is_at({"[", "{"})) return collection();
    const std::string& word = name();
    if (word == "none" || word == "None") return literal(none_value());
    if (word == "true" || word == "True") return literal(truth_value(true));
    if (word == "false" || word == "False") return literal(truth_value(false));
    return compound(Form::name, word);
  }

  Expression collection() {
    const bool is_list = expect(Token::Kind::symbol) == "[";
    Expression all{is_list ? Form::list : Form::table};
    each_until(is_list ? "]" : "}", [&] {
      add_child(all, expression());
      if (is_list) return;
      expect(":");
      add_child(all, expression());
    });
    return all;
  }

  // After the opening bracket.
  Expression with_arguments(Expression call) {
    each_until(")", [&] {
      if (is_at({"="}, 1) || !call.keywords.empty()) {
        call.keywords.push_back(name());
        expect("=");
      }
      add_child(call, expression());
    });
    return call;
  }

  Expression subscripted(Expression value) {
    while (is_at({".", "[", "("})) {
      if (accept("(")) {
        value = with_arguments(compound(Form::call, "", std::move(value)));
      } else if (accept("[")) {
        value = subscript(std::move(value));
      } else {
        expect(".");
        const bool is_number = peek().kind == Token::Kind::number;
        Expression key = is_number ? primary() : literal(text_value(name()));
        if (!is_number && accept("(")) {
          value = with_arguments(compound(Form::method, key.value.text->bytes, std::move(value)));
        } else {
          value = compound(Form::member, "", std::move(value), std::move(key));
        }
      }
    }
    return value;
  }

  Expression subscript(Expression owner) {
    const auto bound = [&] { return is_at({":", "]"}) ? literal(none_value()) : expression(); };
    Expression made = compound(Form::member, "", std::move(owner), bound());
    if (accept(":")) {
      made.kind = Form::slice;
      add_child(made, bound());
      add_child(made, accept(":") ? bound() : literal(none_value()));
    }
    expect("]");
    return made;
  }

  Expression filtered(Expression value) {
    while (is_at({"|", "is"})) {
      const bool is_test = tokens_[at_++].text == "is";
      const bool is_negated = is_test && accept("not");
      value = compound(is_test ? Form::test : Form::filter, name(), std::move(value));
      const Token::Kind next = peek().kind;
      if (accept("(")) {
        value = with_arguments(std::move(value));
      } else if (is_test &&
                 (next == Token::Kind::string || next == Token::Kind::number || is_at({"[", "{"}) ||
                  (next == Token::Kind::name && !is_at({"else", "or", "and"})))) {
        add_child(value, subscripted(primary()));
      }
      if (is_negated) value = compound(Form::negation, "", std::move(value));
    }
    return value;
  }

  static constexpr size_t kLevels = 7;
  static constexpr size_t kComparisons = 2;

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

std::vector<Statement> parse(const std::string& source) {
  return TemplateParser(source).statements({});
}

}  // namespace headway::jinja
