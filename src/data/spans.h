// T5's span corruption: a window of plain text becomes a pair.
#pragma once

#include "data/pair_batches.h"

namespace headway {

// Of a window of 2 or more tokens. Each needs a sentinel.
int64_t count_spans(int64_t window);

// Every window of one length gives a pair of the same shape.
PairShape corrupted_shape(int64_t rows, int64_t window);

// Hides 15% of the tokens, in spans of 3 on average. In the source, a sentinel stands for each
// hidden span, and in the target for each kept one. The sentinels count down from `vocab` - 1.
TokenPair corrupt_spans(std::span<const TokenId> window, TokenId end, int64_t vocab, uint64_t key);

}  // namespace headway
