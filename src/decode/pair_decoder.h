// An encoder and decoder that works on many rows at once, a token at a time.
#pragma once

#include "arch/lower.h"
#include "backend/workspace.h"
#include "decode/beam.h"

namespace headway {

class PairDecoder {
 public:
  // `weights` must already hold the parameters. The caches are this decoder's own.
  PairDecoder(const Architecture& architecture, const Sizes& sizes, Workspace weights);

  // Encodes each source for `copies` rows in a row.
  void start(std::span<const std::vector<TokenId>> sources, int64_t copies);
  // Takes a token for each row, and gives [rows, vocab] log-probabilities for the next.
  std::span<float> feed(std::span<const TokenId> tokens);

  // The results for each source. There must be `options.width` rows for each.
  std::vector<std::vector<Hypothesis>> search(std::span<const std::vector<TokenId>> sources,
                                              const std::vector<Guide>& guides,
                                              const BeamOptions& options);

 private:
  // Between rows of the caches, which are [rows, context].
  void copy_cached(std::span<const int32_t> from, std::span<const int32_t> to);

  Sizes sizes_;
  Program encode_;
  Program step_;
  Program copy_;
  int32_t position_ = 0;
  std::vector<float> log_probabilities_;
};

}  // namespace headway
