// Lets the tasks of a plan share meetings of the threads. Each goes into the earliest stage after
// those of the tasks whose memory it touches, and the team meets once after each stage.
#pragma once

#include <vector>

#include "backend/cpu/tasks.h"

namespace headway::cpu {

struct StagePart {
  int task = 0;
  int part = 0;
  bool sums = false;  // it is of the task's `sum`, not of its `pass`
};

struct Stage {
  std::vector<int> tasks{};  // only one, if it leads the team
  std::vector<StagePart> parts{};
  // Of each thread's parts, and then their end. Empty if they are not worth waking the team for.
  std::vector<int64_t> starts{};
};

struct Stages {
  std::vector<Stage> list;
  std::vector<int64_t> shared_offsets;  // of each task's shared scratch
  int64_t shared_scratch = 0;
};

// `tasks` are those of the plan's instructions. On one thread they keep their order.
Stages plan_stages(const Plan& plan, std::span<const Task> tasks, int threads);

}  // namespace headway::cpu
