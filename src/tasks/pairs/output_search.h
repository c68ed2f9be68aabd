// The beam search of a translator or a parser, for many sources at once.
#pragma once

#include <optional>

#include "decode/pair_rows.h"
#include "model/model.h"

namespace headway {

struct SearchJob {
  std::vector<TokenId> source;
  Constraint constraint;
};

class OutputSearch {
 public:
  // Keeps references. `batch` is how many sources of usual length are worked on at once.
  OutputSearch(const Model& model, const Workspace& weights, const BeamOptions& beam,
               int64_t batch);

  // For a translator. There are several if the sentence is longer than the model knows. The output
  // of the first starts with `prefix`, and the `instruction` goes before every source.
  [[nodiscard]] std::vector<SearchJob> jobs_for(std::string_view sentence, std::string_view prefix,
                                                std::string_view instruction) const;
  // Each job gets at least one hypothesis, which depends on nothing but that job.
  std::vector<std::vector<Hypothesis>> run(const std::vector<SearchJob>& jobs,
                                           const std::function<void()>& between_steps);

  [[nodiscard]] const BeamOptions& beam() const { return beam_; }
  // In tokens, without the end. A source of usual length is never split.
  [[nodiscard]] size_t longest_part() const;

 private:
  void restrict(std::span<const TokenId> symbols, std::span<const TokenId> tokens,
                std::span<float> log_probabilities) const;

  const Model& model_;
  const Workspace& weights_;
  BeamOptions beam_;
  int64_t batch_;
  double shortness_cost_;
  std::vector<TokenId> banned_;  // they would break the line, or are not text
  std::vector<TokenId> blank_;
  std::vector<TokenId> with_digits_;
  PairShape shape_;
  std::optional<PairRows> rows_;  // for that shape
};

}  // namespace headway
