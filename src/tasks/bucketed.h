// Batches of examples of like length, for pairs and for labelled data.
#pragma once

#include "data/pair_batches.h"
#include "tasks/dataset.h"

namespace headway {

using SizesOf = std::function<Sizes(const PairShape&)>;

// Keeps a reference to `pairs`.
std::unique_ptr<Batches> make_bucketed_batches(const std::vector<TokenPair>& pairs,
                                               const Recipe& recipe, int ranks,
                                               const PairLayout& layout, SizesOf sizes_of);

inline BatchLimit batch_limit(const Recipe& recipe) {
  return {recipe.batch_tokens, recipe.batch, recipe.accumulate};
}

inline int64_t steps_for(double epochs, const PairBatches& epoch) {
  return std::llround(std::min(std::ceil(epochs * static_cast<double>(epoch.size())), 1e15));
}

int64_t count_targets(const std::vector<TokenPair>& pairs);

// Compiles the model for inference with just that output, and checks that it fits.
Program load_output(const Graph& graph, const char* output, Workspace& workspace);

}  // namespace headway
