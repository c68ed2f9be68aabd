#include "backend/cpu/simd/register_tile.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

// Keeps the compiler from working out every row's address in advance, for which it lacks registers.
HWY_INLINE float* opaque(float* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// kRows rows by kPanels panels, from row `i` and column `j` on.
template <int kRows, int kPanels, bool kFetches>
HWY_INLINE void multiply_tile(const Strip& strip, int64_t i, int64_t j, Fetch fetch) {
  const int64_t c_stride = strip.c_stride;
  float* const c = strip.c + i * c_stride + j;
  constexpr int kVectors = 2 * kPanels;
  Floats sums[kRows][kVectors];  // NOLINT(modernize-avoid-c-arrays): std::array drops attributes
  float* row = opaque(c);
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r, row = opaque(row + c_stride)) {
    for (int64_t x = 0; kFetches && x < kTileColumns; x += 16)
      hwy::Prefetch(row + kTileColumns + x);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = strip.accumulate ? load(row + v * kLanes) : splat(0);
    }
  }
  const float* column = strip.a.from(i, 0).data;
  const int64_t row_stride = strip.a.row_stride;
  const int64_t column_stride = strip.a.column_stride;
  const int64_t panel_stride = strip.panel_stride;
  const int64_t depth = strip.depth;
  const float* b = strip.panels + j / kTileColumns * panel_stride;
  const auto add_term = [&]() HWY_ATTR __attribute__((always_inline)) {
    if constexpr (kFetches) {
      __builtin_prefetch(fetch.from, 0, 2);
      fetch.from += fetch.step;
    }
    Floats right[kVectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) right[v] = load(b + v / 2 * panel_stride + v % 2 * kLanes);
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      const Floats factor = splat(column[r * row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, right[v], sums[r][v]);
    }
    column += column_stride;
    b += kTileColumns;
  };
  const float* const end = b + depth * kTileColumns;
  if (strip.upcoming != nullptr) {
    for (const float* const line : strip.upcoming->take(depth / 4)) {
      __builtin_prefetch(line, 0, 2);
#pragma GCC unroll 4
      for (int term = 0; term < 4; ++term) add_term();
    }
  }
#pragma GCC unroll 4
  while (b < end) add_term();
  row = opaque(c);
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r, row = opaque(row + c_stride)) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) store(sums[r][v], row + v * kLanes);
  }
}

// The columns from `first` to `end`, in all rows from `i` on.
template <int kRows, int kPanels, bool kFetches>
HWY_NOINLINE void multiply_rows(const Strip& strip, int64_t i, int64_t first, int64_t end,
                                Fetch fetch) {
  for (; i + kRows <= strip.rows; i += kRows) {
    for (int64_t j = first; j < end; j += kPanels * kTileColumns)
      multiply_tile<kRows, kPanels, kFetches>(strip, i, j, fetch);
  }
  if constexpr (kRows > 1) {
    if (i < strip.rows) multiply_rows<kRows - 1, kPanels, kFetches>(strip, i, first, end, fetch);
  }
}

// A last panel that is not whole goes through a tile of its own.
template <bool kFetches>
HWY_NOINLINE void multiply_edge(const Strip& strip, int64_t first, Fetch fetch) {
  std::array<float, kTileRows * kTileColumns> edge{};
  const int64_t rest = strip.columns - first;
  for (int64_t i = 0; i < strip.rows; i += kTileRows) {
    const int64_t rows = std::min(kTileRows, strip.rows - i);
    float* const c = strip.c + i * strip.c_stride + first;
    for (int64_t r = 0; strip.accumulate && r < rows; ++r)
      std::copy_n(c + r * strip.c_stride, rest, &edge[r * kTileColumns]);
    multiply_rows<kTileRows, 1, kFetches>(
        {strip.a.from(i, 0), strip.panels + first / kTileColumns * strip.panel_stride, 0,
         edge.data(), kTileColumns, rows, kTileColumns, strip.depth, strip.accumulate},
        0, 0, kTileColumns, fetch);
    for (int64_t r = 0; r < rows; ++r)
      std::copy_n(&edge[r * kTileColumns], rest, c + r * strip.c_stride);
  }
}

