// Algebraic rules, applied to each node as it is added, so that a graph is always in simple form.
#pragma once

#include "graph/graph.h"

namespace headway {

// A simpler tensor with the value and shape of `node`, or nothing.
Tensor simplify(Graph& graph, const Node& node);

}  // namespace headway
