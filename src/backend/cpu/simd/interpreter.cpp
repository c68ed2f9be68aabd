// Runs a vector program, tile by tile.
#include "backend/cpu/simd/elementwise.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

using Space = Location::Space;

// The rows and columns that a step covers. A narrow step has the one column 0.
struct Tile {
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_column = 0;
  int64_t columns = 0;
};

// The batch, time and head of successive rows.
class RowCursor {
 public:
  RowCursor(const Shape& domain, int64_t row) : dims_(domain.dims) {
    const int64_t position = dims_[kHead] == 1 ? row : row / dims_[kHead];
    at_ = {position / dims_[kTime], position % dims_[kTime], row - position * dims_[kHead], 0};
  }

  void next() {
    if (++at_[kHead] < dims_[kHead]) return;
    at_[kHead] = 0;
    if (++at_[kTime] < dims_[kTime]) return;
    at_[kTime] = 0;
    ++at_[kBatch];
  }

  int64_t operator[](int axis) const { return at_[axis]; }
  [[nodiscard]] int64_t offset(const Index& strides) const {
    return at_[kBatch] * strides[kBatch] + at_[kTime] * strides[kTime] +
           at_[kHead] * strides[kHead];
  }

 private:
  Index dims_;
  Index at_{};
};

// to[j] = value(j) for a row of `count`, where j steps by whole vectors.
template <typename Value>
HWY_INLINE void write_row(float* to, int64_t count, const Value& value) {
  int64_t j = 0;
#pragma GCC unroll 4
  for (; j + kLanes <= count; j += kLanes) store(value(j), to + j);
  if (j + 1 == count) {
    to[j] = hn::GetLane(value(j));
  } else if (j < count) {
    store_first(value(j), to + j, count - j);
  }
}

HWY_INLINE void fill_row(float* to, int64_t count, float number) {
  const Floats value = splat(number);
  write_row(to, count, [&](int64_t) HWY_ATTR { return value; });
}

// Part of a vector is slow to store, so a row runs on into the next ones while there are any.
void stretch_rows(const Tile& tile, const float* from, float* out) {
  const int64_t whole = round_up(tile.columns, kLanes);
  for (int64_t r = 0; r < tile.rows; ++r)
    fill_row(out + r * tile.columns, std::min(whole, (tile.rows - r) * tile.columns), from[r]);
}

HWY_INLINE Floats column_numbers(int64_t first) {
  return hn::Iota(kFloats, 0) + splat(static_cast<float>(first));
}

// A broadcast read, or a window: the source is `index` further along `axis`, and zero outside.
void load_rows(const VectorStep& step, const Shape& domain, const Tile& tile, float* source,
               float* out) {
  const int axis = step.attributes.axis;
  const int64_t start = step.attributes.index;
  const bool windowed = step.op == Op::window;
  const int64_t length = step.tensor.shape[axis];
  Range columns{0, tile.columns};
  if (windowed && axis == kChannel) {
    columns.begin = std::clamp<int64_t>(-start - tile.first_column, 0, tile.columns);
    columns.end =
        std::clamp<int64_t>(length - start - tile.first_column, columns.begin, tile.columns);
  }
  RowCursor row(domain, tile.first_row);
  // A shift in time that stays within one sequence reads one dense run.
  const int64_t last = row[kTime] + (row[kHead] + tile.rows - 1) / domain[kHead];
  if (windowed && axis == kTime && step.tensor.shape.dims == domain.dims &&
      step.tensor.type == DType::float32 && tile.columns == domain.width() &&
      row[kTime] + start >= 0 && last + std::max<int64_t>(start, 0) < length) {
    const float* const from = source + row.offset(step.strides) + start * step.strides[kTime];
    return write_row(out, tile.rows * tile.columns,
                     [&](int64_t j) HWY_ATTR { return load(from + j); });
  }
  for (int64_t r = 0; r < tile.rows; ++r, row.next(), out += tile.columns) {
    const bool outside =
        windowed && axis != kChannel && (row[axis] + start < 0 || row[axis] + start >= length);
    if (outside || columns.size() < tile.columns) fill_row(out, tile.columns, 0);
    if (outside || columns.size() == 0) continue;
    float* const from = source + (row.offset(step.strides) + start * step.strides[axis] +
                                  (tile.first_column + columns.begin) * step.strides[kChannel]);
    if (step.tensor.type == DType::int32) {
      write_row(out + columns.begin, columns.size(), [&](int64_t j) HWY_ATTR {
        return hn::ConvertTo(kFloats, hn::LoadU(kIntegers, as_integers(from) + j));
      });
    } else {
      write_row(out + columns.begin, columns.size(),
                [&](int64_t j) HWY_ATTR { return load(from + j); });
    }
  }
}

