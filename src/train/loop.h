// The training loop: steps, the clock, validation, checkpoints and the reasons to stop.
#pragma once

#include <cmath>

#include "support/machine.h"
#include "train/setup.h"
#include "train/step.h"

namespace headway {

struct RunPlans {
  StepPlans step;
  ScoringPlans scoring;
  int64_t bytes = 0;
};

// Refuses a model that will not fit, and allocates nothing.
RunPlans plan_run(const RunSetup& setup, const Workspace& workspace);

class TrainingLoop {
 public:
  // Compiles the model. Keeps references.
  TrainingLoop(const RunSetup& setup, RunState state, Workspace& workspace, RunFolder& folder,
               TrainObserver& observer);

  [[nodiscard]] const std::vector<Input>& parameters() const { return plans_.step.parameters; }
  [[nodiscard]] const RunPlans& plans() const { return plans_; }

  // Call one of these first: to save the weights now in the workspace as step 0, or to load the
  // checkpoint.
  void start();
  void restore();

  RunState run();

 private:
  // Books the time since the last call to one part of the clock.
  void charge(double& part) { part += clock_.lap(); }
  // The steps that the run may take, for its budget or its epochs; 0 if only time limits it.
  [[nodiscard]] int64_t most_steps() const;
  [[nodiscard]] double progress() const;
  [[nodiscard]] bool budget_spent() const;
  [[nodiscard]] bool validation_due() const;
  [[nodiscard]] int64_t step_tokens() const { return recipe_.batch * setup_.model.context; }
  [[nodiscard]] std::vector<Input> checkpoint_tensors() const;

  void take_step();
  void log_step(const StepResult& result, double rate);
  Score score_sample();
  void validate();
  void save_checkpoint();
  void finish();
  [[noreturn]] void stop_diverged(std::string_view what, int64_t step);

  Stopwatch clock_;
  const RunSetup& setup_;
  const Recipe& recipe_;
  RunState state_;
  Workspace& workspace_;
  RunFolder& folder_;
  TrainObserver& observer_;
  RunPlans plans_;
  int64_t validation_gap_;  // the fewest tokens to train on between two validations
  Stepper stepper_;
  Scorer scorer_;
  Stepper::Fill fill_;
  Stopwatch since_checkpoint_;
  double step_seconds_ = 0;  // smoothed
  double latest_loss_ = 0;
  double lowest_saved_loss_ = HUGE_VAL;  // in training, of the weights saved before any validation
};

}  // namespace headway
