#include "arch/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/fail.h"

namespace headway {
namespace {

constexpr std::array<std::string_view, 9> kKeywords = {"fn",   "extends", "language", "if", "then",
                                                       "else", "and",     "or",       "not"};
constexpr std::array<std::string_view, 4> kLongSymbols = {"==", "!=", "<=", ">="};
constexpr std::string_view kSymbols = "+-*/%^<>=,()[]{}";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

class Lexer {
 public:
  Lexer(std::string_view text, Place start) : rest_(text), place_(std::move(start)) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      const char c = rest_.front();
      if (is_blank(c)) {
        take(1);
      } else if (c == '#' || c == '\n') {
        end_line();
      } else if (is_letter(c) || (after_extends() && is_digit(c))) {
        read_name();
      } else if (is_digit(c) || (c == '.' && rest_.size() > 1 && is_digit(rest_[1]))) {
        read_number();
      } else if (c == '"') {
        read_text();
      } else {
        read_symbol();
      }
    }
    if (!open_.empty())
      refuse_at(open_.back().place, fmt::format("this '{}' is never closed", open_.back().text));
    tokens_.push_back({.kind = Token::Kind::newline, .place = place_});
    tokens_.push_back({.place = place_});
    return std::move(tokens_);
  }

 private:
  std::string take(size_t count) {
    std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(taken.size());
    place_.column += static_cast<int>(taken.size());
    return taken;
  }

  Token& add(Token::Kind kind, size_t length) {
    const Place place = place_;
    return tokens_.emplace_back(Token{kind, take(length), 0, place});
  }

  [[nodiscard]] bool after_extends() const { return extends_line_ == place_.line; }

  void end_line() {
    std::string& comment = add(Token::Kind::newline, rest_.find('\n')).text;
    while (!comment.empty() && is_blank(comment.back())) comment.pop_back();
    // An editor may show what follows as a line of code, which would then be ignored.
    if (comment.find('\r') != std::string::npos)
      refuse_at(tokens_.back().place, "a lone CR does not end this comment; end lines with LF");
    if (!open_.empty()) tokens_.pop_back();
    if (take(1).empty()) return;
    ++place_.line;
    place_.column = 1;
  }

  void read_name() {
    const bool preset = after_extends();  // such as primer-ez or transformer++
    const auto* end = std::ranges::find_if_not(rest_, [&](char c) {
      return is_letter(c) || is_digit(c) || c == '.' || (preset && (c == '-' || c == '+'));
    });
    if (rest_.end() - end > 1 && *end == '@' && is_digit(end[1]))
      end = std::find_if_not(end + 1, rest_.end(), is_digit);
    Token& token = add(Token::Kind::name, end - rest_.begin());
    if (std::ranges::count(kKeywords, token.text) > 0) token.kind = Token::Kind::keyword;
    if (token.text == "extends") extends_line_ = place_.line;
  }

  void read_number() {
    double number = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), number);
    if (error != std::errc()) refuse_at(place_, "this number is out of range");
    add(Token::Kind::number, end - rest_.begin()).number = number;
  }

  void read_text() {
    const size_t end = rest_.find_first_of("\"\n", 1);
    if (end == std::string_view::npos || rest_[end] != '"') {
      refuse_at(place_, "this text has no closing '\"' on its line");
    }
    Token& token = add(Token::Kind::text, end + 1);
    token.text = token.text.substr(1, end - 1);
  }

  void read_symbol() {
    const char c = rest_.front();
    const bool is_long = std::ranges::count(kLongSymbols, rest_.substr(0, 2)) > 0;
    if (rest_.starts_with("**")) refuse_at(place_, "a power is written with '^', not '**'");
    if (rest_.starts_with("//"))
      refuse_at(place_, "a comment starts with '#'; to divide and round down, use floor(a / b)");
    if (!is_long && kSymbols.find(c) == std::string_view::npos) {
      refuse_at(
          place_,
          c > ' ' && c < 127
              ? fmt::format("'{}' has no meaning here; remove it", c)
              : fmt::format(
                    "the byte 0x{:02X} has no meaning here; outside comments, use plain ASCII",
                    static_cast<unsigned char>(c)));
    }
    const Token& token = add(Token::Kind::symbol, is_long ? 2 : 1);
    if (c == '(' || c == '[') open_.push_back(token);
    if ((c == ')' || c == ']') && !open_.empty()) open_.pop_back();
  }

  std::string_view rest_;
  Place place_;
  std::vector<Token> tokens_;
  std::vector<Token> open_;
  int extends_line_ = -1;
};

}  // namespace

std::vector<Token> tokenize(std::string_view text, const Place& start) {
  return Lexer(text, start).run();
}

}  // namespace headway
