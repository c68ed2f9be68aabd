// Gather, scatter and their relatives, and joining and scanning along time.
#include <algorithm>
#include <bit>

#include "backend/cuda/steps/scheduler.h"
#include "base/fail.h"
#include "base/numbers.h"
#include "graph/primitive.h"

namespace headway::cuda {
namespace {

int64_t axes_of(const Shape& shape) {
  return (shape[kBatch] > 1 ? 1 : 0) | (shape[kTime] > 1 ? 2 : 0) | (shape[kHead] > 1 ? 4 : 0);
}

void scatter_rows(Scheduler& s, const MatrixView& table, View rows, View keys, int64_t count) {
  const auto across = std::min<int64_t>(
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(table.columns, 4)))), 32);
  clear(s, table.view, table.rows * table.columns);
  s.launch(written_kernel("sort", "scatter"), count * ceil_div(table.columns, 4 * across),
           count > 1024 ? std::min<int64_t>(32 * across, 256) : 32,
           {table.view, rows, keys, count, table.rows, table.columns, across});
}

void put_rows(Scheduler& s, const Instruction& instruction) {
  const Shape& table = instruction.inputs[0].shape;
  const int64_t size = instruction.inputs[1].shape.size();
  View to = s.exact_input(0);
  if (instruction.outputs[0].buffer == instruction.inputs[0].buffer) {
    s.give_output(0, to);
  } else {
    const View from = std::exchange(to, s.exact_output(0));
    copy(s, to, from, table.size());
  }
  s.launch(written_kernel("indexing", "put"), size,
           {to, s.exact_input(1), s.exact_input(2), size, table.rows(), table.width()});
}

// Each row is added up apart, and then the rows that share a target. If that would take too much
// room, every element is scattered by itself.
void untake_rows(Scheduler& s, const Shape& taken, const Shape& indices, const Shape& target) {
  const View from = s.exact_input(0);
  const View to = s.exact_output(0);
  const Shape apart = taken.with(kChannel, target);
  if (apart.size() > 8 * std::max(taken.size(), target.size())) {
    const View places = s.scratch(taken.size(), Format::int32);
    s.launch(written_kernel("indexing", "places"), taken.size(),
             {places, s.exact_input(1), taken.size(), taken[kTime], taken[kHead], taken.width(),
              axes_of(indices), axes_of(target), target.width()});
    return scatter_rows(s, {to, target.size(), 1}, from, sort_indices(s, places, taken.size()),
                        taken.size());
  }
  const View rows = apart.dims == target.dims ? to : s.scratch(apart.size());
  clear(s, rows, apart.size());
  s.launch(written_kernel("indexing", "untake"), 32 * taken.rows(),
           {rows, from, s.exact_input(1), taken.rows(), taken[kTime], taken[kHead], taken.width(),
            axes_of(indices), target.width()});
  if (rows != to) sum_into(s, to, target, rows, apart);
}

void join_sequences(Scheduler& s, const Instruction& instruction) {
  const int64_t sequences = instruction.outputs[0].shape[kBatch];
  View to = s.exact_output(0);
  for (const size_t i : {0, 1}) {
    const int64_t length = instruction.inputs[i].shape.size() / sequences;
    copy_matrix(s, {to, sequences, length}, instruction.outputs[0].shape.size() / sequences,
                {s.input_as_it_is(i), sequences, length});
    to = to.at(length);
  }
}

}  // namespace

void schedule_indexing(Scheduler& s, const Instruction& instruction) {
  const Shape& x = instruction.inputs[0].shape;
  const Shape& second = instruction.inputs.at(1).shape;
  const Shape& y = instruction.outputs[0].shape;
  switch (instruction.op) {
    case Op::gather:
      return s.launch(
          written_kernel("indexing", "gather"), y.size(),
          {s.exact_output(0), s.exact_input(0), s.exact_input(1), y.size(), x.rows(), x.width()});
    case Op::scatter: {
      const View keys = sorted_input(s, instruction, 1);
      return scatter_rows(s, {s.exact_output(0), y.rows(), y.width()}, s.exact_input(0), keys,
                          x.rows());
    }
    case Op::put: return put_rows(s, instruction);
    case Op::take:
      return s.launch(written_kernel("indexing", "take"), y.size(),
                      {s.exact_output(0), s.exact_input(0), s.exact_input(1), y.size(), y[kTime],
                       y[kHead], y.width(), axes_of(second), axes_of(x), x.width()});
    case Op::untake: return untake_rows(s, x, second, y);
    case Op::join: return join_sequences(s, instruction);
    case Op::scan:
      return s.launch(written_kernel("indexing", "scan"), y.size() / y[kTime],
                      {s.exact_output(0), s.exact_input(0), s.exact_input(1), y[kBatch], y[kTime],
                       y[kHead] * y.width(), int64_t{instruction.attributes.transposed ? 1 : 0}});
    default: fail("the CUDA back end has no kernel for {}", primitive(instruction.op).name);
  }
}

}  // namespace headway::cuda
