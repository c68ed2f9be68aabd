// A clock that a machine's changing speed does not move.
//
// Now and then, straight after a model's step, it times a yardstick: the baseline's step on a part
// of a batch. Whatever slows the machine slows both, so the median of their ratio is what the
// model's step costs. Any other yardstick would have another mix of work, and be slowed by another
// amount.
#pragma once

#include "train/plan.h"
#include "train/step.h"

namespace headway {

// The rows of the yardstick's batch.
int64_t yardstick_rows(const Recipe& recipe);

class SteadyClock {
 public:
  // Keeps a reference to `baseline`.
  SteadyClock(const RunPlan& baseline, const std::shared_ptr<Backend>& backend);

  // Of the memory that the yardstick holds.
  [[nodiscard]] int64_t bytes() const { return bytes_; }

  // Forgets the last model. `usual` is the yardstick's step at the speed that the clock should
  // keep to, or 0 for the speed of this run. A run that is `brief` times it more often.
  void restart(double usual, bool brief = false);
  // Give it each step's time by the wall, straight after the step. Gives `step_seconds`.
  double add_step(double seconds);

  [[nodiscard]] double step_seconds() const { return step_seconds_; }
  [[nodiscard]] double yardstick() const;

 private:
  Workspace workspace_;
  Recipe recipe_;
  std::unique_ptr<Batches> batches_;
  StepPlans plans_;
  int64_t bytes_;
  Stepper stepper_;
  Stepper::Fill fill_;
  double usual_ = 0;
  double share_ = 0;   // of the time, that the yardstick takes
  double credit_ = 0;  // seconds that the yardstick may use
  double step_seconds_ = 0;
  std::vector<double> ratios_;
  std::vector<double> yardsticks_;
};

}  // namespace headway
