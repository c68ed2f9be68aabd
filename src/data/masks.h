// BERT's masking: a window of plain text becomes an encoder's input and its targets.
#pragma once

#include "data/pair_batches.h"

namespace headway {

struct MaskTokens {
  TokenId start = 0;
  TokenId end = 0;
  TokenId mask = 0;
  int64_t text = 0;  // how many tokens there are to draw a random one from
};

// How many of a window's tokens are chosen: 15%, and at least one.
int64_t count_masked(int64_t window);

// The source is the window between `start` and `end`. Of the chosen tokens, 80% are masked in it,
// 10% are random, and the rest are kept. The target lies beside it, and is -1 for all the others.
TokenPair mask_tokens(std::span<const TokenId> window, const MaskTokens& tokens, uint64_t key);

}  // namespace headway
