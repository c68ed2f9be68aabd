// How a matrix of weights [depth, columns] lies in memory, in each storage type.
//
// It is cut into panels of 32 columns, and each panel into blocks of 32 rows, padded with zeros. So
// a product reads one stream. A block holds:
//   bf16, f16  [32 rows][32 columns]
//   q8         [8][32 columns] words, each with four rows of one column as bytes, plus 128;
//              then a bfloat16 scale for each column
//   q4         [4][32 columns] words, whose low nibbles are four rows, plus 8, and whose high ones
//              are the next four; then the scales
// The columns of q8 are rotated first (simd/rotation.h).
// A panel of f32 is that of Kernels::pack_panels, with no padding in its depth.
#pragma once

#include "base/numbers.h"
#include "base/storage.h"

namespace headway::cpu {

constexpr int64_t kBlockSide = kPanelWidth;

// Without its scales.
constexpr int64_t block_value_bytes(Storage storage) {
  constexpr int64_t kValues = kBlockSide * kBlockSide;
  switch (storage) {
    case Storage::f32: return 4 * kValues;
    case Storage::q8: return kValues;
    case Storage::q4: return kValues / 2;
    default: return 2 * kValues;
  }
}

constexpr int64_t block_bytes(Storage storage) {
  return block_value_bytes(storage) + (is_quantised(storage) ? 2 * kBlockSide : 0);
}

// What is added to a level to store it without a sign.
constexpr int zero_level(Storage storage) { return storage == Storage::q8 ? 128 : 8; }

struct StoredPanels {
  uint8_t* data = nullptr;
  Storage storage = Storage::f32;
  int64_t depth = 0;

  [[nodiscard]] int64_t panel_bytes() const {
    return storage == Storage::f32 ? 4 * depth * kBlockSide
                                   : ceil_div(depth, kBlockSide) * block_bytes(storage);
  }
  // The block with that row and column. For f32, the row has to be 0.
  [[nodiscard]] uint8_t* block(int64_t row, int64_t column) const {
    return data + column / kBlockSide * panel_bytes() + row / kBlockSide * block_bytes(storage);
  }
};

// A product rounds so many rows of its left operand at a time, each block into so many floats.
constexpr int64_t kRoundedRows = 48;
constexpr int64_t kRoundedBlockFloats = 18;

constexpr int64_t stored_product_scratch(int64_t depth) {
  return kRoundedRows * ceil_div(depth, kBlockSide) * kRoundedBlockFloats;
}

}  // namespace headway::cpu
