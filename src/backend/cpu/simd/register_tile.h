// The innermost loop of every matrix product, and the packing that feeds it.
#pragma once

#include "backend/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

// The sums of one tile stay in registers: 12 of 16 vectors, or 24 of AVX-512's 32. There a strip
// goes in two halves over two panels at a time, which takes fewer loads and is a seventh faster.
constexpr int64_t kTileRows = kLanes == 16 ? 12 : 6;
constexpr int64_t kRowsAtOnce = 6;
constexpr int64_t kTileColumns = 2 * kLanes;
static_assert(kRowUnit % kTileRows == 0 && kColumnUnit % kTileColumns == 0);

// to [columns, rows] = from [rows, columns]. Zeros fill up the last vector of each row that is
// written.
void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride);

// Packs b [depth, columns] as panels of kTileColumns columns, each [depth, kTileColumns] and
// padded with zeros. Panel p starts at p * depth * kTileColumns.
void pack_panels(const Matrix& b, int64_t depth, int64_t columns, float* panels);

void multiply_strip(const Strip& strip);

// Memory to bring into the second-level cache meanwhile: `step` floats for each row of a panel.
struct Fetch {
  const float* from = nullptr;
  int64_t step = 0;
};

void multiply_strip_and_fetch(const Strip& strip, Fetch fetch);

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
