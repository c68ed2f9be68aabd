// Optimisers are graphs, so they are fused like everything else and run on every back end.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "backend/workspace.h"
#include "base/settings.h"

namespace headway {

// The recipe's defaults under that optimiser. Throws if there is none.
Recipe default_recipe(const std::string& optimizer);
std::string describe_optimizer(const Recipe& recipe);

// `parameters`, with each one's optimiser and rate settled. Muon takes the `hidden` matrices, and
// leaves the rest to AdamW. Of the recipe's groups, the last that matches a name holds.
std::vector<Input> assign_optimizers(const Recipe& recipe, std::vector<Input> parameters,
                                     const std::set<std::string>& hidden);

struct ParameterGradient {
  Input parameter;
  Tensor sum{};   // over the tokens of a step. For a sparse table, one row for each of `rows`
  Tensor rows{};  // the rows that were looked up, which may repeat
};

struct Update {
  Tensor norm;    // of the gradient
  Tensor finite;  // whether that and the loss are. If not, the parameters stay as they are
};

// Adds the updates of the parameters and of the optimisers' state, from the gradients `sum /
// count`.
Update add_optimizer_update(const Recipe& recipe, std::vector<ParameterGradient> gradients,
                            Tensor count, Tensor loss);

// Sets the inputs of that update for step number `step`, counted from 0.
void set_optimizer_inputs(Program& program, const Recipe& recipe, int64_t step,
                          double learning_rate);

// A state of the same shape as `parameter`.
Input state_like(const Input& parameter, std::string_view prefix);

}  // namespace headway
