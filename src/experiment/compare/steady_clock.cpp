#include "experiment/compare/steady_clock.h"

#include "base/machine.h"
#include "model/weights.h"

namespace headway {
namespace {

constexpr double kYardstickShare = 0.03;
constexpr double kBriefYardstickShare = 0.15;
constexpr size_t kFewestSamples = 3;

Recipe on_a_part(const Recipe& recipe) {
  return overlay(recipe,
                 {.batch = yardstick_rows(recipe), .accumulate = 1, .passage = 1, .seed = 0});
}

StepPlans plan_yardstick(const Model& model, const StepSettings& settings,
                         const Workspace& workspace) {
  StepPlans plans = plan_step(model.architecture, settings, workspace);
  workspace.check_memory(plans.all());
  return plans;
}

}  // namespace

int64_t yardstick_rows(const Recipe& recipe) {
  return std::max<int64_t>(recipe.batch / recipe.accumulate / 4, 1);
}

SteadyClock::SteadyClock(const RunPlan& baseline, const std::shared_ptr<Backend>& backend)
    : workspace_(backend),
      recipe_(on_a_part(baseline.recipe)),
      batches_(baseline.dataset->batches(baseline.model, recipe_, 1)),
      plans_(plan_yardstick(baseline.model, {batches_->usual, recipe_}, workspace_)),
      bytes_(workspace_.bytes_needed(plans_.all())),
      stepper_(plans_, workspace_),
      fill_([this](int64_t first, Batch& batch) { batches_->fill(0, first, batch); }) {
  initialise(workspace_, plans_.parameters, 0);
  stepper_.run(0, 0, fill_);
}

void SteadyClock::restart(double usual, bool brief) {
  share_ = brief ? kBriefYardstickShare : kYardstickShare;
  usual_ = usual;
  credit_ = step_seconds_ = 0;
  ratios_.clear();
  yardsticks_.clear();
}

double SteadyClock::add_step(double seconds) {
  // The first step also touches new memory, so it serves only until there is a second.
  if (step_seconds_ == 0) return step_seconds_ = seconds;
  credit_ += share_ * seconds;
  if (credit_ < 0 && ratios_.size() >= kFewestSamples) return step_seconds_;
  const Stopwatch watch;
  stepper_.run(0, 0, fill_);
  const double yardstick = watch.seconds();
  credit_ -= yardstick;
  yardsticks_.push_back(yardstick);
  ratios_.push_back(seconds / yardstick);
  if (ratios_.size() < 256 || ratios_.size() % 64 == 0)
    step_seconds_ = median_of(ratios_) * (usual_ > 0 ? usual_ : median_of(yardsticks_));
  return step_seconds_;
}

double SteadyClock::yardstick() const { return yardsticks_.empty() ? 0 : median_of(yardsticks_); }

}  // namespace headway
