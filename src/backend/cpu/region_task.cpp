#include "backend/cpu/tasks.h"
#include "backend/cpu/vector_program.h"

namespace headway::cpu {

Task prepare_region(const Instruction& instruction, const Team& team) {
  VectorProgram program = compile_region(instruction);
  const double cycles = static_cast<double>(program.domain.size()) *
                        static_cast<double>(program.steps.size() + 2) / 8;
  const int parts = program.sums.empty() ? useful_parts(team.threads, program.tiles(), cycles)
                                         : useful_threads(team.threads, program.tiles(), cycles);
  Task task{.thread_scratch = program.scratch_floats, .self_contained = program.sums.empty()};
  for (const PartialSum& sum : program.sums) {
    task.sums.push_back({sum.output, sum.size, task.shared_scratch});
    task.shared_scratch += (parts - 1) * sum.size;
  }
  task.sum = summing(team, task.sums, parts);
  auto run = [program = std::move(program), sums = task.sums, run_tiles = team.kernels.run_tiles,
              parts](const Frame& frame, int part) {
    for (const PartialSum& sum : program.sums) std::fill_n(frame.own + sum.offset, sum.size, 0.0F);
    run_tiles(program,
              {frame.inputs, frame.outputs, frame.own, share_of(program.tiles(), part, parts)});
    for (size_t i = 0; i < sums.size(); ++i)
      std::copy_n(frame.own + program.sums[i].offset, sums[i].size, sums[i].of_part(frame, part));
  };
  task.pass = {parts, cycles, std::move(run)};
  return task;
}

}  // namespace headway::cpu
