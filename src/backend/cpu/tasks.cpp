#include "backend/cpu/tasks.h"

namespace headway::cpu {

Pass summing(const Team& team, const std::vector<SharedSum>& sums, int parts) {
  if (sums.empty() || parts == 1) return {};
  constexpr int64_t kLineFloats = 16;
  int64_t floats = 0;
  for (const SharedSum& sum : sums) floats += sum.size;
  const auto run = [=](const Frame& frame, int piece, int pieces) {
    for (const SharedSum& sum : sums) {
      const Range own = share_of(sum.size, piece, pieces, kLineFloats);
      float* const total = sum.of_part(frame, 0);
      for (int part = 1; part < parts; ++part) {
        const float* const from = sum.of_part(frame, part);
#pragma omp simd
        for (int64_t i = own.begin; i < own.end; ++i) total[i] += from[i];
      }
    }
  };
  const double cycles = static_cast<double>((parts - 1) * floats) / 4;
  const int pieces = useful_threads(team.threads, floats / kLineFloats, cycles);
  return {pieces, cycles, [=](const Frame& frame, int piece) { run(frame, piece, pieces); }};
}

void run_pass(const Team& team, const Pass& pass, const Frame& frame) {
  if (pass.parts == 0) return;
  share_parts(team.threads, pass.parts,
              [&](int part, int thread) { pass.run(frame.of_thread(thread), part); });
}

void run_task(const Team& team, const Task& task, const Frame& frame) {
  if (task.lead) return task.lead(frame);
  run_pass(team, task.pass, frame);
  run_pass(team, task.sum, frame);
}

}  // namespace headway::cpu