// The columns from `first` on, a panel at a time.
template <bool kFetches>
HWY_INLINE void multiply_narrow(const Strip& strip, int64_t first, Fetch fetch) {
  const int64_t whole = strip.columns / kTileColumns * kTileColumns;
  if (first < whole) multiply_rows<kTileRows, 1, kFetches>(strip, 0, first, whole, fetch);
  if (whole < strip.columns) multiply_edge<kFetches>(strip, whole, fetch);
}

// Moves the first rows and columns of a square of kLanes, transposed. Zeros stand for other rows.
// Each round parts the even lanes from the odd ones.
HWY_INLINE void transpose_square(const float* from, int64_t from_stride, int64_t rows,
                                 int64_t columns, float* to, int64_t to_stride) {
  Floats square[kLanes];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i, from += from_stride)
    square[i] = i < rows ? load(from) : splat(0);
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int64_t round = 1; round < kLanes; round *= 2) {
    Floats parted[kLanes];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      parted[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      parted[kLanes / 2 + i] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) square[i] = parted[i];
  }
#endif
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i, to += to_stride) {
    if (i < columns) store(square[i], to);
  }
}

}  // namespace

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride) {
  for (int64_t i = 0; i < rows; i += kLanes) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      const float* const square = from + i * from_stride + j;
      if (i + kLanes <= rows && j + kLanes <= columns) {
        transpose_square(square, from_stride, kLanes, kLanes, to + j * to_stride + i, to_stride);
      } else {
        transpose_square(square, from_stride, rows - i, columns - j, to + j * to_stride + i,
                         to_stride);
      }
    }
  }
}

void pack_panels(const Matrix& b, int64_t depth, int64_t columns, float* panels) {
  const int64_t whole = columns / kTileColumns * kTileColumns;
  if (b.column_stride != 1) {
    if (whole < columns) std::fill_n(panels + whole * depth, depth * kTileColumns, 0.0F);
    for (int64_t j = 0; j < columns; j += kTileColumns) {
      transpose(b.from(0, j).data, b.column_stride, std::min(kTileColumns, columns - j), depth,
                panels + j * depth, kTileColumns);
    }
    return;
  }
  // A few rows at a time: reads then follow memory, and writes fill whole cache lines.
  constexpr int64_t kRowsTogether = 8;
  const int64_t stride = b.row_stride;
  for (int64_t first = 0; first < depth; first += kRowsTogether) {
    const int64_t rows = std::min(depth - first, kRowsTogether);
    for (int64_t j = 0; j < whole; j += kTileColumns) {
      const float* from = b.data + first * stride + j;
      float* to = panels + j * depth + first * kTileColumns;
      for (int64_t k = 0; k < rows; ++k, from += stride, to += kTileColumns) {
        for (int64_t x = 0; x < kTileColumns; x += 16)
          hwy::Prefetch(from + kRowsTogether * stride + x);
        store(load(from), to);
        store(load(from + kLanes), to + kLanes);
      }
    }
  }
  for (int64_t k = 0; whole < columns && k < depth; ++k) {
    for (int64_t j = whole; j < whole + kTileColumns; j += kLanes) {
      store(j < columns ? first_lanes(load(b.from(k, j).data), columns - j, 0) : splat(0),
            panels + whole * depth + k * kTileColumns + (j - whole));
    }
  }
}

void multiply_strip(const Strip& strip) {
  constexpr int kPanels = kTileRows / kRowsAtOnce;
  const int64_t wide = strip.columns / (kPanels * kTileColumns) * (kPanels * kTileColumns);
  if (wide > 0) multiply_rows<kRowsAtOnce, kPanels, false>(strip, 0, 0, wide, {});
  multiply_narrow<false>(strip, wide, {});
}

void multiply_strip_and_fetch(const Strip& strip, Fetch fetch) {
  multiply_narrow<true>(strip, 0, fetch);
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
