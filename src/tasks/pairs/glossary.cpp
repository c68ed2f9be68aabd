#include "tasks/pairs/glossary.h"

#include <algorithm>

#include "base/fail.h"
#include "base/unicode.h"

namespace headway {
namespace {

// Each word, and each other character but spaces.
std::vector<std::string_view> units_of(std::string_view text) {
  std::vector<std::string_view> units;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = word_length(text);
    if (const std::string_view unit = trim(text.substr(0, length)); !unit.empty())
      units.push_back(unit);
  }
  return units;
}

std::string key_of_unit(std::string_view unit) { return lower_case(compose(unit)) + ' '; }

}  // namespace

Glossary::Glossary(const std::vector<TextPair>& terms, const std::string& name) {
  for (const TextPair& term : terms) {
    if (trim(term.source).empty() || trim(term.target).empty() ||
        term.target.find_first_of("\r\n") != std::string::npos)
      refuse("{}, line {}: a term and its translation must each be some text on one line", name,
             term.line);
    std::string key;
    for (const std::string_view unit : units_of(term.source)) key += key_of_unit(unit);
    for (auto [at, end] = by_words_.equal_range(key); at != end; ++at) {
      if (at->second.source == term.source && at->second.target != term.target) {
        refuse("{}, line {}: '{}' is '{}' here, and '{}' on line {}; keep one", name, term.line,
               term.source, term.target, at->second.target, at->second.line);
      }
    }
    by_words_.emplace(key, term);
  }
}

void Glossary::find_terms(std::string_view text, std::vector<KeptSpan>& spans) const {
  const std::vector<std::string_view> units = units_of(text);
  const auto begin_of = [&](size_t unit) {
    return static_cast<size_t>(units[unit].data() - text.data());
  };
  // A term may hold a kept span, as "Windows 11" does, but not a part of one.
  const auto cuts_span = [&](size_t at) {
    const auto next = std::ranges::upper_bound(spans, at, {}, &KeptSpan::end);
    return next != spans.end() && next->begin < at;
  };
  std::vector<KeptSpan> terms;
  for (size_t first = 0, next = 1; first < units.size(); first = next++) {
    const size_t begin = begin_of(first);
    std::string key;
    for (size_t last = first; last < units.size() && !cuts_span(begin); ++last) {
      key += key_of_unit(units[last]);
      auto entry = by_words_.lower_bound(key);
      if (entry == by_words_.end() || !entry->first.starts_with(key)) break;
      const size_t end = begin_of(last) + units[last].size();
      const std::string_view found = text.substr(begin, end - begin);
      const TextPair* best = nullptr;
      for (; entry != by_words_.end() && entry->first == key && !cuts_span(end); ++entry) {
        const std::string& term = entry->second.source;
        if (term == found ||
            (best == nullptr && (term == lower_case(term) || found == upper_case(found))))
          best = &entry->second;
      }
      if (best == nullptr) continue;
      if (!terms.empty() && terms.back().begin == begin) terms.pop_back();
      terms.push_back({begin, end, best->target, false, true});
      next = last + 1;
    }
  }
  std::erase_if(spans, [&](const KeptSpan& span) {
    const auto term = std::ranges::upper_bound(terms, span.begin, {}, &KeptSpan::end);
    return term != terms.end() && term->begin < span.end;
  });
  spans.insert(spans.end(), terms.begin(), terms.end());
  std::ranges::sort(spans, {}, &KeptSpan::begin);
}

Glossary read_glossary(const std::string& file) {
  const ParallelText text = read_pairs({file}, {});
  if (text.misshapen.count + text.empty.count > 0) {
    refuse("{}, line {}: a row must have a term and its translation", text.name,
           text.empty.count > 0 ? text.empty.first_line : text.misshapen.first_line);
  }
  return {text.pairs, text.name};
}

bool has_terms(std::string_view translation, const std::vector<KeptSpan>& spans) {
  const std::vector<std::string_view> units = units_of(translation);
  return std::ranges::all_of(spans, [&](const KeptSpan& span) {
    if (!span.is_term) return true;
    const std::vector<std::string_view> wanted = units_of(span.text);
    int64_t count = 0;
    for (auto at = units.begin();
         (at = std::search(at, units.end(), wanted.begin(), wanted.end())) != units.end(); ++at)
      ++count;
    return count == std::ranges::count(spans, span.text, &KeptSpan::text) &&
           translation.find(span.text) != std::string_view::npos;
  });
}

}  // namespace headway
