#include "backend/cpu/tasks.h"
#include "backend/cpu/vector_program.h"

namespace headway::cpu {
namespace {

void add_partial_sums(const PartialSum& sum, int parts, const Frame& frame) {
  float* const total = frame.outputs[sum.output];
  std::copy_n(frame.scratch(0) + sum.offset, sum.size, total);
  for (int part = 1; part < parts; ++part) {
    std::transform(total, total + sum.size, frame.scratch(part) + sum.offset, total, std::plus());
  }
}

}  // namespace

Task prepare_region(const Instruction& instruction, const Team& team) {
  VectorProgram program = compile_region(instruction);
  const int64_t scratch = program.scratch_floats;
  const double cycles = static_cast<double>(program.domain.size()) *
                        static_cast<double>(program.steps.size() + 2) / 8;
  const int parts = useful_threads(team.threads, program.tiles(), cycles);
  const bool self_contained = program.sums.empty();
  auto run = [program = std::move(program), team, parts](const Frame& frame) {
    in_parallel(team.threads, parts, [&](int part) {
      float* const own = frame.scratch(part);
      for (const PartialSum& sum : program.sums) std::fill_n(own + sum.offset, sum.size, 0.0F);
      team.kernels.run_tiles(
          program, {frame.inputs, frame.outputs, own, share_of(program.tiles(), part, parts)});
    });
    for (const PartialSum& sum : program.sums) add_partial_sums(sum, parts, frame);
  };
  return {.run = std::move(run), .thread_scratch = scratch, .self_contained = self_contained};
}

}  // namespace headway::cpu
