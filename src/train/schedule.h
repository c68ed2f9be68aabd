// The learning rate over a run.
#pragma once

#include "base/settings.h"

namespace headway {

// Primer's schedule has no ramp: the rate is flat for this long, then falls as the inverse root.
inline int64_t flat_steps(const Recipe& recipe) {
  return recipe.warmup < 0 ? 10'000 : recipe.warmup;
}

// The rate for step number `step`, which runs from `start` to `end` as shares of the budget. The
// budget may be steps or time.
double learning_rate_at(const Recipe& recipe, int64_t step, double start, double end);

}  // namespace headway
