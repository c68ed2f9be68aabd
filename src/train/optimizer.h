// Optimisers are graphs, so they are fused like everything else and run on every back end.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "backend/workspace.h"

namespace headway {

struct Optimizer {
  std::string name = "adamw";  // for the parameters that have none of their own
  double beta1 = 0.9;          // of AdamW and LAMB, and Muon's momentum
  double beta2 = 0.99;         // also what the row-wise sums keep
  double epsilon = 1e-8;       // of AdamW
  double weight_decay = 0.1;   // of matrices and tables, except under Adafactor and Adagrad
  double clip = 1;             // the largest norm of the whole gradient; 0 for no limit
  // Each is PATTERN=NAME or PATTERN=NAME:FACTOR: the optimiser of the parameters whose names match,
  // and their factor on the learning rate. The last match holds.
  std::vector<std::string> groups{};
  int64_t muon_iterations = 5;

  bool operator==(const Optimizer&) const = default;
};

// The optimiser of that name with its usual settings. Throws if there is none.
Optimizer default_optimizer(const std::string& name);
double default_rate(const std::string& name);
std::string describe(const Optimizer& optimizer, double rate);

// `parameters`, with each one's optimiser and rate settled. Muon takes the `hidden` matrices, and
// leaves the rest to AdamW.
std::vector<Input> assign_optimizers(const Optimizer& optimizer, std::vector<Input> parameters,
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
Update add_optimizer_update(const Optimizer& optimizer, std::vector<ParameterGradient> gradients,
                            Tensor count, Tensor loss);

// Sets the inputs of that update for step number `step`, counted from 0.
void set_optimizer_inputs(Program& program, const Optimizer& optimizer, int64_t step, double rate);

// A state of the same shape as `parameter`.
Input state_like(const Input& parameter, std::string_view prefix);

}  // namespace headway
