// Where the time of a training step goes.
#pragma once

#include <string>
#include <vector>

#include "train/step.h"

namespace headway {

// The instructions of a step that have one kind and shape.
struct KernelTime {
  std::string name;
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;  // of matrix products. Attention's are those of its unmasked half
  double bytes = 0;  // read and written
  // The share of the machine's peak that it reaches: of arithmetic if it has products, and
  // otherwise of reading memory the size of the step's.
  double of_peak = 0;
};

struct Profile {
  double peak_flops = 0;
  double peak_bytes = 0;            // in a second
  std::vector<KernelTime> kernels;  // the costliest first
  // Of a whole step: how often the threads meet, how much of the time one works alone, and how much
  // of it the mean thread waits at meetings.
  int64_t meetings = 0;
  double serial_share = 0;
  double waiting_share = 0;
};

// Each instruction's time is its median over `steps`, run alone. The stepper must have run before.
Profile profile_step(const StepPlans& plans, Stepper& stepper, int64_t steps,
                     const std::function<void()>& take_step, const Backend& backend);

}  // namespace headway
