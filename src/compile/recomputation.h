// Trades time for memory in a training step.
#pragma once

#include "graph/graph.h"

namespace headway {

// The nodes below `forward_end` are the forward pass. It is cut into segments, and only what passes
// between those is kept. The backward pass computes each segment again as it reaches it.
Graph with_recomputation(const Graph& graph, NodeId forward_end);

}  // namespace headway
