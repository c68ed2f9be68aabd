// Groups a graph's nodes into instructions.
//
// A fusible node is either an anchor, computed once in one region, or part of a chain, computed
// again in every region that needs it. A chain hangs from at most one full-size tensor, so
// recomputing it never keeps more in memory than storing it would. That is why the backward pass
// finds no activation's inner values saved for it, with no rule about forward and backward.
#pragma once

#include <vector>

#include "compile/plan.h"

namespace headway {

// `graph` must be pruned. In the result, an operand's buffer is the node that owns its memory.
std::vector<Instruction> fuse(const Graph& graph);

// The node that owns the memory of `id`, which differs from it for a view.
NodeId storage_of(const Graph& graph, NodeId id);

}  // namespace headway
