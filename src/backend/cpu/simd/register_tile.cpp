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

template <int kRows, bool kFetches>
HWY_INLINE void multiply_tile(const Matrix& a, const float* b, int64_t depth, float* c,
                              int64_t c_stride, bool accumulate, Fetch fetch) {
  Floats left[kRows];  // NOLINT(modernize-avoid-c-arrays): std::array drops the vectors' attributes
  Floats right[kRows];  // NOLINT(modernize-avoid-c-arrays)
  float* row = opaque(c);
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r, row = opaque(row + c_stride)) {
    hwy::Prefetch(row + kTileColumns);
    if constexpr (kLanes == 16) hwy::Prefetch(row + kTileColumns + kLanes);
    left[r] = accumulate ? load(row) : splat(0);
    right[r] = accumulate ? load(row + kLanes) : splat(0);
  }
  const float* column = a.data;
  const int64_t row_stride = a.row_stride;
  const int64_t column_stride = a.column_stride;
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k) {
    if constexpr (kFetches) __builtin_prefetch(fetch.from + k * fetch.step, 0, 2);
    const Floats b0 = load(b);
    const Floats b1 = load(b + kLanes);
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      const Floats factor = splat(column[r * row_stride]);
      left[r] = hn::MulAdd(factor, b0, left[r]);
      right[r] = hn::MulAdd(factor, b1, right[r]);
    }
    column += column_stride;
    b += kTileColumns;
  }
  row = opaque(c);
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r, row = opaque(row + c_stride)) {
    store(left[r], row);
    store(right[r], row + kLanes);
  }
}

template <int kRows, bool kFetches>
HWY_NOINLINE void multiply_rows(const Strip& strip, Fetch fetch) {
  if constexpr (kRows > 1) {
    if (strip.rows < kRows) return multiply_rows<kRows - 1, kFetches>(strip, fetch);
  }
  Upcoming upcoming = strip.upcoming;
  const Matrix a = strip.a;
  const float* panel = strip.panels;
  for (int64_t j = 0; j < strip.columns; j += kTileColumns, panel += strip.panel_stride) {
    if (upcoming.width > 0) {
      const float* line = upcoming.data;
#pragma GCC unroll 12
      for (int r = 0; r < kTileRows; ++r, line += upcoming.stride) {
        for (int64_t i = 0; i < kTileColumns; i += 16) __builtin_prefetch(line + i, 0, 2);
      }
      upcoming.data += kTileColumns;
      upcoming.width -= kTileColumns;
    }
    multiply_tile<kRows, kFetches>(a, panel, strip.depth, strip.c + j, strip.c_stride,
                                   strip.accumulate, fetch);
  }
}

// A last panel that is not whole goes through a tile of its own.
template <bool kFetches>
HWY_INLINE void multiply_any(const Strip& strip, Fetch fetch) {
  const int64_t rest = strip.columns % kTileColumns;
  if (rest == 0) return multiply_rows<kTileRows, kFetches>(strip, fetch);
  Strip part = strip;
  part.columns -= rest;
  if (part.columns > 0) multiply_rows<kTileRows, kFetches>(part, fetch);
  std::array<float, kTileRows * kTileColumns> edge{};
  float* const c = strip.c + part.columns;
  for (int64_t r = 0; strip.accumulate && r < strip.rows; ++r)
    std::copy_n(c + r * strip.c_stride, rest, &edge[r * kTileColumns]);
  multiply_rows<kTileRows, kFetches>(
      {strip.a, strip.panels + part.columns / kTileColumns * strip.panel_stride, 0, edge.data(),
       kTileColumns, strip.rows, kTileColumns, strip.depth, strip.accumulate},
      fetch);
  for (int64_t r = 0; r < strip.rows; ++r)
    std::copy_n(&edge[r * kTileColumns], rest, c + r * strip.c_stride);
}

// Moves a 4 by 4 block, transposed.
HWY_INLINE void transpose_block(const float* from, int64_t from_stride, float* to,
                                int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i / 4 * to_stride + i % 4] = from[i % 4 * from_stride + i / 4];
#else
  const hn::Full128<float> four;
  const auto r0 = hn::LoadU(four, from);
  const auto r1 = hn::LoadU(four, from + from_stride);
  const auto r2 = hn::LoadU(four, from + 2 * from_stride);
  const auto r3 = hn::LoadU(four, from + 3 * from_stride);
  const auto low02 = hn::InterleaveLower(four, r0, r2);
  const auto low13 = hn::InterleaveLower(four, r1, r3);
  const auto high02 = hn::InterleaveUpper(four, r0, r2);
  const auto high13 = hn::InterleaveUpper(four, r1, r3);
  hn::StoreU(hn::InterleaveLower(four, low02, low13), four, to);
  hn::StoreU(hn::InterleaveUpper(four, low02, low13), four, to + to_stride);
  hn::StoreU(hn::InterleaveLower(four, high02, high13), four, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(four, high02, high13), four, to + 3 * to_stride);
#endif
}

// Rows from `first` of one panel, an element at a time.
void pack_edge(const Matrix& b, int64_t first, int64_t depth, int64_t columns, float* panel) {
  for (int64_t k = first; k < depth; ++k) {
    for (int64_t j = 0; j < kTileColumns; ++j) {
      panel[k * kTileColumns + j] = j < columns ? *b.from(k, j).data : 0;
    }
  }
}

}  // namespace

void pack_panels(const Matrix& b, int64_t depth, int64_t columns, float* panels) {
  const int64_t whole = columns / kTileColumns * kTileColumns;
  if (b.column_stride == 1) {
    // A few rows at a time: reads then follow memory, and writes fill whole cache lines.
    constexpr int64_t kRowsAtOnce = 8;
    for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
      const int64_t last = std::min(depth, first + kRowsAtOnce);
      for (int64_t j = 0; j < whole; j += kTileColumns) {
        for (int64_t k = first; k < last; ++k) {
          const float* const from = b.data + k * b.row_stride + j;
          float* const to = panels + j * depth + k * kTileColumns;
          hwy::Prefetch(from + kRowsAtOnce * b.row_stride);
          store(load(from), to);
          store(load(from + kLanes), to + kLanes);
        }
      }
    }
  } else {
    const int64_t blocked = kTileColumns % 4 == 0 ? depth / 4 * 4 : 0;
    for (int64_t j = 0; j < whole; j += kTileColumns) {
      float* const panel = panels + j * depth;
      for (int64_t part = 0; part < kTileColumns; part += 4) {
        const float* const from = b.from(0, j + part).data;
        for (int64_t k = 0; k < blocked; k += 4) {
          hwy::Prefetch(from + (8 + k / 4 % 4) * b.column_stride + k);
          transpose_block(from + k, b.column_stride, panel + k * kTileColumns + part, kTileColumns);
        }
      }
      pack_edge(b.from(0, j), blocked, depth, kTileColumns, panel);
    }
  }
  if (whole < columns)
    pack_edge(b.from(0, whole), 0, depth, columns - whole, panels + whole * depth);
}

void multiply_strip(const Strip& strip) { multiply_any<false>(strip, {}); }

void multiply_strip_and_fetch(const Strip& strip, Fetch fetch) { multiply_any<true>(strip, fetch); }

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
