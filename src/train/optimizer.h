// Optimisers are graphs, so they are fused like everything else and run on every back end.
#pragma once

#include <vector>

#include "backend/workspace.h"

namespace headway {

struct AdamW {
  double beta1 = 0.9;
  double beta2 = 0.99;
  double epsilon = 1e-8;
  double weight_decay = 0.1;  // of matrices and tables; gains and biases have none
  double clip = 1;            // the largest norm of the whole gradient; 0 for no limit

  bool operator==(const AdamW&) const = default;
};

// Adds the updates of `parameters` and of their moments, from the gradients `sums / count`, and
// returns the norm of those. If the norm or `loss` is not finite, the parameters stay as they are.
Tensor add_adamw_update(const AdamW& settings, const std::vector<Tensor>& parameters,
                        const std::vector<Tensor>& sums, Tensor count, Tensor loss);

// Sets the inputs of that update for step number `step`, counted from 0.
void set_adamw_inputs(Program& program, const AdamW& settings, int64_t step, double rate);

// What a checkpoint has to hold beside the parameters.
std::vector<Input> adamw_state(const std::vector<Input>& parameters);

// A state of the same shape as `parameter`.
Input state_like(const Input& parameter, std::string_view prefix);

}  // namespace headway
