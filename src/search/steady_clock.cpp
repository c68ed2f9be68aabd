#include "search/steady_clock.h"

#include "model/weights.h"
#include "support/machine.h"

namespace headway::search {
namespace {

constexpr double kYardstickShare = 0.025;
constexpr size_t kFewestSamples = 4;

StepPlans plan_yardstick(const Workspace& workspace, Precision precision) {
  return plan_step(with_settings(load_architecture("gpt2"), {"width=32", "heads=1", "depth=1"}),
                   {.sizes = {128, 32, 1}, .precision = precision}, workspace);
}

}  // namespace

SteadyClock::SteadyClock(const std::shared_ptr<Backend>& backend, Precision precision)
    : workspace_(backend),
      plans_(plan_yardstick(workspace_, precision)),
      stepper_(plans_, workspace_) {
  initialise(workspace_, plans_.parameters, 0);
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
  // The first of the two fills the caches, which a large model would have emptied more.
  Stopwatch watch;
  double yardstick = 0;
  for (int turn = 0; turn < 2; ++turn) {
    stepper_.run(0, 0, [](int64_t /*first*/, Batch& /*batch*/) {});
    credit_ -= yardstick = watch.lap();
  }
  yardsticks_.push_back(yardstick);
  ratios_.push_back(seconds / yardstick);
  if (ratios_.size() < 256 || ratios_.size() % 64 == 0)
    step_seconds_ = median_of(ratios_) * (usual_ > 0 ? usual_ : median_of(yardsticks_));
}

double SteadyClock::yardstick() const { return yardsticks_.empty() ? 0 : median_of(yardsticks_); }

}  // namespace headway::search
