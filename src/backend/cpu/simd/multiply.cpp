// The matrix product. A block of the right operand is packed to stay in the second-level cache, and
// strips of the left operand pass over it.
#include <hwy/cache_control.h>

#include "backend/cpu/simd/register_tile.h"
#include "backend/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

// Packs a [rows, depth], whose rows are adjacent in memory, as strips [depth, kTileRows]. Copies
// are whole vectors; what one spills is overwritten by the next, or lands between two strips.
void pack_strips(const Matrix& a, int64_t rows, int64_t depth, int64_t strip_stride,
                 float* strips) {
  constexpr int64_t kTerms = 8;  // at a time, so that writes fill whole cache lines
  const int64_t stride = a.column_stride;
  for (int64_t k = 0; k < depth; k += kTerms) {
    const int64_t terms = std::min(kTerms, depth - k);
    float* to = strips + k * kTileRows;
    for (int64_t first = 0; first < rows; first += kTileRows, to += strip_stride) {
      const float* from = a.from(first, k).data;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kTerms * kTileRows; i += 16)
        hwy::Prefetch(to + kTerms * kTileRows + i);
#pragma GCC unroll 8
      for (int64_t term = 0; term < terms; ++term, from += stride) {
        for (int64_t r = 0; r < kTileRows; r += kLanes)
          store(load(from + r), to + term * kTileRows + r);
      }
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

// Memory delivers more to a few streams that are fetched ahead than to one.
constexpr int kFetchedStreams = 3;

// One row by `count` packed panels, which start `apart` columns from each other at column `first`.
// Each is a stream from memory.
template <int kStreams>
HWY_NOINLINE void multiply_row(const Product& p, int64_t first, int64_t apart, int64_t count) {
  if constexpr (kStreams > 1) {
    if (count < kStreams) return multiply_row<kStreams - 1>(p, first, apart, count);
  }
  constexpr int64_t kFloatsAhead = 256;
  Floats sums[2 * kStreams];  // NOLINT(modernize-avoid-c-arrays): as in a tile
  for (Floats& sum : sums) sum = splat(0);
  const float* row = p.b.data + first * p.k;
  for (int64_t k = 0; k < p.k; ++k, row += kTileColumns) {
#pragma GCC unroll 4
    for (int i = 0; i < (kStreams <= kFetchedStreams ? kStreams : 0); ++i) {
      for (int64_t line = 0; line < kTileColumns; line += 16)
        hwy::Prefetch(row + i * apart * p.k + kFloatsAhead + line);
    }
    const Floats factor = splat(p.a.data[k]);
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kStreams; ++i)
      sums[i] = hn::MulAdd(factor, load(row + i / 2 * apart * p.k + i % 2 * kLanes), sums[i]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < 2 * kStreams; ++i) {
    const int64_t column = first + i / 2 * apart + i % 2 * kLanes;
    store_first(sums[i], p.c + column, p.n - column);
  }
}

// Intel's cores follow many streams by themselves.
void multiply_row(const Product& p) {
  constexpr int kMostStreams = kLanes == 16 ? 8 : 6;
#if HWY_ARCH_X86
  const int64_t streams = __builtin_cpu_is("intel") ? kMostStreams : kFetchedStreams;
#else
  const int64_t streams = kFetchedStreams;
#endif
  const int64_t apart = round_up(ceil_div(p.n, streams), kTileColumns);
  for (int64_t j = 0; j < apart; j += kTileColumns)
    multiply_row<kMostStreams>(p, j, apart, ceil_div(p.n - j, apart));
}

// Weights that were packed in advance come from memory. So each panel is used once, by all strips,
// and meanwhile each strip fetches its share of the next panel.
void multiply_by_panels(const Product& p) {
  const int64_t strips = ceil_div(p.m, kTileRows);
  const int64_t step = ceil_div(kTileColumns, strips);
  for (int64_t j = 0; j < p.n; j += kTileColumns) {
    const float* const panel = p.b.data + j * p.k;
    for (int64_t strip = 0; strip < strips; ++strip) {
      const Range rows = share_of(p.m, strip, strips);
      multiply_strip_and_fetch(
          {p.a.from(rows.begin, 0), panel, p.k * kTileColumns, p.c + rows.begin * p.c_stride + j,
           p.c_stride, rows.size(), std::min(kTileColumns, p.n - j), p.k},
          {panel + (kTileColumns + strip * step) * p.k, step});
    }
  }
}

// Copies rows to a stride that spreads them over the cache's sets.
Matrix spread_rows(const Matrix& a, int64_t rows, int64_t depth, float* to) {
  const int64_t stride = round_up(depth, 32) + 16;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t k = 0; k < depth; k += kLanes) store(load(a.from(r, k).data), to + r * stride + k);
  }
  return {to, stride};
}

