// The proof that a decoder cannot see the future, nor one row of a batch another.
#pragma once

#include "graph/graph.h"

namespace headway {

// Throws, naming the place that leaks, unless step t of `node` depends only on steps up to t.
void check_causal(const Graph& graph, NodeId node);

// Whether the same reasoning shows that these scores are 0 for the keys that a query may not see.
bool later_keys_are_zero(const Graph& graph, NodeId node);

}  // namespace headway
