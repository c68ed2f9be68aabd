#include "tasks/pairs/line_parts.h"

#include <algorithm>
#include <utility>

#include "base/unicode.h"
#include "tokenize/regex.h"

namespace headway {
namespace {

// Of a list's item, a quotation or a heading, with the spaces after it.
size_t bullet_length(std::string_view text) {
  static const Regex kBullet(
      R"(\A(?:(?:[-*+\x{2022}\x{2013}\x{2014}]|>{1,8}|#{1,6}|\d{1,3}[.)]|\[[ x]\])\s{1,8}){1,8})");
  size_t length = 0;
  kBullet.find_all(text, [&](Extent match) { length = match.end; });
  return length;
}

bool breaks_line(const KeptSpan& span) {
  static const Regex kBlock(R"(\A(?:\\n|(?i)</?(?:br|p|div|li|td|th|tr|h[1-6])\b))");
  bool found = false;
  kBlock.find_all(span.text, [&](Extent /*match*/) { found = true; });
  return found && !span.is_term;
}

class LineSplitter {
 public:
  LineSplitter(std::string_view line, const Habits& habits, const Glossary* glossary)
      : line_(line), habits_(habits) {
    if (habits.keeps_spans) spans_ = find_kept_spans(line);
    if (glossary != nullptr) glossary->find_terms(line, spans_);
  }

  LineParts split() {
    size_t begin = 0;
    for (const size_t end : part_ends()) add_part(std::exchange(begin, end), end);
    return std::move(parts_);
  }

 private:
  // None is within a span.
  [[nodiscard]] std::vector<size_t> part_ends() const {
    std::vector<size_t> ends = {line_.size()};
    if (!habits_.splits_sentences) return ends;
    // The rules see through a tag, and take any other span but a number for a name.
    std::string plain(line_);
    for (const KeptSpan& span : spans_) {
      const bool is_blank = span.is_tag() || breaks_line(span);
      if (is_blank || span.is_term || has_letter(span.text))
        plain.replace(span.begin, span.end - span.begin, span.end - span.begin,
                      is_blank ? ' ' : 'X');
      if (!is_blank && span.end - span.begin == 1 && plain[span.begin] == 'X')
        plain[span.begin] = '0';
      if (breaks_line(span)) ends.insert(ends.end(), {span.begin, span.end});
    }
    std::ranges::copy(sentence_starts(plain, habits_), std::back_inserter(ends));
    for (size_t at = plain.find('\t'); at != std::string::npos; at = plain.find('\t', at + 1))
      ends.push_back(at);
    std::erase_if(ends, [&](size_t at) {
      return first_from(at) != spans_.end() && first_from(at)->begin < at;
    });
    std::ranges::sort(ends);
    return ends;
  }

  using Spans = std::vector<KeptSpan>;

  // The first span that ends after `at`.
  [[nodiscard]] Spans::const_iterator first_from(size_t at) const {
    return std::ranges::upper_bound(spans_, at, {}, &KeptSpan::end);
  }

  [[nodiscard]] Spans spans_within(size_t begin, size_t end) const {
    Spans own(first_from(begin), std::max(first_from(begin), first_from(end)));
    for (KeptSpan& span : own) {
      span.begin -= begin;
      span.end -= begin;
    }
    return own;
  }

  // As it is, but for its terms.
  void add_literal(size_t begin, size_t end) {
    const Spans own = spans_within(begin, end);
    size_t at = begin;
    for (const KeptSpan& span : own) {
      parts_.after.append(line_.substr(at, begin + span.begin - at)).append(span.text);
      at = begin + span.end;
    }
    parts_.after += line_.substr(at, end - at);
  }

  // Without the spaces, tags and bullet at its ends.
  [[nodiscard]] Extent core_of(Extent part) const {
    for (Extent last; last.begin != part.begin || last.end != part.end;) {
      last = part;
      const std::string_view text = trim(line_.substr(part.begin, part.end - part.begin));
      if (text.empty()) return {part.end, part.end};
      part.begin = text.data() - line_.data();
      part.end = part.begin + text.size();
      const auto first = first_from(part.begin);
      const auto final = first_from(part.end - 1);
      if (first != spans_.end() && first->begin == part.begin && first->is_tag()) {
        part.begin = first->end;
      } else if (final != spans_.end() && final->end == part.end && final->is_tag()) {
        part.end = final->begin;
      } else if (habits_.keeps_spans &&
                 (first == spans_.end() || !first->is_term || first->begin > part.begin + 2)) {
        part.begin += bullet_length(text);
      }
    }
    return part;
  }

  void add_part(size_t begin, size_t end) {
    const Extent core = core_of({begin, end});
    const std::string_view text = line_.substr(core.begin, core.end - core.begin);
    const Spans spans = merge_spans(text, spans_within(core.begin, core.end));
    const bool has_words = has_letter(with_stand_ins(text, spans, StandIns(spans.size(), "")));
    if (text.empty() || (!has_words && (habits_.keeps_spans || !spans.empty())))
      return add_literal(begin, end);
    if (spans.size() > kMostKeptSpans) {
      for (size_t next = kMostKeptSpans; next < spans.size(); next += kMostKeptSpans) {
        const size_t cut = core.begin + spans[next].begin;
        add_part(std::exchange(begin, cut), cut);
      }
      return add_part(begin, end);
    }
    add_literal(begin, core.begin);
    parts_.sentences.push_back({std::exchange(parts_.after, {}), std::string(text), spans});
    add_literal(core.end, end);
  }

  std::string_view line_;
  const Habits& habits_;
  Spans spans_;
  LineParts parts_;
};

}  // namespace

LineParts split_line(std::string_view line, const Habits& habits, const Glossary* glossary) {
  return LineSplitter(line, habits, glossary).split();
}

}  // namespace headway