// Combines a row's vectors, four chains at a time. `neutral` pads the last one.
template <typename Combine>
HWY_INLINE Floats reduce_row(const float* row, int64_t count, float neutral,
                             const Combine& combine) {
  Floats a = splat(neutral);
  Floats b = a;
  Floats c = a;
  Floats d = a;
  int64_t j = 0;
  for (; j + kBlock <= count; j += kBlock) {
    a = combine(a, load(row + j));
    b = combine(b, load(row + j + kLanes));
    c = combine(c, load(row + j + 2 * kLanes));
    d = combine(d, load(row + j + 3 * kLanes));
  }
  for (; j < count; j += kLanes) a = combine(a, first_lanes(load(row + j), count - j, neutral));
  return combine(combine(a, b), combine(c, d));
}

void reduce_rows(Op op, const float* from, const Tile& tile, float* out) {
  for (int64_t r = 0; r < tile.rows; ++r, from += tile.columns) {
    if (op == Op::row_sum) {
      out[r] = sum_of_lanes(
          reduce_row(from, tile.columns, 0, [](Floats a, Floats b) HWY_ATTR { return a + b; }));
      continue;
    }
    const Floats top = reduce_row(from, tile.columns, -kInfinity,
                                  [](Floats a, Floats b) HWY_ATTR { return maximum(a, b); });
    out[r] = hn::AllFalse(kFloats, hn::IsNaN(top)) ? max_of_lanes(top)
                                                   : std::numeric_limits<float>::quiet_NaN();
  }
}

void add_rows(const VectorStep& step, const Shape& domain, const Tile& tile, const float* from,
              float* sums) {
  if (step.tensor.shape.rows() == 1 && tile.columns > 1) {
    float* const to = sums + tile.first_column;
    return write_row(to, tile.columns, [&](int64_t j) HWY_ATTR {
      Floats sum = load(to + j);
      for (int64_t r = 0; r < tile.rows; ++r) sum = sum + load(from + r * tile.columns + j);
      return sum;
    });
  }
  RowCursor row(domain, tile.first_row);
  for (int64_t r = 0; r < tile.rows; ++r, row.next(), from += tile.columns) {
    float* const to = sums + row.offset(step.strides) + tile.first_column;
    if (tile.columns < kLanes) {
      for (int64_t j = 0; j < tile.columns; ++j) to[j] += from[j];
    } else {
      write_row(to, tile.columns,
                [&](int64_t j) HWY_ATTR { return load(to + j) + load(from + j); });
    }
  }
}

void mask_rows(const VectorStep& step, const Tile& tile, const FlatLoop& loop) {
  const Floats fill = splat(static_cast<float>(step.attributes.number));
  for (int64_t r = 0; r < tile.rows; ++r) {
    const Floats first = splat(loop.b.data[r]);
    const Floats last = splat(loop.c.data[r]);
    write_row(loop.out + r * tile.columns, tile.columns, [&](int64_t j) HWY_ATTR {
      const Floats column = column_numbers(tile.first_column + j);
      return hn::IfThenElse(hn::And(first <= column, column <= last),
                            load(loop.a.data + r * tile.columns + j), fill);
    });
  }
}

void count_along(int axis, const Shape& domain, const Tile& tile, float* out) {
  RowCursor row(domain, tile.first_row);
  for (int64_t r = 0; r < tile.rows; ++r, row.next(), out += tile.columns) {
    write_row(out, tile.columns, [&](int64_t j) HWY_ATTR {
      return axis == kChannel ? column_numbers(tile.first_column + j)
                              : splat(static_cast<float>(row[axis]));
    });
  }
}

void draw_noise(const VectorStep& step, const Shape& domain, const Tile& tile, const int32_t* key,
                float* out) {
  RowCursor row(domain, tile.first_row);
  for (int64_t r = 0; r < tile.rows; ++r, row.next(), out += tile.columns) {
    const RowNoise stream = row_noise(key, step.attributes.index, row[kBatch]);
    const int64_t first =
        (row[kTime] * domain[kHead] + row[kHead]) * step.attributes.shape.width() +
        tile.first_column;
    write_row(out, tile.columns,
              [&](int64_t j) HWY_ATTR { return noise(stream, first + j, hn::Iota(kWords, 0)); });
  }
}

