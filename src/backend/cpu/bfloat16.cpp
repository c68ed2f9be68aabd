// The instruction multiplies two neighbours along k at once. So both operands are rounded, as they
// are packed, into pairs of 32 bits, and the rest follows simd/multiply.cpp. Highway 1.0 does not
// have the instruction, hence the intrinsics.
#include "backend/cpu/bfloat16.h"

#if defined(__x86_64__)

#include <hwy/base.h>
#include <immintrin.h>

#include <algorithm>
#include <array>

HWY_PUSH_ATTRIBUTES("avx512f,avx512bw,avx512vl,avx512dq,avx512bf16")
// NOLINTBEGIN(portability-simd-intrinsics,modernize-avoid-c-arrays)
namespace headway::cpu::rounded {
namespace {

constexpr int64_t kLanes = 16;
constexpr int64_t kTileRows = kRowUnit;
constexpr int64_t kTileColumns = 2 * kLanes;
constexpr int64_t kStripStride = kMostDepth / 2 + kLanes;  // in pairs

HWY_INLINE __mmask16 first_lanes(int64_t count) {
  return static_cast<__mmask16>((1U << std::clamp<int64_t>(count, 0, kLanes)) - 1);
}

HWY_INLINE __m512 load_first(const float* from, int64_t count) {
  return count >= kLanes ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps(first_lanes(count), from);
}

// 16 pairs of neighbours in memory, with zeros after the first `count` values.
HWY_INLINE __m512i pairs_along(const float* from, int64_t count) {
  return reinterpret_cast<__m512i>(
      _mm512_cvtne2ps_pbh(load_first(from + kLanes, count - kLanes), load_first(from, count)));
}

// 16 pairs of a value and the one `stride` after it, or 0 if there is no `second`.
HWY_INLINE __m512i pairs_across(const float* from, int64_t stride, int64_t count, bool second) {
  const __m512i order = _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24,
                                         8, 23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
  const __m512 later = second ? load_first(from + stride, count) : _mm512_setzero_ps();
  return _mm512_permutexvar_epi16(
      order, reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(later, load_first(from, count))));
}

// Four rounds of interleaving the first half of the rows with the second.
HWY_INLINE void transpose(__m512i (&rows)[kLanes]) {
  const __m512i low = _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    __m512i mixed[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = _mm512_permutex2var_epi32(rows[i], low, rows[i + kLanes / 2]);
      mixed[2 * i + 1] = _mm512_permutex2var_epi32(rows[i], high, rows[i + kLanes / 2]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
}

HWY_INLINE void prefetch(const float* line) { __builtin_prefetch(line); }

// Packs b [depth, columns] as panels [pairs, kTileColumns], padded with zeros.
void pack_panels(const Matrix& b, int64_t depth, int64_t columns, float* panels) {
  const int64_t pairs = ceil_div(depth, 2);
  const int64_t padded = round_up(columns, kTileColumns);
  const auto place = [&](int64_t k, int64_t j) {
    return panels + j / kTileColumns * pairs * kTileColumns + k / 2 * kTileColumns +
           j % kTileColumns;
  };
  for (int64_t k = 0; b.column_stride == 1 && k < depth; k += 2) {
    for (int64_t j = 0; j < padded; j += kLanes) {
      const float* const from = b.data + k * b.row_stride + j;
      prefetch(from + 6 * b.row_stride);
      prefetch(from + 7 * b.row_stride);
      _mm512_storeu_si512(place(k, j),
                          pairs_across(from, b.row_stride, columns - j, k + 1 < depth));
    }
  }
  for (int64_t j = 0; b.column_stride != 1 && j < padded; j += kLanes) {
    for (int64_t k = 0; k < depth; k += 2 * kLanes) {
      __m512i block[kLanes];
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        block[i] = j + i < columns ? pairs_along(b.from(k, j + i).data, depth - k)
                                   : _mm512_setzero_si512();
      }
      transpose(block);
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        if (k + 2 * i < depth) _mm512_storeu_si512(place(k + 2 * i, j), block[i]);
      }
    }
  }
}

// Packs a [rows, depth] as pairs. They keep the order in memory that `a` has.
void pack_left(const Matrix& a, int64_t rows, int64_t depth, float* packed) {
  for (int64_t r = 0; a.column_stride == 1 && r < rows; ++r) {
    const float* const row = a.data + r * a.row_stride;
    for (int64_t k = 0; k < depth; k += 2 * kLanes)
      _mm512_storeu_si512(packed + r * kStripStride + k / 2, pairs_along(row + k, depth - k));
  }
  for (int64_t k = 0; a.column_stride != 1 && k < depth; k += 2) {
    for (int64_t r = 0; r < rows; r += kLanes) {
      const float* const from = a.data + k * a.column_stride + r;
      prefetch(from + 16 * a.column_stride);
      prefetch(from + 17 * a.column_stride);
      _mm512_storeu_si512(packed + k / 2 * kPackedLeftRows + r,
                          pairs_across(from, a.column_stride, rows - r, k + 1 < depth));
    }
  }
}

// Up to kRows rows of `p`, whose `a` is packed too and whose `depth` counts pairs. The strides of
// `a` are constants, so that they take no registers. `upcoming` is fetched meanwhile.
template <int kRows, int64_t kRowStride, int64_t kPairStride>
HWY_NOINLINE void multiply_rows(const Strip& p, Matrix upcoming) {
  if constexpr (kRows > 1) {
    if (p.rows < kRows) return multiply_rows<kRows - 1, kRowStride, kPairStride>(p, upcoming);
  }
  for (int64_t j = 0; j < p.columns; j += kTileColumns) {
    const float* panel = p.panels + j / kTileColumns * p.panel_stride;
    float* const c = p.c + j;
    __m512 left[kRows];
    __m512 right[kRows];
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      const float* const row = c + r * p.c_stride;
      left[r] = p.accumulate ? load_first(row, p.columns - j) : _mm512_setzero_ps();
      right[r] =
          p.accumulate ? load_first(row + kLanes, p.columns - j - kLanes) : _mm512_setzero_ps();
      prefetch(row + kTileColumns);
      prefetch(row + kTileColumns + kLanes);
    }
    const float* column = p.a.data;
    for (int64_t k = 0; k < p.depth; ++k, column += kPairStride, panel += kTileColumns) {
      const auto b0 = reinterpret_cast<__m512bh>(_mm512_loadu_si512(panel));
      const auto b1 = reinterpret_cast<__m512bh>(_mm512_loadu_si512(panel + kLanes));
      prefetch(upcoming.data);
      upcoming.data += upcoming.column_stride;
#pragma GCC unroll 12
      for (int r = 0; r < kRows; ++r) {
        const auto factor = reinterpret_cast<__m512bh>(_mm512_set1_ps(column[r * kRowStride]));
        left[r] = _mm512_dpbf16_ps(left[r], factor, b0);
        right[r] = _mm512_dpbf16_ps(right[r], factor, b1);
      }
    }
    upcoming.column_stride = 0;
    const bool whole = p.columns - j >= kTileColumns;
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      float* const row = c + r * p.c_stride;
      if (whole) {
        _mm512_storeu_ps(row, left[r]);
        _mm512_storeu_ps(row + kLanes, right[r]);
      } else {
        _mm512_mask_storeu_ps(row, first_lanes(p.columns - j), left[r]);
        _mm512_mask_storeu_ps(row + kLanes, first_lanes(p.columns - j - kLanes), right[r]);
      }
    }
  }
}

