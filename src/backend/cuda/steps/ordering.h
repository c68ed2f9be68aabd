// Where a schedule's temporaries lie, and which steps must therefore wait for which.
#pragma once

#include "backend/cuda/steps/schedule.h"

namespace headway::cuda {

// Memory is used again only when `resting_bytes` more have been freed, as a step that takes over
// another's memory cannot run beside it.
void place_temporaries(Schedule& schedule, int64_t resting_bytes);

// For each step, the fewest earlier ones that it must wait for. Then, last, those that the end of
// the schedule must.
std::vector<std::vector<int>> find_waits(const Schedule& schedule);

}  // namespace headway::cuda
