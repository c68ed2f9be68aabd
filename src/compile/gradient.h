// Reverse-mode differentiation, from the primitives' own rules.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace headway {

struct Gradients {
  // Equal to the loss that was differentiated. Use it in its place: where a gradient kernel finds
  // the loss on its way, this spares computing it twice.
  Tensor loss;
  std::vector<Tensor> of;  // one for each tensor asked about; zeros if the loss ignores it
};

// Adds to the graph the gradient of the sum of `loss` with respect to each of `inputs`.
Gradients differentiate(Tensor loss, const std::vector<Tensor>& inputs);

}  // namespace headway
