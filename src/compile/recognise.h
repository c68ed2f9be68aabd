// Finds the composites that have tuned kernels.
#pragma once

#include "graph/graph.h"

namespace headway {

// The single node that would stand for one; see graph/primitives/tuned.cpp.
struct Composite {
  Op op;
  std::vector<Tensor> operands;
  Attributes attributes;
};

// Replaces attention, and an output head with its loss, by single nodes. Run it before
// differentiation. Those that `wanted` turns down keep their definition.
//
// A match is guessed from a few edges and then proved: the composite's definition is built again
// from the guessed operands, and as equal nodes are shared, it must come out as the very same node.
Graph recognise_composites(Graph graph, const std::function<bool(const Composite&)>& wanted = {});

}  // namespace headway
