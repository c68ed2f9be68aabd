// The matrix product. A block of the right operand is packed to stay in the second-level cache, and
// strips of the left operand, which stay in the first, pass over it.
#include <hwy/cache_control.h>

#include "backend/cpu/simd/register_tile.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

// Packs a [rows, depth], whose rows are adjacent in memory, as strips [depth, kTileRows]. Copies
// are whole vectors; what one spills is overwritten by the next, or lands between two strips.
void pack_strips(const Matrix& a, int64_t rows, int64_t depth, int64_t strip_stride,
                 float* strips) {
  for (int64_t k = 0; k < depth; ++k) {
    const float* const column = a.from(0, k).data;
    for (int64_t line = 0; line <= kPackedLeftRows; line += 16)
      hwy::Prefetch(column + 12 * a.column_stride + line);
    float* to = strips + k * kTileRows;
    for (int64_t first = 0; first < rows; first += kTileRows, to += strip_stride) {
      for (int64_t r = 0; r < kTileRows; r += kLanes) store(load(column + first + r), to + r);
    }
  }
}

// One or two rows by a matrix that is read once, in order, with no packing.
void multiply_few_rows(const Product& p) {
  constexpr int64_t kAtOnce = 4;
  for (int64_t i = 0; i < p.m && !p.accumulate; ++i) std::fill_n(p.c + i * p.c_stride, p.n, 0.0F);
  for (int64_t k = 0; k < p.k; k += kAtOnce) {
    const int64_t count = std::min(kAtOnce, p.k - k);
    for (int64_t i = 0; i < p.m; ++i) {
      float* const c = p.c + i * p.c_stride;
      std::array<float, kAtOnce> factors{};
      for (int64_t r = 0; r < count; ++r) factors[r] = *p.a.from(i, k + r).data;
      for (int64_t j = 0; j < p.n; j += kLanes) {
        Floats sum = load(c + j);
        for (int64_t r = 0; r < kAtOnce; ++r) {
          if (r < count)
            sum = hn::MulAdd(splat(factors[r]), load(p.b.data + (k + r) * p.b.row_stride + j), sum);
        }
        store_first(sum, c + j, p.n - j);
      }
    }
  }
}

// One row by a packed panel. Panel after panel, that is one stream from memory; several at once
// would lie a power of two apart, and measured slower.
HWY_INLINE void multiply_row(const float* row, const float* panel, int64_t depth, float* c,
                             int64_t columns) {
  constexpr int64_t kFloatsAhead = 1024;
  Floats left = splat(0);
  Floats right = left;
  for (int64_t k = 0; k < depth; ++k, panel += kTileColumns) {
    for (int64_t line = 0; line < kTileColumns; line += 16)
      hwy::Prefetch(panel + kFloatsAhead + line);
    left = hn::MulAdd(splat(row[k]), load(panel), left);
    right = hn::MulAdd(splat(row[k]), load(panel + kLanes), right);
  }
  store_first(left, c, columns);
  store_first(right, c + kLanes, columns - kLanes);
}

// All rows of `p`, whose right operand is the packed block.
void multiply_block(const Product& p, const float* panels, float* strips) {
  const bool pack_left = p.a.column_stride != 1;
  const int64_t strip_stride = p.k * kTileRows + 16;
  for (int64_t first = 0; first < p.m; first += kPackedLeftRows) {
    const int64_t rows = std::min(kPackedLeftRows, p.m - first);
    if (pack_left) pack_strips(p.a.from(first, 0), rows, p.k, strip_stride, strips);
    for (int64_t i = 0; i < rows; i += kTileRows) {
      const Matrix a = pack_left ? Matrix{strips + i / kTileRows * strip_stride, 1, kTileRows}
                                 : p.a.from(first + i, 0);
      multiply_strip({a, panels, p.k * kTileColumns, p.c + (first + i) * p.c_stride, p.c_stride,
                      std::min(kTileRows, rows - i), p.n, p.k, p.accumulate});
    }
  }
}

}  // namespace

void multiply(const Product& product, float* scratch) {
  if (product.m <= 2 && product.b.column_stride == 1) return multiply_few_rows(product);
  const int64_t columns = block_size(product.n, product.k <= 128 ? 512 : 256, kTileColumns);
  const int64_t depth =
      block_size(product.k, std::min(kMostDepth, kPackedRightFloats / columns), 1);
  for (int64_t j = 0; j < product.n; j += columns) {
    for (int64_t k = 0; k < product.k; k += depth) {
      const Product block = product.block(k, depth, j, columns);
      pack_panels(block.b, block.k, block.n, scratch);
      multiply_block(block, scratch, scratch + kPackedRightFloats);
    }
  }
}

void multiply_packed(const Product& p, float* /*unused*/) {
  for (int64_t j = 0; j < p.n; j += kTileColumns) {
    const float* const panels = p.b.data + j * p.k;
    const int64_t columns = std::min(kTileColumns, p.n - j);
    if (p.m == 1) {
      multiply_row(p.a.data, panels, p.k, p.c + j, columns);
      continue;
    }
    for (int64_t i = 0; i < p.m; i += kTileRows) {
      multiply_strip({p.a.from(i, 0), panels, p.k * kTileColumns, p.c + i * p.c_stride + j,
                      p.c_stride, std::min(kTileRows, p.m - i), columns, p.k});
    }
  }
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
