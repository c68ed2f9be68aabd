// The one training loop: steps, their learning rate and the budget. Runs, races and searches all
// use it, and differ in what they do between steps.
//
// Every rank runs it. All go by rank 0's clock and get the same losses, so they decide alike.
#pragma once

#include "base/machine.h"
#include "headway/error.h"
#include "train/plan.h"
#include "train/run_folder.h"

namespace headway {

// The loss stopped being finite. The parameters are as they were before that step.
class Diverged : public Error {
 public:
  using Error::Error;
};

// In place of the wall's clock: is given the time of each step, and says what every step counts.
using Pace = std::function<double(double)>;

struct TrainerOptions {
  const Cluster* ranks = &Cluster::alone();
  Split split = Split::valid;
  Pace pace{};
  // The kinds of update that a step may make. Each adds groups to those of the recipe.
  std::vector<std::vector<std::string>> updates = {{}};
};

struct NextStep {
  size_t update = 0;
  std::optional<double> learning_rate{};  // in place of the schedule's
};

struct StepRecord {
  StepResult result;
  double learning_rate = 0;
  double seconds = 0;  // by the wall
};

struct Progress {
  int64_t step = 0;
  double done = 0;  // the share of the budget
  double loss = 0;  // smoothed
  double tokens_per_second = 0;
  double seconds_left = 0;
  double seconds = 0;  // of training so far
};

struct StepHooks {
  // Nothing ends the loop.
  std::function<std::optional<NextStep>()> before = [] { return NextStep(); };
  std::function<void(const StepRecord&)> after = [](const StepRecord& /*step*/) {};
};

class Trainer {
 public:
  // Compiles the model, and refuses one that will not fit. Allocates nothing, and keeps references.
  Trainer(const RunPlan& plan, Workspace& workspace, TrainerOptions options = {});

  // Without those that an adapter freezes.
  [[nodiscard]] const std::vector<Input>& parameters() const { return parameters_; }
  // What a checkpoint has to hold beside them.
  [[nodiscard]] std::vector<Input> optimizer_state() const { return first_[0].state(); }
  [[nodiscard]] int64_t bytes() const { return bytes_; }
  // Whether memory is so short that even a usual step computes its activations twice.
  [[nodiscard]] bool recomputes() const { return recomputes_; }
  [[nodiscard]] const Batches& batches() const { return *batches_; }
  [[nodiscard]] Scorer& scorer() const { return *scorer_; }
  // The fewest steps between validations, lest they cost too much.
  [[nodiscard]] double validation_gap() const;

  // Until that share of the budget is spent. False if a hook ended it sooner.
  bool train_until(double share, const StepHooks& hooks = {});
  void show_example(bool before, Logger& logger);
  // On the data that is held out. The time of the last fit, which sets the model, is training's.
  void fit(const ScoreOptions& options, bool is_last);
  std::optional<Score> score(ScoreOptions options);

  [[nodiscard]] bool has_spent(double share) const;
  [[nodiscard]] bool has_read_its_epochs() const;
  [[nodiscard]] double progress() const;
  [[nodiscard]] double seconds_left() const;
  [[nodiscard]] Progress progress_so_far() const;
  // Until it has taken a step, an estimate from the device's speed.
  [[nodiscard]] double step_seconds() const {
    return step_seconds_ > 0 ? step_seconds_ : estimated_step_seconds_;
  }
  // Nothing until it has taken a step.
  [[nodiscard]] std::optional<Gauges> gauges() const;
  // Books the time since the last such call to one part of the clock.
  void charge(double& part);

  RunState state;

 private:
  // Of one kind of update.
  struct Steppers {
    std::map<PairShape, Stepper> by_shape;
    int64_t steps = 0;
  };

  std::vector<const Plan*> plan_largest_steps();
  [[nodiscard]] StepPlans plan_for(const Sizes& sizes, size_t update) const;
  Stepper& stepper_for(size_t update);
  StepRecord take_step(const NextStep& next);
  // The part of a budget of time that is left for steps.
  [[nodiscard]] double stepping_seconds() const;
  [[nodiscard]] double stepped_seconds() const { return state.times.train - state.count_seconds; }
  [[nodiscard]] int64_t steps_for_epochs() const;
  // The steps that the run may take, for its budget or its epochs; 0 if only time limits it.
  [[nodiscard]] int64_t most_steps() const;

  Stopwatch clock_;
  const RunPlan& plan_;
  const Recipe& recipe_;
  Workspace& workspace_;
  TrainerOptions options_;
  std::unique_ptr<Batches> batches_;
  std::vector<StepPlans> first_;  // for the largest batch, by update
  std::vector<Input> parameters_;
  std::unique_ptr<Scorer> scorer_;
  FrozenCache frozen_cache_{0};
  std::vector<Steppers> steppers_;
  const Stepper* latest_ = nullptr;
  int64_t most_arena_ = std::numeric_limits<int64_t>::max();  // that there is memory for
  bool recomputes_ = false;
  int64_t bytes_ = 0;
  double step_seconds_ = 0;  // smoothed
  double estimated_step_seconds_ = 0;
  int64_t paced_steps_ = 0;
  double unpaced_seconds_ = 0;  // of training before those
};

}  // namespace headway
