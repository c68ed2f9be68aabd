// Takes out of a graph the work that is the same from run to run.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace headway {

struct Hoisted {
  Graph prepare;  // run it whenever a parameter, or one of the steady inputs, has changed
  Graph rest;
};

// Moves to `prepare` the kernels that depend only on parameters and on the inputs whose names start
// with one of `steady`: N-Grammer's clusters for each token, the keys of a memory, the projected
// distances. Their values pass through states whose names start with `prefix`.
Hoisted hoist(const Graph& graph, std::string_view prefix,
              const std::vector<std::string_view>& steady = {});

}  // namespace headway
