#include "tasks/pairs/kept_spans.h"

#include <algorithm>

#include "tokenize/imported/characters.h"
#include "tokenize/regex.h"

namespace headway {
namespace {

// No alternative reads on past where another try of it could start, so a line takes linear time.
constexpr std::string_view kKeptPattern = R"re((?x)
    </?[A-Za-z0-9!?][^<>]*+>
  | (?:(?:https?|ftp)://|www\.)[!#-;=?-~]*[A-Za-z0-9/=\#_]
  | (?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]++@[A-Za-z0-9-]++\.[A-Za-z0-9.-]*[A-Za-z0-9]
  | (?<![A-Za-z0-9_./-])[A-Za-z0-9_][A-Za-z0-9_./-]{0,200}\.
      (?:com|org|net|edu|gov|io|eu|uk|de|fr|txt|pdf|csv|json|xml|html?|md|py|js|exe|zip|png|jpe?g|docx?|xlsx?)\b
      (?:/(?:[!#-;=?-~]*[A-Za-z0-9/=])?)?
  | (?<![^\s(])(?:~|\.\.?|[A-Z]:)?[/\\][A-Za-z_.][\w./\\-]*[\w/]
  | \{\{[^{}]*+\}\} | [$%\#]?\{[^{}\s]*+\} | `[^`]++`
  | %(?:\d++\$|\(\w++\))?[-+0\#]?\d*+(?:\.\d++)?(?:ll?|h|z)?[sdifuxXeEgGcp@](?![a-z]{2})
  | %[A-Z_]++% | %\d++ | %% | \$[A-Za-z_]\w*+ | &\#?\w++; | \\[nrt]
  | (?<!\w)[@\#][A-Za-z_][A-Za-z0-9_]*+
  | (?<![A-Za-z0-9_])[A-Za-z0-9]*+_[A-Za-z0-9_]++
  | (?<![A-Za-z])[A-Za-z]++\d[A-Za-z0-9]*+(?:[.-]\d++){0,64}+
  | (?:(?<!\w)[-+\x{2212}])?\p{Sc}?\d++(?:(?:[.,:/-]|[A-Za-z]++)\d++){0,64}+(?:%(?![a-z]))?
  | [\p{So}\x{F0000}-\x{FFFFD}][\p{So}\p{Sk}\x{200D}\x{FE0F}]*+
)re";

constexpr char32_t kFirstMark = 0xF0000;

bool is_known_by_place(std::string_view span) {
  if (span.starts_with('<') || span == "{}" || span.starts_with("{:")) return true;
  return span.starts_with('%') && span.find_first_of("$({") == std::string_view::npos &&
         character_kind(span.substr(span.size() - 1)) != CharacterKind::digit &&
         !span.ends_with('%');
}

// In a script that puts spaces between words.
bool starts_word(std::string_view text) {
  return !text.empty() && character_kind(text) != CharacterKind::other &&
         utf8proc_charwidth(static_cast<utf8proc_int32_t>(first_character(text).code)) < 2;
}

bool ends_word(std::string_view text) {
  return !text.empty() && starts_word(text.substr(character_boundary(text, text.size() - 1)));
}

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

// Turns the first of each stand-in into its span's mark, and drops any other. A number that the
// source lacks is taken for one that the model has garbled.
std::string with_marks(std::string_view text, const StandIns& stand_ins,
                       std::vector<bool>& placed) {
  std::string marked;
  std::vector<std::pair<size_t, size_t>> strays;  // where in `marked`, and how long
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    const bool is_mark = mark_at(text).has_value();
    length = is_mark ? kMarkBytes
                     : std::max<size_t>(std::ranges::find_if_not(text, is_digit) - text.begin(), 1);
    const std::string_view unit = text.substr(0, length);
    const size_t number = std::find(stand_ins.begin(), stand_ins.end(), unit) - stand_ins.begin();
    if (number < placed.size() && !placed[number]) {
      placed[number] = true;
      marked += mark_of(number);
    } else if (number < placed.size() || is_mark) {
      if (marked.ends_with(' ') && !starts_word(text.substr(length))) marked.pop_back();
    } else {
      if (is_digit(unit[0])) strays.emplace_back(marked.size(), length);
      marked += unit;
    }
  }
  for (size_t number = placed.size(); number-- > 0 && !strays.empty();) {
    const std::string stand_in = stand_ins[number].value_or("");
    if (placed[number] || stand_in.empty() || !is_digit(stand_in[0])) continue;
    marked.replace(strays.back().first, strays.back().second, mark_of(number));
    strays.pop_back();
    placed[number] = true;
  }
  return marked;
}

// Between two words, as far into the translation as the span is into the rest of its source.
size_t place_for(const KeptSpan& span, std::string_view source, std::string_view translation) {
  if (!has_letter(source.substr(0, span.begin))) return 0;
  if (span.end == source.size()) return translation.size();
  const size_t last = std::min(translation.find_last_not_of(".!?:;\"') ") + 1, translation.size());
  if (!has_letter(source.substr(span.end))) return last;
  const size_t aim = translation.size() * span.begin / (source.size() - (span.end - span.begin));
  const size_t before = translation.rfind(' ', aim);
  const size_t after = std::min(translation.find(' ', aim), last);
  return before != std::string_view::npos && aim - before < std::max(after, aim) - aim ? before
                                                                                       : after;
}

// Each mark becomes its span, with the spaces that the source had round it.
std::string expand_marks(std::string_view marked, std::string_view source,
                         const std::vector<KeptSpan>& spans) {
  std::string text;
  auto next_ordered = spans.begin();
  bool follows_span = false;
  while (!marked.empty()) {
    const std::optional<size_t> number = mark_at(marked);
    if (!number) {
      text += marked[0];
      marked.remove_prefix(1);
      follows_span = false;
      continue;
    }
    marked.remove_prefix(kMarkBytes);
    const KeptSpan* span = &spans[*number];
    if (span->is_ordered) {
      next_ordered = std::ranges::find(next_ordered, spans.end(), true, &KeptSpan::is_ordered);
      span = &*next_ordered++;
    }
    const bool is_apart = span->begin == 0 || source[span->begin - 1] == ' ';
    const bool joins_next = starts_word(source.substr(span->end));
    if (!is_apart && span->text.starts_with('<')) text.resize(text.find_last_not_of(' ') + 1);
    if (is_apart && (follows_span || ends_word(text))) text += ' ';
    text += span->text;
    if (joins_next && span->text.ends_with('>'))
      marked.remove_prefix(std::min(marked.find_first_not_of(' '), marked.size()));
    follows_span = joins_next || !starts_word(marked);
    if (!follows_span) text += ' ';
  }
  return text;
}

}  // namespace

bool has_letter(std::string_view text) {
  for (; !text.empty(); text.remove_prefix(first_character(text).length)) {
    if (major_category(first_character(text).code) == 'L') return true;
  }
  return false;
}

std::vector<KeptSpan> find_kept_spans(std::string_view text) {
  static const Regex kKept(kKeptPattern);
  std::vector<KeptSpan> spans;
  kKept.find_all(text, [&](Extent match) {
    const std::string_view own = text.substr(match.begin, match.end - match.begin);
    spans.push_back({match.begin, match.end, std::string(own), is_known_by_place(own)});
  });
  return spans;
}

std::vector<KeptSpan> merge_spans(std::string_view text, const std::vector<KeptSpan>& spans) {
  std::vector<KeptSpan> merged;
  for (const KeptSpan& span : spans) {
    const size_t last = merged.empty() ? 0 : merged.back().end;
    const std::string_view gap = text.substr(last, span.begin - last);
    if (merged.empty() || has_letter(gap) || span.is_term || merged.back().is_term) {
      merged.push_back(span);
      continue;
    }
    merged.back().end = span.end;
    merged.back().text.append(gap).append(span.text);
    merged.back().is_ordered |= span.is_ordered;
  }
  return merged;
}

std::string mark_of(size_t number) {
  std::string mark;
  append_character(kFirstMark + number, mark);
  return mark;
}

std::optional<size_t> mark_at(std::string_view text) {
  if (!text.starts_with('\xF3')) return std::nullopt;
  const size_t number = first_character(text).code - kFirstMark;
  return number < kMostKeptSpans ? std::optional(number) : std::nullopt;
}

// A word that touches a tag would otherwise be cut into rare pieces.
std::string with_stand_ins(std::string_view text, const std::vector<KeptSpan>& spans,
                           const StandIns& stand_ins) {
  std::string made;
  size_t at = 0;
  for (size_t i = 0; i < spans.size(); ++i) {
    const std::optional<std::string>& stand_in = stand_ins[i];
    if (!stand_in) continue;
    const KeptSpan& span = spans[i];
    made += text.substr(at, span.begin - at);
    at = span.end;
    const bool is_before_word = starts_word(text.substr(at));
    if (stand_in->empty()) {
      if (is_before_word && !made.ends_with(' ')) made += ' ';
      if (!is_before_word && made.ends_with(' ')) made = std::string(trim(made));
      continue;
    }
    if (span.text.starts_with('<') && !made.ends_with(' ')) made += ' ';
    made += *stand_in;
    if (span.text.ends_with('>') && is_before_word) made += ' ';
  }
  return made.append(text.substr(at));
}

Restored restore_spans(std::string_view translation, std::string_view source,
                       const std::vector<KeptSpan>& spans, const StandIns& stand_ins) {
  std::vector<bool> placed(spans.size());
  std::string marked = with_marks(translation, stand_ins, placed);
  std::vector<std::pair<size_t, size_t>> missing;  // each one's place and number
  for (size_t i = 0; i < spans.size(); ++i) {
    if (stand_ins[i] && !placed[i]) missing.emplace_back(place_for(spans[i], source, marked), i);
  }
  std::ranges::sort(missing, std::greater());
  for (const auto& [place, number] : missing)
    marked.insert(place, place == 0 ? mark_of(number) + " " : " " + mark_of(number));
  return {std::string(trim(expand_marks(marked, source, spans))), !missing.empty()};
}

}  // namespace headway
