// Gather, scatter and their relatives. They wait on memory, so plain loops serve.
#include "backend/cpu/tasks.h"
#include "base/fail.h"
#include "graph/primitive.h"

namespace headway::cpu {
namespace {

constexpr int64_t kFloatsPerMiss = 64;  // what could be copied while one row is waited for

// The rows of the table that a part owns. Each has about as many to clear and to add as any other,
// by a sample of the indices. Equal shares would give the first part all the common tokens.
Range owned_rows(std::span<const int32_t> indices, int64_t rows, int part, int parts) {
  constexpr int64_t kSamples = 128;
  constexpr int64_t kClearsInAnAdd = 3;
  if (parts == 1) return {0, rows};
  std::array<int32_t, kSamples> sample{};
  for (int64_t i = 0; i < kSamples; ++i) sample[i] = indices[i * std::ssize(indices) / kSamples];
  const auto work_before = [&](int64_t row) {
    const int64_t adds =
        std::ranges::count_if(sample, [&](int32_t index) { return within(index, row); });
    return row * kSamples + adds * kClearsInAnAdd * std::ssize(indices);
  };
  const auto start_of = [&](int share) {
    const int64_t wanted = ceil_div(work_before(rows) * share, parts);
    Range left{0, rows};
    while (left.size() > 0) {
      const int64_t middle = left.begin + left.size() / 2;
      left = work_before(middle) < wanted ? Range{middle + 1, left.end} : Range{left.begin, middle};
    }
    return left.begin;
  };
  return {start_of(part), start_of(part + 1)};
}

// Each part owns some of the table, so rows are added in order whatever the thread count.
Task prepare_scatter(const Team& team, const Shape& rows, const Shape& table) {
  const int64_t width = table.width();
  const double cycles = static_cast<double>(table.size() + rows.size()) / 4;
  const int parts = useful_threads(team.threads, table.rows(), cycles);
  const auto scatter = [=](const Frame& frame, int part) {
    const std::span<const int32_t> indices(as_integers(frame.inputs[1]), rows.rows());
    const Range own = owned_rows(indices, table.rows(), part, parts);
    std::fill_n(frame.outputs[0] + own.begin * width, own.size() * width, 0.0F);
    for (int64_t row = 0; row < rows.rows(); ++row) {
      if (indices[row] < own.begin || indices[row] >= own.end) continue;
      const float* const from = frame.inputs[0] + row * width;
      float* const to = frame.outputs[0] + indices[row] * width;
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) to[j] += from[j];
    }
  };
  return {{parts, cycles, scatter}};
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

void gather_some(const Table& table, std::span<const int32_t> indices, Range rows, float* to) {
  const int64_t width = table.width;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    fetch_ahead(table, indices, row);
    if (within(indices[row], table.rows)) {
      std::copy_n(table.data + indices[row] * width, width, to + row * width);
    } else {
      std::fill_n(to + row * width, width, 0.0F);
    }
  }
}

Task prepare_gather(const Team& team, const Shape& table, int64_t rows) {
  return copying_task(team, rows, rows * (table.width() + kFloatsPerMiss),
                      [=](const Frame& frame, Range own) {
                        gather_some({frame.inputs[0], table.rows(), table.width()},
                                    {as_integers(frame.inputs[1]), static_cast<size_t>(rows)}, own,
                                    frame.outputs[0]);
                      });
}

Task prepare_put(const Team& team, const Shape& table, int64_t rows, bool in_place) {
  const int64_t width = table.width();
  Task task =
      copying_task(team, rows, rows * (width + kFloatsPerMiss), [=](const Frame& frame, Range own) {
        float* const to = frame.outputs[0];
        const std::span<const int32_t> indices(as_integers(frame.inputs[2]), rows);
        for (int64_t row = own.begin; row < own.end; ++row) {
          fetch_ahead({to, table.rows(), width}, indices, row);
          if (within(indices[row], table.rows()))
            std::copy_n(frame.inputs[1] + row * width, width, to + indices[row] * width);
        }
      });
  task.self_contained = true;
  if (in_place) return task;
  task.lead = [=, pass = task.pass](const Frame& frame) {
    std::copy_n(frame.inputs[0], table.size(), frame.outputs[0]);
    run_pass(team, pass, frame);
  };
  return task;
}

// Where row `row` of `full` starts in a tensor that broadcasts to it.
int64_t row_offset(const Shape& full, int64_t row, const Index& strides) {
  return row / (full[kTime] * full[kHead]) * strides[kBatch] +
         row / full[kHead] % full[kTime] * strides[kTime] + row % full[kHead] * strides[kHead];
}

Task prepare_take(const Team& team, const Shape& source, const Shape& indices, const Shape& taken) {
  return copying_task(team, taken.rows(), 4 * taken.size(), [=](const Frame& frame, Range rows) {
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

Task prepare_untake(const Team& team, const Shape& taken, const Shape& indices,
                    const Shape& target) {
  const int64_t width = target.width();
  const int64_t elements = 8 * taken.size() + target.size();
  return copying_task(team, target.rows(), elements, [=](const Frame& frame, Range own) {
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
  split_copying(team, std::ssize(indices), std::ssize(indices) * (table.width + kFloatsPerMiss),
                [&](Range rows) { gather_some(table, indices, rows, to); });
}

Task prepare_stored_gather(const Instruction& instruction, const Team& team,
                           const StoredPanels& stored) {
  const int64_t table_rows = instruction.inputs[0].shape.rows();
  const Shape y = instruction.outputs[0].shape;
  return copying_task(team, y.rows(), 8 * y.size(), [=](const Frame& frame, Range rows) {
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
}

Task prepare_indexing(const Instruction& instruction, const Team& team) {
  const Shape x = instruction.inputs.front().shape;
  const Shape second = instruction.inputs.size() > 1 ? instruction.inputs[1].shape : Shape{};
  const Shape y = instruction.outputs.front().shape;

  switch (instruction.op) {
    case Op::gather: return prepare_gather(team, x, y.rows());
    case Op::scatter: return prepare_scatter(team, x, y);
    case Op::put:
      return prepare_put(team, x, second.rows(),
                         instruction.inputs[0].buffer == instruction.outputs[0].buffer);
    case Op::take: return prepare_take(team, x, second, y);
    case Op::untake: return prepare_untake(team, x, second, y);
    default: fail("the CPU back end has no kernel for {}", primitive(instruction.op).name);
  }
}

}  // namespace headway::cpu
