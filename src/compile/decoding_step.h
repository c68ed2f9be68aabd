// Derives the cached decoder from the graph of a full pass.
#pragma once

#include "graph/graph.h"

namespace headway {

// A data input of the step, [B, 1, 1, 1]: how many tokens each row has taken in so far. Set it to 0
// to reset a row, or lower it to rewind one; the caches need no clearing.
constexpr const char* kPositionInput = "@position";

// A graph that takes `tokens` new tokens of each row and gives the same outputs for them as `full`
// would. Every value that is read across time is kept in a state named "cache/N", and steps of any
// length that come from the same graph share those. `full` must be causal.
Graph derive_decoding_step(const Graph& full, int64_t tokens);

}  // namespace headway
