// The long middle of a search: measuring the seed, then judging one candidate after another.
#pragma once

#include "experiment/search/runner.h"
#include "experiment/search/spaces/designs.h"

namespace headway::search {

// In runs of the budget's length.
constexpr double kBaselineRuns = 8;

// Finds the noise between seeds and what doubling the time is worth, and makes the seed the first
// candidate.
void measure_baseline(Runner& runner, Designs& designs);

// For as long as `more` says so, and until the latest challenges are settled.
void explore(Runner& runner, Designs& designs, const std::function<bool()>& more);

}  // namespace headway::search
