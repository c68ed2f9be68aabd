// A fused region: its own kernel, and then one for each sum over rows.
#include <algorithm>

#include "backend/cuda/steps/region_source.h"
#include "backend/cuda/steps/scheduler.h"
#include "base/numbers.h"

namespace headway::cuda {
namespace {

constexpr int64_t kMostRegionThreads = int64_t{1} << 30;  // the kernel counts them in 32 bits

// Rows this far apart go into the same sum. Unless only leading axes are summed, no two do.
int64_t period_of(const Shape& sum, const Shape& domain) {
  int axis = 0;
  while (axis < kChannel && sum[axis] == 1) ++axis;
  const bool rest_kept =
      std::equal(sum.dims.begin() + axis, sum.dims.end() - 1, domain.dims.begin() + axis);
  return rest_kept ? sum.rows() : domain.rows();
}

// A slot keeps its sums in registers, so with sums there are only as many as fill the GPU.
int64_t count_slots(const Gpu& gpu, const Instruction& instruction, const RegionGrid& grid) {
  const Shape& domain = instruction.region.domain;
  int64_t period = 1;
  int64_t threads = kMostRegionThreads;
  for (const RegionOp& op : instruction.region.ops) {
    if (op.op != Op::sum_rows) continue;
    period = std::max(period, period_of(instruction.outputs[op.output].shape, domain));
    threads = int64_t{gpu.multiprocessors} * (grid.passes > 1 ? 768 : 2048);
  }
  return std::min(domain.rows(), round_up(ceil_div(threads, grid.lanes), period));
}

}  // namespace

void schedule_region(Scheduler& s, const Instruction& instruction) {
  const Region& region = instruction.region;
  RegionViews views{{}, std::vector<std::vector<View>>(instruction.outputs.size())};
  for (size_t i = 0; i < instruction.inputs.size(); ++i)
    views.inputs.push_back(s.input_as_it_is(i));
  std::vector<int> sums;
  for (const RegionOp& op : region.ops) {
    if (op.op == Op::sum_rows) {
      sums.push_back(op.output);
    } else if (op.output >= 0) {
      views.outputs[op.output] = s.region_outputs(op.output);
    }
  }
  const RegionGrid grid = region_grid(instruction, views);
  const int64_t rows = region.domain.rows();
  const int64_t slots = count_slots(s.device.gpu, instruction, grid);
  for (const int i : sums)
    views.outputs[i] = {s.scratch(slots * instruction.outputs[i].shape.width())};

  const RegionKernel written = write_region(instruction, views, grid);
  std::vector<Argument> arguments(written.parameters.begin(), written.parameters.end());
  arguments.insert(arguments.end(), {rows, slots});
  const int64_t threads = std::min(grid.block_threads, round_up(slots * grid.lanes, 32));
  s.launch(written.kernel, ceil_div(slots * grid.lanes, threads), threads, arguments);

  for (const int i : sums) {
    const Shape& sum = instruction.outputs[i].shape;
    if (slots == rows) {
      sum_into(s, s.exact_output(i), sum, views.outputs[i][0], region.domain.with(kChannel, sum));
    } else {
      sum_into(s, s.exact_output(i), {{1, 1, 1, sum.size()}}, views.outputs[i][0],
               {{1, 1, slots / sum.rows(), sum.size()}});
    }
  }
}

}  // namespace headway::cuda
