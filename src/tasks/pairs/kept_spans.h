// The parts of a text that a translation has to keep as they are, and the stand-ins that a model
// sees in their place.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headway {

// In one sentence.
constexpr size_t kMostKeptSpans = 8;

struct KeptSpan {
  size_t begin = 0;
  size_t end = 0;
  std::string text;         // that the translation gets
  bool is_ordered = false;  // a tag, or a placeholder such as %s that is known only by its place
  bool is_term = false;     // of a glossary

  [[nodiscard]] bool is_tag() const { return is_ordered && text.starts_with('<'); }
};

// Numbers, addresses, tags, placeholders, code and emoji, in order. `text` is valid UTF-8.
std::vector<KeptSpan> find_kept_spans(std::string_view text);
// Makes one of those that have no word between them, but for terms.
std::vector<KeptSpan> merge_spans(std::string_view text, const std::vector<KeptSpan>& spans);

// A character for private use, which stands for the span of that number. One that a user's text has
// is a kept span itself.
std::string mark_of(size_t number);
constexpr size_t kMarkBytes = 4;
// The number of the mark that `text` starts with.
std::optional<size_t> mark_at(std::string_view text);

// For each span, what takes its place: a mark, a number, an empty text, or nothing to leave it.
using StandIns = std::vector<std::optional<std::string>>;

std::string with_stand_ins(std::string_view text, const std::vector<KeptSpan>& spans,
                           const StandIns& stand_ins);

struct Restored {
  std::string text;
  bool lacked_any = false;
};

// Gives a translation of `source` each span that had a stand-in, exactly once. One that it lacks
// goes about where the source had it.
Restored restore_spans(std::string_view translation, std::string_view source,
                       const std::vector<KeptSpan>& spans, const StandIns& stand_ins);

bool has_letter(std::string_view text);

}  // namespace headway
