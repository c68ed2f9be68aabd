#include "train/benchmark.h"

#include <algorithm>

#include "base/machine.h"
#include "base/numbers.h"
#include "model/weights.h"

namespace headway {

Stepper::Fill random_batches(const Sizes& sizes) {
  return [sizes](int64_t first, Batch& batch) {
    std::ranges::fill(batch.past, past_input(std::numeric_limits<int64_t>::max()));
    for (size_t i = 0; i < batch.tokens.size(); ++i) {
      batch.tokens[i] = static_cast<TokenId>(fold_in(first, i) % sizes.vocab);
      batch.targets[i] = static_cast<TokenId>(fold_in(first, i + 1) % sizes.vocab);
    }
    for (size_t i = 0; i < batch.source.size(); ++i)
      batch.source[i] = static_cast<TokenId>(fold_in(~first, i) % sizes.vocab);
    std::ranges::fill(batch.source_lengths, sizes.source_steps());
  };
}

Benchmark benchmark_step(const Architecture& architecture, const StepSettings& settings,
                         int64_t steps, const std::shared_ptr<Backend>& backend, bool profile) {
  constexpr int64_t kWarmupSteps = 2;
  Benchmark result;
  Stopwatch clock;
  Workspace workspace(backend);
  const StepPlans plans = plan_step(architecture, settings, workspace);
  workspace.check_memory(plans.all());
  result.planned_bytes = workspace.bytes_needed(plans.all());
  Stepper stepper(plans, workspace);
  result.compile_seconds = clock.seconds();
  initialise(workspace, plans.parameters, settings.recipe.seed);

  const Sizes& sizes = settings.sizes;
  const Stepper::Fill fill = random_batches(sizes);
  std::vector<double> times;
  for (int64_t step = 0; step < kWarmupSteps + steps; ++step) {
    clock.lap();
    stepper.run(step, 1e-3, fill, true);
    if (step >= kWarmupSteps) times.push_back(clock.lap());
  }
  result.parameters = count_elements(plans.parameters);
  result.step_seconds = median_of(times);
  result.tokens_per_second = static_cast<double>(sizes.batch * sizes.context) / result.step_seconds;
  result.gflops = plans.flops() / result.step_seconds / 1e9;
  result.traffic = traffic_of(plans.update);
  result.peak_bytes = peak_memory();
  int64_t next = kWarmupSteps + steps;
  const auto take_step = [&] { stepper.run(next++, 1e-3, fill, true); };
  if (profile) result.profile = profile_step(plans, stepper, steps, take_step, *backend);
  return result;
}

}  // namespace headway
