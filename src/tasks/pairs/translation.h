// Lines of text through a translator or a parser.
#pragma once

#include <optional>

#include "decode/pair_rows.h"
#include "model/model.h"

namespace headway {

// As a translator learns and reads it: trimmed, after a space, and with the end token.
std::vector<TokenId> encode_sentence(const Model& model, std::string_view sentence);

struct ScoredText {
  std::string text;  // valid UTF-8, on one line
  double score = 0;
  double log_probability = 0;
};

struct Translation {
  std::vector<ScoredText> best{};  // at least one; just one if there are several parts
  int parts = 1;                   // a line that is longer than the model knows is split
  bool cut = false;                // the model had not ended by the limit on length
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

class Translator {
 public:
  // Keeps references. `batch` is how many lines of usual length are worked on at once.
  Translator(const Model& model, const Workspace& weights, const BeamOptions& beam, int64_t batch);

  // A line's result depends on nothing but that line, and its entry in `prefixes` if there is one.
  // A blank line is given back as it is. The `instruction` goes before every source.
  // `between_steps` may throw to end the work.
  std::vector<Translation> translate(std::span<const std::string> lines,
                                     std::span<const std::string> prefixes = {},
                                     std::string_view instruction = {},
                                     const std::function<void()>& between_steps = {});

  [[nodiscard]] const BeamOptions& beam() const { return beam_; }

 private:
  struct Job {
    size_t line = 0;
    std::vector<TokenId> source;
    Constraint constraint;
    std::function<std::string(std::span<const TokenId>)> spell;
  };

  void add_translating(size_t line, std::string_view text, std::string_view prefix,
                       std::string_view instruction, std::vector<Job>& jobs) const;
  void add_parsing(size_t line, std::string_view text, std::vector<Job>& jobs) const;
  std::vector<std::vector<Hypothesis>> run(const std::vector<Job>& jobs,
                                           const std::function<void()>& between_steps);

  const Model& model_;
  const Workspace& weights_;
  BeamOptions beam_;
  int64_t batch_;
  std::vector<TokenId> banned_;  // they would break the line, or are not text
  std::vector<TokenId> blank_;
  PairShape shape_;
  std::optional<PairRows> rows_;  // for that shape
};

}  // namespace headway
