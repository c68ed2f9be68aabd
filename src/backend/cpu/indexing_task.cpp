// Gather, scatter and their relatives. They wait on memory, so plain loops serve.
#include "backend/cpu/tasks.h"
#include "base/fail.h"
#include "graph/primitive.h"

namespace headway::cpu {
namespace {

constexpr int64_t kFloatsPerMiss = 64;  // what could be copied while one row is waited for

// Each thread owns a part of the table, so rows are added in order whatever the thread count.
void scatter(const Team& team, const Shape& rows, const Shape& table, const Frame& frame) {
  const int64_t width = table.width();
  split_copying(team, table.rows(), table.size() + rows.size(), [&](Range own) {
    std::fill_n(frame.outputs[0] + own.begin * width, own.size() * width, 0.0F);
    for (int64_t row = 0; row < rows.rows(); ++row) {
      const int32_t index = as_integers(frame.inputs[1])[row];
      if (index < own.begin || index >= own.end) continue;
      const float* const from = frame.inputs[0] + row * width;
      float* const to = frame.outputs[0] + index * width;
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) to[j] += from[j];
    }
  });
}

// A large table's rows are far apart, so each is asked for a few rows before it is needed.
void fetch_ahead(const Table& table, std::span<const int32_t> indices, int64_t row) {
  constexpr int64_t kRowsAhead = 6;
  constexpr int64_t kMostFloats = 256;  // the hardware follows a longer row by itself
  if (row + kRowsAhead >= std::ssize(indices) || !within(indices[row + kRowsAhead], table.rows))
    return;
  const float* const start = table.data + indices[row + kRowsAhead] * table.width;
  for (int64_t j = 0; j < std::min(table.width, kMostFloats); j += 16)
    __builtin_prefetch(start + j);
}

void put(const Team& team, const Shape& table, const Shape& rows, const Frame& frame) {
  const int64_t width = table.width();
  float* const to = frame.outputs[0];
  if (to != frame.inputs[0]) std::copy_n(frame.inputs[0], table.size(), to);
  const std::span<const int32_t> indices(as_integers(frame.inputs[2]), rows.rows());
  split_copying(team, rows.rows(), rows.size() + kFloatsPerMiss * rows.rows(), [&](Range own) {
    for (int64_t row = own.begin; row < own.end; ++row) {
      fetch_ahead({to, table.rows(), width}, indices, row);
      if (within(indices[row], table.rows()))
        std::copy_n(frame.inputs[1] + row * width, width, to + indices[row] * width);
    }
  });
}

// Where row `row` of `full` starts in a tensor that broadcasts to it.
int64_t row_offset(const Shape& full, int64_t row, const Index& strides) {
  return row / (full[kTime] * full[kHead]) * strides[kBatch] +
         row / full[kHead] % full[kTime] * strides[kTime] + row % full[kHead] * strides[kHead];
}

void take(const Team& team, const Shape& source, const Shape& indices, const Shape& taken,
          const Frame& frame) {
  split_copying(team, taken.rows(), 4 * taken.size(), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const float* const from = frame.inputs[0] + row_offset(taken, row, source.strides());
      const int32_t* const index =
          as_integers(frame.inputs[1]) + row_offset(taken, row, indices.strides());
      float* const to = frame.outputs[0] + row * taken.width();
      for (int64_t j = 0; j < taken.width(); ++j) {
        to[j] = within(index[j], source.width()) ? from[index[j]] : 0;
      }
    }
  });
}

void untake(const Team& team, const Shape& taken, const Shape& indices, const Shape& target,
            const Frame& frame) {
  const int64_t width = target.width();
  split_copying(team, target.rows(), 8 * taken.size() + target.size(), [&](Range own) {
    std::fill_n(frame.outputs[0] + own.begin * width, own.size() * width, 0.0F);
    for (int64_t row = 0; row < taken.rows(); ++row) {
      const int64_t offset = row_offset(taken, row, target.strides());
      if (offset < own.begin * width || offset >= own.end * width) continue;
      const float* const from = frame.inputs[0] + row * taken.width();
      const int32_t* const index =
          as_integers(frame.inputs[1]) + row_offset(taken, row, indices.strides());
      for (int64_t j = 0; j < taken.width(); ++j) {
        if (within(index[j], width)) frame.outputs[0][offset + index[j]] += from[j];
      }
    }
  });
}

}  // namespace

void gather_rows(const Team& team, const Table& table, std::span<const int32_t> indices,
                 float* to) {
  const int64_t width = table.width;
  split_copying(team, std::ssize(indices), std::ssize(indices) * (width + kFloatsPerMiss),
                [&](Range rows) {
                  for (int64_t row = rows.begin; row < rows.end; ++row) {
                    fetch_ahead(table, indices, row);
                    if (within(indices[row], table.rows)) {
                      std::copy_n(table.data + indices[row] * width, width, to + row * width);
                    } else {
                      std::fill_n(to + row * width, width, 0.0F);
                    }
                  }
                });
}

Task prepare_stored_gather(const Instruction& instruction, const Team& team,
                           const StoredPanels& stored) {
  const int64_t table_rows = instruction.inputs[0].shape.rows();
  const Shape y = instruction.outputs[0].shape;
  return {[=](const Frame& frame) {
    split_copying(team, y.rows(), 8 * y.size(), [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int32_t index = as_integers(frame.inputs[1])[row];
        float* const to = frame.outputs[0] + row * y.width();
        if (within(index, table_rows)) {
          team.kernels.read_column(stored, index, to);
        } else {
          std::fill_n(to, y.width(), 0.0F);
        }
      }
    });
  }};
}

Task prepare_indexing(const Instruction& instruction, const Team& team) {
  const Shape x = instruction.inputs.front().shape;
  const Shape second = instruction.inputs.size() > 1 ? instruction.inputs[1].shape : Shape{};
  const Shape y = instruction.outputs.front().shape;

  switch (instruction.op) {
    case Op::gather:
      return {[=](const Frame& frame) {
        gather_rows(team, {frame.inputs[0], x.rows(), x.width()},
                    {as_integers(frame.inputs[1]), static_cast<size_t>(y.rows())},
                    frame.outputs[0]);
      }};
    case Op::scatter: return {[=](const Frame& frame) { scatter(team, x, y, frame); }};
    case Op::put:
      return {.run = [=](const Frame& frame) { put(team, x, second, frame); },
              .self_contained = true};
    case Op::take: return {[=](const Frame& frame) { take(team, x, second, y, frame); }};
    case Op::untake: return {[=](const Frame& frame) { untake(team, x, second, y, frame); }};
    default: fail("the CPU back end has no kernel for {}", primitive(instruction.op).name);
  }
}

}  // namespace headway::cpu
