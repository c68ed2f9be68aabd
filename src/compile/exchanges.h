// What the ranks of a data-parallel step tell each other, and when.
#pragma once

#include <vector>

#include "compile/plan.h"

namespace headway {

// Each tensor's sum over the ranks. They travel in a few buckets, filled in the order that the
// graph computes them, so that the first are on their way while the last are worked out.
std::vector<Tensor> sum_over_ranks(const std::vector<Tensor>& parts);
// Each list of rows, [1, 1, n, C], as [1, 1, ranks * n, C]: all the ranks' lists in their order.
std::vector<Tensor> gather_over_ranks(const std::vector<Tensor>& parts, int64_t ranks);

// Moves each `exchange` up to the instruction that writes the last of its operands, and gives its
// wait an output, used or not, for each of them. It comes before buffers are placed.
void start_exchanges_early(std::vector<Instruction>& instructions);

// The bytes of a plan's buckets.
struct Traffic {
  int64_t summed = 0;
  int64_t gathered = 0;  // from all the ranks together
};

Traffic traffic_of(const Plan& plan);

}  // namespace headway
