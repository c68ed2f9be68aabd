// One training step: forward, backward and update.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "arch/lower.h"
#include "data/batches.h"
#include "model/frozen_cache.h"
#include "train/optimizer.h"

namespace headway {

struct StepSettings {
  Sizes sizes;  // with the whole batch
  Recipe recipe{};
  // Each rank takes an equal run of the batch's rows, in as many parts as the recipe accumulates.
  int64_t ranks = 1;
  int64_t rank = 0;
  bool recomputes = false;     // activations in the backward pass, to save memory
  bool splits_frozen = false;  // layers off, as the rows of the source will recur

  [[nodiscard]] int64_t parts() const { return ranks * recipe.accumulate; }
};

// With one micro-batch, a single plan does everything, and gradients take the memory that
// activations leave. With more, `accumulate` runs for each and `update` after them.
struct StepPlans {
  StepSettings settings;
  std::vector<Input> parameters{};
  std::optional<Plan> accumulate{};
  Plan update{};
  std::optional<Plan> frozen{};      // runs before either, for rows that are new
  std::set<std::string> changing{};  // see split_frozen

  [[nodiscard]] std::vector<const Plan*> all() const;
  [[nodiscard]] double flops() const;  // of all the ranks
  // What a checkpoint has to hold beside the parameters.
  [[nodiscard]] std::vector<Input> state() const;
};

StepPlans plan_step(const Architecture& architecture, const StepSettings& settings,
                    const Workspace& workspace);

struct StepResult {
  double loss = 0;  // for each token, before the update
  double gradient_norm = 0;
};

// What an architecture reports of itself, by name.
using Gauges = std::map<std::string, double>;

class Stepper {
 public:
  // Fills a micro-batch with the sequences from the given number on.
  using Fill = std::function<void(int64_t first_sequence, Batch&)>;

  // Plans with frozen layers need a `cache`, and it keeps that pointer.
  Stepper(const StepPlans& plans, Workspace& workspace, FrozenCache* cache = nullptr);

  // A result that is not finite has left the parameters as they were. With `read_ahead`, the next
  // step must have the same `fill`, and its batch goes to the device while this one runs.
  StepResult run(int64_t step, double learning_rate, const Fill& fill, bool read_ahead = false);
  // Runs the plans again, on the latest batch, and gives the seconds of each one's instructions.
  std::vector<std::vector<double>> time_instructions();
  // Of this rank's latest micro-batch.
  [[nodiscard]] Gauges gauges() const;

 private:
  void write_part(int64_t step, int32_t part, const Fill& fill);

  StepSettings settings_;
  std::optional<Program> accumulate_;
  Program update_;
  std::optional<FrozenLayers> frozen_;
  FrozenCache* cache_;
  Batch batch_;
  int64_t step_read_ahead_ = -1;
};

}  // namespace headway
