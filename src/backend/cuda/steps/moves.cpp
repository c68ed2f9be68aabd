// The steps that many instructions share: clearing, copying, summing and sorting.
#include <algorithm>
#include <bit>

#include "backend/cuda/steps/scheduler.h"
#include "base/fail.h"
#include "base/numbers.h"

namespace headway::cuda {
namespace {

int64_t power_of_two_above(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

}  // namespace

void clear(Scheduler& s, View to, int64_t elements) {
  s.add({to}, {to}, [&gpu = s.device.gpu, bytes = elements * bytes_of(to.format)](auto pointers) {
    gpu.clear(pointers[0], bytes);
  });
}

void copy(Scheduler& s, View to, View from, int64_t elements) {
  if (to.format != from.format)
    return copy_matrix(s, {to, 1, elements}, elements, {from, 1, elements});
  s.add({to, from}, {to},
        [&gpu = s.device.gpu, bytes = elements * bytes_of(to.format)](auto pointers) {
          gpu.copy(pointers[0], pointers[1], bytes);
        });
}

void copy_matrix(Scheduler& s, const MatrixView& to, int64_t stride, const MatrixView& from) {
  const int64_t distances = to.columns | stride | from.columns |
                            to.view.offset / bytes_of(to.view.format) |
                            from.view.offset / bytes_of(from.view.format);
  const int64_t pack = distances % 4 == 0 ? 4 : 1;
  s.launch(
      written_kernel("copy", "copy",
                     fmt::format("using To = {};\nusing From = {};\nconstexpr int kPack = {};",
                                 type_name(to.view.format), type_name(from.view.format), pack)),
      to.rows * to.columns / pack,
      {to.view, to.rows, to.columns, stride, from.view, from.rows, from.columns});
}

void sum_into(Scheduler& s, View to, const Shape& to_shape, View from, const Shape& from_shape,
              bool accumulate) {
  // From the right, runs of axes are kept and summed in turn: width, inner, kept, outer.
  std::array<int64_t, 4> runs = {from_shape.width(), 1, 1, 1};
  for (int axis = kHead, run = 0; axis >= 0; --axis) {
    if (from_shape[axis] == 1) continue;
    if ((to_shape[axis] == 1) != (run % 2 == 1)) ++run;
    runs[run] *= from_shape[axis];
  }
  const auto [width, inner, kept, outer] = runs;
  // Narrow blocks when the sums are few, so that there are enough of them for the whole GPU.
  const int64_t terms = power_of_two_above(ceil_div(outer * inner, 4));
  const int64_t across = std::min<int64_t>(power_of_two_above(kept * width),
                                           kept * width < 32 * int64_t{s.device.gpu.multiprocessors}
                                               ? 8
                                               : std::max<int64_t>(32, 256 / terms));
  s.launch(written_kernel("sum", "sum", fmt::format("using From = {};", type_name(from.format))),
           ceil_div(kept * width, across), std::min<int64_t>(across * terms, 1024),
           {to, from, outer, kept, inner, width, across, int64_t{accumulate ? 1 : 0}});
}

View sort_indices(Scheduler& s, View indices, int64_t count) {
  const int64_t length = power_of_two_above(std::max<int64_t>(count, 2));
  const int64_t tile = std::min<int64_t>(length, 2048);
  const View keys = s.scratch(length, Format::key);
  const Kernel within_tiles = written_kernel("sort", "sort_tile");
  s.launch(within_tiles, length / tile, tile / 2, {keys, indices, count, tile});
  for (int64_t run = 2 * tile; run <= length; run *= 2) {
    for (int64_t distance = run / 2; distance >= tile; distance /= 2)
      s.launch(written_kernel("sort", "sort_across"), length / 2, {keys, run, distance});
    s.launch(within_tiles, length / tile, tile / 2, {keys, View{}, count, run});
  }
  return keys;
}

View sorted_input(Scheduler& s, const Instruction& instruction, size_t i) {
  std::vector<View>& keys = s.notes(i, "sorted");
  if (keys.empty()) keys = {sort_indices(s, s.exact_input(i), instruction.inputs[i].shape.size())};
  return keys.front();
}

}  // namespace headway::cuda
