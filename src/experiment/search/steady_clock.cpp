#include "experiment/search/steady_clock.h"

#include "base/machine.h"
#include "model/weights.h"
#include "tasks/examples.h"

namespace headway::search {
namespace {

constexpr double kYardstickShare = 0.03;
constexpr size_t kFewestSamples = 3;

StepPlans plan_yardstick(const RunSetup& seed, const Workspace& workspace) {
  const Recipe& recipe = seed.recipe;
  const int64_t rows = std::max<int64_t>(recipe.batch / recipe.micro_batches / 4, 1);
  StepPlans plans =
      plan_step(seed.model.architecture,
                {seed.model.sizes(rows), 1, recipe.optimizer, 0, recipe.precision}, workspace);
  workspace.check_memory(plans.all());
  return plans;
}

}  // namespace

SteadyClock::SteadyClock(const RunSetup& seed, const std::shared_ptr<Backend>& backend)
    : workspace_(backend),
      plans_(plan_yardstick(seed, workspace_)),
      bytes_(workspace_.bytes_needed(plans_.all())),
      stepper_(plans_, workspace_),
      fill_([&seed, rows = plans_.settings.sizes.batch](int64_t first, Batch& batch) {
        fill_examples(seed.model, seed.corpus.train, {seed.model.context, rows}, first, batch);
      }) {
  initialise(workspace_, plans_.parameters, 0);
  stepper_.run(0, 0, fill_);
}

void SteadyClock::restart(double usual) {
  usual_ = usual;
  credit_ = step_seconds_ = 0;
  ratios_.clear();
  yardsticks_.clear();
}

void SteadyClock::add_step(double seconds) {
  // The first step also touches new memory, so it serves only until there is a second.
  if (step_seconds_ == 0) {
    step_seconds_ = seconds;
    return;
  }
  credit_ += kYardstickShare * seconds;
  if (credit_ < 0 && ratios_.size() >= kFewestSamples) return;
  const Stopwatch watch;
  stepper_.run(0, 0, fill_);
  const double yardstick = watch.seconds();
  credit_ -= yardstick;
  yardsticks_.push_back(yardstick);
  ratios_.push_back(seconds / yardstick);
  if (ratios_.size() < 256 || ratios_.size() % 64 == 0)
    step_seconds_ = median_of(ratios_) * (usual_ > 0 ? usual_ : median_of(yardsticks_));
}

double SteadyClock::yardstick() const { return yardsticks_.empty() ? 0 : median_of(yardsticks_); }

}  // namespace headway::search