// All rows of `p`, of at most kMostDepth terms. If it `fetches`, the next rows of `a` are asked
// for.
void multiply_block(const Strip& p, bool fetches, float* packed) {
  const bool by_rows = p.a.column_stride == 1;
  const int64_t at_once = by_rows ? kTileRows : kPackedLeftRows;
  for (int64_t first = 0; first < p.rows; first += at_once) {
    const int64_t rows = std::min(at_once, p.rows - first);
    pack_left(p.a.from(first, 0), rows, p.depth, packed);
    for (int64_t i = 0; i < rows; i += kTileRows) {
      const Strip strip{{packed + i}, p.panels, p.panel_stride, p.c + (first + i) * p.c_stride,
                        p.c_stride,   rows - i, p.columns,      ceil_div(p.depth, 2),
                        p.accumulate};
      const Matrix nothing{p.panels, 0, 0};
      if (by_rows) {
        const Matrix next{p.a.from(first + kTileRows, 0).data, 0,
                          p.a.row_stride == p.depth ? 24 : 0};
        multiply_rows<kTileRows, kStripStride, 1>(strip, fetches ? next : nothing);
      } else {
        multiply_rows<kTileRows, 1, kPackedLeftRows>(strip, nothing);
      }
    }
  }
}

void multiply_strip(const Strip& whole) {
  alignas(64) std::array<float, kMostPackedDepth / 2 * kPackedLeftRows> packed;
  static_assert(packed.size() >= kTileRows * kStripStride);
  Strip part = whole;
  for (int64_t k = 0; k == 0 || k < whole.depth; k += kMostPackedDepth) {
    part.a = whole.a.from(0, k);
    part.panels = whole.panels + k / 2 * kTileColumns;
    part.depth = std::min(kMostPackedDepth, whole.depth - k);
    multiply_block(part, false, packed.data());
    part.accumulate = true;
  }
}

}  // namespace

