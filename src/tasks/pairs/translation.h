// Lines of text through a translator or a parser.
#pragma once

#include "tasks/pairs/line_parts.h"
#include "tasks/pairs/output_search.h"

namespace headway {

struct ScoredText {
  std::string text;  // valid UTF-8, on one line
  double score = 0;
  double log_probability = 0;
};

struct Translation {
  std::vector<ScoredText> best{};  // at least one; just one if there are several parts
  int parts = 1;                   // that the model was given one by one
  bool cut = false;                // the model had not ended by the limit on length
  bool is_too_long = false;        // a sentence was longer than the model knows, and so was split
};

// For texts that may have several lines.
struct LinesOfTexts {
  std::vector<std::string> lines;
  std::vector<size_t> owners;  // for each, the number of its text
};

LinesOfTexts split_into_lines(std::span<const std::string> texts);
// Each text gets one output, and at least as many parts as it has lines.
std::vector<Translation> join_lines(std::span<const Translation> by_line,
                                    std::span<const size_t> owners);

// How some lines are to be translated.
struct LineOptions {
  std::span<const std::string> prefixes{};  // the start of each one's output, if there are any
  std::string_view instruction{};           // goes before every source
  const Glossary* glossary = nullptr;
  bool raw = false;  // the model gets each line whole and unchanged
};

class Translator {
 public:
  // Keeps references. `batch` is how many sentences of usual length are worked on at once.
  Translator(const Model& model, const Workspace& weights, const BeamOptions& beam, int64_t batch)
      : model_(model), search_(model, weights, beam, batch) {}

  // A line's result does not depend on the other lines. A blank line is given back as it is.
  // `between_steps` may throw to end the work.
  std::vector<Translation> translate(std::span<const std::string> lines,
                                     const LineOptions& options = {},
                                     const std::function<void()>& between_steps = {});

  [[nodiscard]] const BeamOptions& beam() const { return search_.beam(); }

 private:
  const Model& model_;
  OutputSearch search_;
};

}  // namespace headway
