// Timing training steps on random tokens.
#pragma once

#include "compile/exchanges.h"
#include "train/profile.h"

namespace headway {

struct Benchmark {
  int64_t parameters = 0;
  double compile_seconds = 0;  // from the architecture's syntax tree to a program that can run
  double step_seconds = 0;     // the median
  double tokens_per_second = 0;
  double gflops = 0;  // of matrix products, counting attention's masked half as PyTorch's users do
  int64_t planned_bytes = 0;
  int64_t peak_bytes = 0;  // of the whole process
  Traffic traffic{};       // between ranks, in a step
  Profile profile{};       // if it was asked for
};

Stepper::Fill random_batches(const Sizes& sizes);

// A few more steps come first, untimed.
Benchmark benchmark_step(const Architecture& architecture, const StepSettings& settings,
                         int64_t steps, const std::shared_ptr<Backend>& backend,
                         bool profile = false);

}  // namespace headway
