// The training loop: steps, the clock, validation, checkpoints and the reasons to stop.
//
// Every rank runs it. All go by rank 0's clock and get the same losses, so they decide alike.
#pragma once

#include <cmath>

#include "base/machine.h"
#include "cluster/agreement.h"
#include "train/course.h"

namespace headway {

class TrainingLoop {
 public:
  // Compiles the model. Keeps references.
  TrainingLoop(const RunSetup& setup, RunState state, Workspace& workspace, RunFolder& folder,
               TrainObserver& observer, const Cluster& ranks);

  [[nodiscard]] const Syllabus& syllabus() const { return course_->syllabus(); }
  [[nodiscard]] const std::vector<Input>& parameters() const { return syllabus().parameters; }

  // Call one of these first: to save the weights now in the workspace as step 0, or to load the
  // checkpoint.
  void start();
  void restore();

  RunState run();

 private:
  double lap() { return first_of(ranks_, clock_.lap()); }
  // Books the time since the last lap to one part of the clock.
  void charge(double& part) { part += lap(); }
  [[nodiscard]] int64_t steps_for_epochs() const;
  // The steps that the run may take, for its budget or its epochs; 0 if only time limits it.
  [[nodiscard]] int64_t most_steps() const;
  [[nodiscard]] double progress() const;
  [[nodiscard]] bool budget_spent() const;
  [[nodiscard]] bool validation_due() const;
  [[nodiscard]] std::vector<Input> checkpoint_tensors() const;

  void take_step();
  void log_step(const StepResult& result, double rate);
  Score score_sample();
  void validate();
  void log_validation(const Score& score);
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
  const Cluster& ranks_;
  std::unique_ptr<Course> course_;
  double checkpoint_time_ = 0;  // the run's total time at the latest
  double step_seconds_ = 0;     // smoothed
  double latest_loss_ = 0;
  double lowest_saved_loss_ = HUGE_VAL;  // in training, of the weights saved before any validation
};

}  // namespace headway
