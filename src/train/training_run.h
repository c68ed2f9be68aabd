// What a run does between the trainer's steps: metrics, validation, checkpoints and stopping.
#pragma once

#include "train/train.h"
#include "train/trainer.h"
#include "train/validation_budget.h"

namespace headway {

class TrainingRun {
 public:
  // Keeps references.
  TrainingRun(const RunPlan& plan, Trainer& trainer, Workspace& workspace, RunFolder& folder,
              TrainObserver& observer, const Cluster& ranks)
      : plan_(plan),
        task_(task_of(plan.model, plan.provenance)),
        trainer_(trainer),
        workspace_(workspace),
        folder_(folder),
        observer_(observer),
        ranks_(ranks) {}

  // Call one of these first: to save the weights now in the workspace as step 0, or to load the
  // checkpoint.
  void start();
  void restore();

  // Until it has finished or is interrupted.
  void run();

 private:
  [[nodiscard]] bool validation_due() const;
  [[nodiscard]] std::vector<Input> checkpoint_tensors() const;
  [[nodiscard]] double usual_check_seconds() const;
  [[nodiscard]] int64_t last_fitted_tokens(double trained) const;
  std::optional<NextStep> before_step();
  void after_step(const StepRecord& step);
  Score score_sample();
  void validate();
  void log_metrics(const std::string& figures);
  void save_scored_weights();
  void save_checkpoint();
  void finish();
  [[noreturn]] void keep_last_good_weights(const Diverged& error);

  const RunPlan& plan_;
  const Task& task_;
  Trainer& trainer_;
  Workspace& workspace_;
  RunFolder& folder_;
  TrainObserver& observer_;
  const Cluster& ranks_;
  const Recipe& recipe_ = plan_.recipe;
  RunState& state_ = trainer_.state;
  const std::vector<Input>& parameters_ = trainer_.parameters();
  const double validation_gap_ = trainer_.validation_gap();
  ValidationBudget budget_{recipe_, state_, trainer_.scorer().whole_checks()};
  bool is_new_ = false;         // if so, the folder was given the weights of step 0 by this process
  double checkpoint_time_ = 0;  // the run's total time at the latest
  double latest_loss_ = 0;
  double lowest_saved_loss_ = HUGE_VAL;  // in training, of the weights saved before any validation
};

}  // namespace headway
