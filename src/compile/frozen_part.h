// Takes out of a graph the layers that no gradient reaches, so that they can be run once for each
// example.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "graph/graph.h"

namespace headway {

struct FrozenSplit {
  Graph frozen;  // each row of an output depends on nothing but that row of the batch
  Graph rest;    // has those outputs as data
};

// `changing` names the inputs that differ from one reading of an example to the next, such as the
// parameters that learn. Dropout is left out of the frozen part. Nothing if that has no product.
std::optional<FrozenSplit> split_frozen(const Graph& graph, const std::set<std::string>& changing);

}  // namespace headway
