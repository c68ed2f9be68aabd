#include "tokenize/imported/word_pattern.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/fail.h"

namespace headway {
namespace {

// White space is spelt out, as PCRE2's \s has U+180E in it. So are the letters and numbers that
// Unicode 15 added, which PCRE2 10.42 lacks.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kSpeltClasses = {
    {{"\\s", R"(\t-\r\x{85}\p{Z})"},
     {"\\p{L}",
      "\\p{L}\U0001123F\U00011240\U00011F02\U00011F04-\U00011F10\U00011F12-\U00011F33\U0001342F"
      "\U00013441-\U00013446\U0001B132\U0001B155\U0001DF25-\U0001DF2A\U0001E030-\U0001E06D"
      "\U0001E4D0-\U0001E4EB\U0002B739\U00031350-\U000323AF"},
     {"\\p{N}", "\\p{N}\U00011F50-\U00011F59\U0001D2C0-\U0001D2D3\U0001E4F0-\U0001E4F9"}}};

// One character, or a whole escape.
std::string_view first_atom(std::string_view source) {
  if (source.starts_with("\\p{") || source.starts_with("\\P{"))
    return source.substr(0, std::min(source.find('}'), source.size()) + 1);
  return source.substr(0, source.starts_with('\\') ? 2 : 1);
}

bool is_read_alike(std::string_view source, bool in_class) {
  if (source.size() > 1 && source[0] == '\\') {
    return std::isalnum(static_cast<uint8_t>(source[1])) == 0 ||
           std::string_view("pPsSdDrntf").find(source[1]) != std::string_view::npos;
  }
  if (in_class) return !source.starts_with('[') && !source.starts_with("&&");
  return !source.starts_with("}+") && !source.starts_with("{,") && !source.starts_with("(*");
}

std::string for_pcre2(std::string_view source) {
  std::string pattern;
  bool in_class = false;
  for (std::string_view rest = source; !rest.empty();) {
    if (!is_read_alike(rest, in_class))
      refuse("Headway cannot read '{}' in the pattern {}", rest.substr(0, 2), source);
    const std::string_view atom = first_atom(rest);
    rest.remove_prefix(atom.size());
    const auto* const spelt =
        std::ranges::find_if(kSpeltClasses, [&](const auto& entry) { return entry.first == atom; });
    if (spelt != kSpeltClasses.end()) {
      pattern += in_class ? std::string(spelt->second) : fmt::format("[{}]", spelt->second);
    } else if (atom == "\\S" && !in_class) {
      pattern += fmt::format("[^{}]", kSpeltClasses[0].second);
    } else {
      pattern += atom;
      in_class = atom == "[" || (in_class && atom != "]");
    }
  }
  return pattern;
}

}  // namespace

WordPattern::WordPattern(std::string_view source) : regex_(for_pcre2(source)) {}

void WordPattern::split(std::string_view text, const std::function<void(Extent)>& take) const {
  size_t at = 0;
  regex_.find_all(text, [&](Extent match) {
    if (match.begin > at) take({at, match.begin});
    take(match);
    at = match.end;
  });
  if (at < text.size()) take({at, text.size()});
}

}  // namespace headway