void multiply(const Product& product, const Blocking& blocking, float* scratch) {
  const int64_t depth =
      block_size(product.k, product.a.column_stride == 1 ? kMostDepth : kMostPackedDepth, 2);
  // Pairs take half the room, so a block fills a quarter of the second-level cache.
  const int64_t columns = block_size(
      product.n,
      std::min<int64_t>(blocking.right_floats / depth, 1024) / kTileColumns * kTileColumns,
      kTileColumns);
  for (int64_t j = 0; j < product.n; j += columns) {
    for (int64_t k = 0; k < product.k; k += depth) {
      const Product block = product.block(k, depth, j, columns);
      pack_panels(block.b, block.k, block.n, scratch);
      multiply_block({block.a, scratch, ceil_div(block.k, 2) * kTileColumns, block.c,
                      block.c_stride, block.m, block.n, block.k, block.accumulate},
                     true, scratch + kMostRightFloats);
    }
  }
}

double multiply_idly(int64_t rounds) {
  constexpr int kChains = 24;
  __m512 sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = _mm512_set1_ps(static_cast<float>(i));
  const auto factor = reinterpret_cast<__m512bh>(_mm512_set1_ps(static_cast<float>(rounds)));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (__m512& sum : sums) sum = _mm512_dpbf16_ps(sum, factor, factor);
  }
  __m512 total = _mm512_setzero_ps();
  for (const __m512 sum : sums) total = _mm512_add_ps(total, sum);
  return _mm512_cvtss_f32(total) < 0 ? 0 : 4.0 * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace headway::cpu::rounded
// NOLINTEND(portability-simd-intrinsics,modernize-avoid-c-arrays)
HWY_POP_ATTRIBUTES

std::optional<headway::cpu::Kernels> headway::cpu::with_bfloat16(Kernels avx512) {
  if (!__builtin_cpu_supports("avx512bf16")) return std::nullopt;
  avx512.multiply_in_blocks = rounded::multiply;
  avx512.strips = {rounded::pack_panels, rounded::multiply_strip, 2};
  avx512.multiply_idly = rounded::multiply_idly;
  return avx512;
}

bool headway::cpu::bfloat16_is_faster() { return __builtin_cpu_is("amd"); }

#else

std::optional<headway::cpu::Kernels> headway::cpu::with_bfloat16(Kernels /*avx512*/) {
  return std::nullopt;
}

bool headway::cpu::bfloat16_is_faster() { return false; }

#endif