// Share `part` of `parts` of x [rows, columns], cut along the slower of its axes.
void ask_for_share(Matrix x, int64_t rows, int64_t columns, int64_t part, int64_t parts,
                   Upcoming& upcoming) {
  if (x.column_stride != 1) {
    x = x.transposed();
    std::swap(rows, columns);
  }
  const Range own = share_of(rows, part, parts);
  upcoming.add(x.from(own.begin, 0), own.size(), columns);
}

// Lists what to fetch while the strip of `p` from `row` on is multiplied, most urgent first: the
// next strip, a share of the next rows that will be packed, and a share of the next block.
void look_ahead(const Product& p, const Product& next, int64_t row, Upcoming& upcoming) {
  constexpr int64_t kStripsInGroup = kPackedLeftRows / kTileRows;
  const auto rows_from = [&](int64_t first, int64_t count) {
    const Product& of = first < p.m ? p : next;
    const int64_t i = first < p.m ? first : 0;
    return Product{of.a.from(i, 0),
                   {},
                   of.c + i * of.c_stride,
                   of.c_stride,
                   std::min(count, of.m - i),
                   of.n,
                   of.k};
  };
  const Product strip = rows_from(row + kTileRows, kTileRows);
  upcoming.clear();
  if (p.a.column_stride == 1) upcoming.add(strip.a, strip.m, strip.k);
  upcoming.add({strip.c, strip.c_stride}, strip.m, strip.n);
  if (p.a.column_stride != 1) {
    const Product group = rows_from(round_up(row + 1, kPackedLeftRows), kPackedLeftRows);
    ask_for_share(group.a, group.m, group.k, row / kTileRows % kStripsInGroup, kStripsInGroup,
                  upcoming);
  }
  // Only the last strips ask for the block, or it would be gone from the cache again.
  const int64_t late = ceil_div(std::min<int64_t>(p.m, 480), kTileRows);
  const int64_t left = ceil_div(p.m - row, kTileRows);
  if (left <= late) ask_for_share(next.b, next.k, next.n, late - left, late, upcoming);
}

// All rows of `p`, whose right operand is the packed block. `next` is the block after it, or empty.
void multiply_block(const Product& p, const Product& next, const Blocking& blocking,
                    const float* panels, float* strips) {
  const bool pack_left = p.a.column_stride != 1;
  const bool spreads =
      !pack_left && p.n > kTileColumns && blocking.crowds(kRowsAtOnce, p.a.row_stride);
  const int64_t strip_stride = p.k * kTileRows + 16;
  Upcoming upcoming;
  for (int64_t row = 0; row < p.m; row += kTileRows) {
    const int64_t number = row % kPackedLeftRows / kTileRows;
    if (pack_left && number == 0)
      pack_strips(p.a.from(row, 0), std::min(kPackedLeftRows, p.m - row), p.k, strip_stride,
                  strips);
    look_ahead(p, next, row, upcoming);
    Strip strip{p.a.from(row, 0),
                panels,
                p.k * kTileColumns,
                p.c + row * p.c_stride,
                p.c_stride,
                std::min(kTileRows, p.m - row),
                p.n,
                p.k,
                p.accumulate,
                &upcoming};
    if (spreads) strip.a = spread_rows(strip.a, strip.rows, p.k, strips);
    if (pack_left) strip.a = {strips + number * strip_stride, 1, kTileRows};
    multiply_strip(strip);
  }
}

}  // namespace

void multiply(const Product& product, const Blocking& blocking, float* scratch) {
  if (product.m <= 2 && product.b.column_stride == 1) return multiply_few_rows(product);
  const int64_t depth = blocking.depth(product);
  const int64_t columns = block_size(product.n, blocking.most_columns(product), kWidestTile);
  const auto block_at = [&](int64_t k, int64_t j) {
    return j < product.n ? product.block(k, depth, j, columns) : Product{};
  };
  for (int64_t j = 0; j < product.n; j += columns) {
    for (int64_t k = 0; k < product.k; k += depth) {
      const Product block = block_at(k, j);
      pack_panels(block.b, block.k, block.n, scratch);
      multiply_block(block,
                     k + depth < product.k ? block_at(k + depth, j) : block_at(0, j + columns),
                     blocking, scratch, scratch + kMostRightFloats);
    }
  }
}

void multiply_packed(const Product& p) {
  if (p.m == 1) return multiply_row(p);
  // So many rows that they stay in the second-level cache, and that the panels arrive in time.
  constexpr int64_t kLeftFloats = int64_t{128} * 1024;
  const int64_t most_rows = std::max(kLeftFloats / p.k, kPackedLeftRows);
  const int64_t rows = block_size(p.m, most_rows, kTileRows);
  for (int64_t i = 0; i < p.m; i += rows) {
    multiply_by_panels(
        {p.a.from(i, 0), p.b, p.c + i * p.c_stride, p.c_stride, std::min(rows, p.m - i), p.n, p.k});
  }
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
