// Batches of examples of like length, for pairs and for labelled data.
#pragma once

#include "data/pair_batches.h"
#include "tasks/dataset.h"

namespace headway {

using SizesOf = std::function<Sizes(const PairShape&)>;

// Fills a batch whose rows are the first of those pairs.
using FillRows = std::function<void(std::span<const int64_t> members, Batch&)>;

std::unique_ptr<Batches> make_bucketed_batches(std::span<const PairLengths> pairs,
                                               const Recipe& recipe, int ranks, SizesOf sizes_of,
                                               FillRows fill_rows, bool unmixed = false);

inline BatchLimit batch_limit(const Recipe& recipe, bool unmixed = false) {
  return {recipe.batch_tokens, recipe.batch, recipe.accumulate, unmixed};
}

inline int64_t steps_for(double epochs, const PairBatches& epoch) {
  return std::llround(std::min(std::ceil(epochs * static_cast<double>(epoch.size())), 1e15));
}

int64_t count_targets(const std::vector<TokenPair>& pairs);

// Compiles the model for inference with just that output, and checks that it fits.
Program load_output(const Graph& graph, const char* output, Workspace& workspace);

}  // namespace headway
