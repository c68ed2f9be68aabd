// What Muon needs beyond its momentum: which matrices it moves, and in what direction.
#pragma once

#include <set>
#include <string>

#include "graph/graph.h"

namespace headway {

// The parameters of a lowered graph that serve only as the weights of products, and not of the one
// that gives the logits.
std::set<std::string> hidden_matrices(const Graph& graph);

// Each matrix of `x` [1, matrices, rows, columns] with its singular values brought close to 1. Each
// iteration reaches values 3.4 times smaller.
Tensor orthogonalise(Tensor x, int64_t iterations);

}  // namespace headway
