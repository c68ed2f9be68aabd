#include "chat/jinja/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/unicode.h"
#include "base/words.h"
#include "chat/jinja/text.h"
#include "tokenize/imported/characters.h"

namespace headway::jinja {
namespace {

class TemplateLexer {
 public:
  explicit TemplateLexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      const size_t open = next_tag();
      const std::string_view text = rest_.substr(0, open);
      if (open == rest_.size()) {
        add(Token::Kind::text, take(open));
        break;
      }
      const char tag = rest_[open + 1];
      const bool has_sign =
          rest_.substr(open + 2).starts_with('-') || rest_.substr(open + 2).starts_with('+');
      add(Token::Kind::text, before_tag(text, tag, has_sign ? rest_[open + 2] : ' '));
      take(open + (has_sign ? 3 : 2));
      const char sign = tag == '#' ? skip_comment() : read_tag(tag);
      if (sign == '-') take(strippable_start(rest_));
      if (sign == ' ' && tag != '{' && rest_.starts_with('\n')) take(1);
    }
    add(Token::Kind::end, "the end");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  [[noreturn]] void refuse_unended(const char* what) const {
    refuse_error(fmt::format("{} does not end, at line {}", what, line_));
  }

  [[nodiscard]] size_t next_tag() const {
    for (size_t at = 0; at + 1 < rest_.size(); ++at) {
      if (rest_[at] == '{' &&
          (rest_[at + 1] == '{' || rest_[at + 1] == '%' || rest_[at + 1] == '#'))
        return at;
    }
    return rest_.size();
  }

  // A block or a comment that begins its line takes the indentation with it.
  [[nodiscard]] std::string_view before_tag(std::string_view text, char tag, char sign) const {
    const size_t spaces = text.size() - strippable_end(text);
    if (sign == '-') return text.substr(0, spaces);
    const size_t line = text.rfind('\n') + 1;
    const size_t done = source_.size() - rest_.size();
    const bool starts_line = line > 0 || done == 0 || source_[done - 1] == '\n';
    return sign == ' ' && tag != '{' && starts_line && spaces <= line ? text.substr(0, line) : text;
  }

  // These two give the sign at the tag's end, or a space.
  char skip_comment() {
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) refuse_unended("a comment");
    const std::string_view comment = take(end + 2);
    return comment.ends_with("-#}") ? '-' : comment.ends_with("+#}") ? '+' : ' ';
  }

  char read_tag(char tag) {
    const std::string_view close = tag == '{' ? "}}" : "%}";
    add(tag == '{' ? Token::Kind::output : Token::Kind::block, "");
    for (int braces = 0;;) {
      take(strippable_start(rest_));
      if (rest_.empty()) refuse_unended("a tag");
      const char first = rest_[0];
      const bool has_sign = first == '-' || (first == '+' && tag == '%');
      if (braces == 0 && rest_.substr(has_sign ? 1 : 0).starts_with(close)) {
        add(Token::Kind::close, take(has_sign ? 3 : 2));
        return has_sign ? first : ' ';
      }
      braces += first == '{' ? 1 : first == '}' ? -1 : 0;
      read_token();
    }
  }

  void read_token() {
    const auto first = static_cast<uint8_t>(rest_[0]);
    if (first == '"' || first == '\'') return read_string();
    if (std::isalnum(first) == 0 && first != '_') {
      const std::string_view two = rest_.substr(0, 2);
      const bool is_two =
          two == "//" || two == "**" || two == "==" || two == "!=" || two == "<=" || two == ">=";
      return add(Token::Kind::symbol, take(is_two ? 2 : character_length(rest_)));
    }
    const bool is_number = std::isdigit(first) != 0;
    const auto goes_on = [&](size_t at) {
      const bool is_point = is_number && rest_[at] == '.' && at + 1 < rest_.size() &&
                            std::isdigit(static_cast<uint8_t>(rest_[at + 1])) != 0;
      return is_point || rest_[at] == '_' || std::isalnum(static_cast<uint8_t>(rest_[at])) != 0;
    };
    size_t length = 1;
    while (length < rest_.size() && goes_on(length)) ++length;
    add(is_number ? Token::Kind::number : Token::Kind::name, take(length));
  }

  void read_string() {
    const char quote = take(1)[0];
    std::string text;
    while (!rest_.starts_with(quote)) {
      if (rest_.size() < 2) refuse_unended("a string");
      if (const char next = take(1)[0]; next == '\\') {
        read_escape(text);
      } else {
        text += next;
      }
    }
    take(1);
    add(Token::Kind::string, text);
  }

  // Python's, after the backslash.
  void read_escape(std::string& text) {
    const char letter = take(1)[0];
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (const size_t at = std::string_view("nrtabfv\\'\"").find(letter);
        at != std::string_view::npos) {
      text += "\n\r\t\a\b\f\v\\'\""[at];
    } else if (digits > 0) {
      const std::string_view hex = take(digits);
      uint32_t code = 0;
      if (std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr !=
              hex.data() + digits ||
          code > 0x10FFFF || (code >= 0xD800 && code < 0xE000))
        refuse_use(fmt::format("an escape that is no character, at line {}", line_));
      append_character(code, text);
    } else if (letter == 'N' || (letter >= '0' && letter <= '7') ||
               static_cast<uint8_t>(letter) >= 0x80U) {
      refuse_use(fmt::format("an unusual escape, at line {}", line_));
    } else if (letter != '\n') {
      text += {'\\', letter};
    }
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string source) {
  if (valid_utf8_length(source) < source.size()) refuse_error("it is not valid UTF-8");
  source = replace_all(replace_all(std::move(source), "\r\n", "\n"), "\r", "\n");
  if (source.ends_with('\n')) source.pop_back();
  return TemplateLexer(source).run();
}

}  // namespace headway::jinja
