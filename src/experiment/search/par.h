// PAR's search for a layer pattern.
#pragma once

#include "experiment/search/runner.h"

namespace headway::search {

// The seed's blocks, each a mix of attention, feed-forward and nothing. A block's cost is added to
// the loss in proportion to its share. Throws if the seed has no such blocks.
Architecture supernet_of(const Architecture& seed, const Sizes& sizes, double attention_cost,
                         double feed_forward_cost);

// What the search takes in all, in runs of the proxy's length.
double par_cost(const SearchConfig& settings);

// Trains a supernet for each penalty, and races the patterns that they choose against the seed's.
Findings search_patterns(Runner& runner);

}  // namespace headway::search