float uniform_value(const VectorStep& step, float* tensor) {
  if (tensor == nullptr) return static_cast<float>(step.attributes.number);
  return step.tensor.type == DType::int32 ? static_cast<float>(*as_integers(tensor)) : *tensor;
}

class Interpreter {
 public:
  Interpreter(const VectorProgram& program, const TileRun& run)
      : domain_(program.domain), run_(run) {}

  // Only a few steps touch memory, so each asks for a share of the next tile of the `streams`.
  void run(const std::vector<VectorStep>& steps, const Tile& tile,
           std::span<const Location> streams) {
    wide_ = tile;
    narrow_ = {tile.first_row, tile.rows, 0, 1};
    wide_offset_ = tile.first_row * domain_.width() + tile.first_column;
    const int64_t floats = tile.rows * tile.columns;
    const int64_t share = streams.empty() ? 0 : round_up(ceil_div(floats, std::ssize(steps)), 16);
    int64_t fetched = 0;
    for (const VectorStep& step : steps) {
      const int64_t end = std::min(fetched + share, floats);
      for (const Location& stream : streams) {
        const float* const next = address(stream) + floats;
        for (int64_t i = fetched; i < end; i += 16) __builtin_prefetch(next + i, 0, 2);
      }
      fetched = end;
      execute(step);
    }
  }

 private:
  [[nodiscard]] HWY_INLINE float* address(const Location& at) const {
    if (at.space < Space::input) return run_.scratch + at.index;
    if (at.space == Space::vector) return run_.inputs[at.index] + wide_.first_column;
    float* const tensor = at.space == Space::input ? run_.inputs[at.index] : run_.outputs[at.index];
    return tensor + (at.narrow ? wide_.first_row : wide_offset_);
  }

  [[nodiscard]] HWY_INLINE Stream stream(const Location& at) const {
    return {address(at), at.space == Space::uniform || at.space == Space::none ? 0 : kBlock};
  }

  HWY_INLINE void execute(const VectorStep& step) const {
    const Tile& tile = step.out.narrow ? narrow_ : wide_;
    const FlatLoop loop{address(step.out), tile.rows * tile.columns, stream(step.args[0]),
                        stream(step.args[1]), stream(step.args[2])};
    if (step.step == Step::multiply_add) return multiply_add(loop);
    if (step.step == Step::twice) return apply_twice(step.op, loop);
    if (step.step != Step::primitive || !run_elementwise(step.op, loop))
      execute_by_rows(step, tile, loop);
  }

  void execute_by_rows(const VectorStep& step, const Tile& tile, const FlatLoop& loop) const {
    float* const tensor = step.input < 0 ? nullptr : run_.inputs[step.input];
    switch (step.step) {
      case Step::load: return load_rows(step, domain_, tile, tensor, loop.out);
      case Step::fill: return fill_row(loop.out, kBlockFloats, uniform_value(step, tensor));
      case Step::stretch: return stretch_rows(tile, loop.a.data, loop.out);
      case Step::store_index:
        for (int64_t i = 0; i < loop.count; ++i)
          as_integers(loop.out)[i] = static_cast<int32_t>(loop.a.data[i]);
        return;
      default: break;
    }
    switch (step.op) {
      case Op::iota: return count_along(step.attributes.axis, domain_, tile, loop.out);
      case Op::random: return draw_noise(step, domain_, tile, as_integers(tensor), loop.out);
      case Op::mask: return mask_rows(step, tile, loop);
      case Op::sum_rows: return add_rows(step, domain_, tile, loop.a.data, loop.out);
      default:
        return reduce_rows(step.op, loop.a.data, step.args[0].narrow ? narrow_ : wide_, loop.out);
    }
  }

  const Shape& domain_;
  const TileRun& run_;
  Tile wide_;
  Tile narrow_;
  int64_t wide_offset_ = 0;
};

}  // namespace

void run_tiles(const VectorProgram& program, const TileRun& run) {
  Interpreter interpreter(program, run);
  interpreter.run(program.prologue, {0, program.tile_rows, 0, program.tile_columns}, {});

  const int64_t per_row = program.tiles_per_row();
  for (int64_t i = run.tiles.begin; i < run.tiles.end; ++i) {
    const int64_t row = i / per_row * program.tile_rows;
    const int64_t column = i % per_row * program.tile_columns;
    interpreter.run(program.steps,
                    {row, std::min(program.tile_rows, program.domain.rows() - row), column,
                     std::min(program.tile_columns, program.domain.width() - column)},
                    program.streams);
  }
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
