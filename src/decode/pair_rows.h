// Sources in a translator's engine, and the beams that take turns in its rows.
#pragma once

#include "decode/beam.h"
#include "decode/engine.h"
#include "decode/source_encoder.h"

namespace headway {

class PairRows {
 public:
  // `weights` must already hold the parameters.
  PairRows(const Architecture& architecture, const Sizes& sizes, Workspace weights);

  // Encodes a source for each row.
  void start(std::span<const std::vector<TokenId>> sources);
  // Takes a token for each row, and gives [rows, vocab] log-probabilities for the next.
  std::span<float> feed(std::span<const TokenId> tokens);

  // The results for each source. Each has `options.width` rows while it is searched, and then
  // leaves them to the next, so the longest should come first. `between_steps` may throw to end it.
  std::vector<std::vector<Hypothesis>> search(std::span<const std::vector<TokenId>> sources,
                                              const std::vector<Constraint>& constraints,
                                              const BeamOptions& options,
                                              const std::function<void()>& between_steps = {});

 private:
  // Moves on the beam whose rows start at `row`, and adds the copies that its caches need.
  void advance(Beam& beam, int64_t row, int64_t width, std::vector<int32_t>& from,
               std::vector<int32_t>& to);

  Sizes sizes_;
  Rows rows_;
  SourceEncoder encoder_;
  std::vector<int32_t> positions_;  // of each row's next token
  std::vector<float> log_probabilities_;
};

}  // namespace headway
