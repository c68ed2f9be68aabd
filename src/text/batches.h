// Training batches. The order is a function of the seed and of a sequence's number alone, so a
// resumed run needs nothing but that number.
#pragma once

#include <vector>

#include "text/token_file.h"

namespace headway {

// Both are [rows, context]. A target of -1 is not scored.
struct Batch {
  Batch(int64_t rows, int64_t context) : tokens(rows * context), targets(rows * context) {}

  std::vector<TokenId> tokens;
  std::vector<TokenId> targets;
};

// Where sequence number `sequence` starts in a text of `tokens`, which is read as a ring. Each
// epoch cuts the ring into windows at a new offset, and visits them all in a new order.
int64_t sequence_start(int64_t tokens, int64_t context, uint64_t seed, int64_t sequence);

// Fills `batch` with the sequences from number `first` on.
void fill_batch(const TokenFile& text, int64_t context, uint64_t seed, int64_t first, Batch& batch);

}  // namespace headway
