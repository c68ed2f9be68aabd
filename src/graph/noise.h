// The meaning of the `random` primitive. A value depends on the seed, the step, the node's stream,
// the row's place in the whole batch and the element's place in the row. It does not depend on
// threads, on how the batch is split, or on what ran before.
#pragma once

#include <array>
#include <cstdint>

#include "base/numbers.h"

namespace headway {

// The contents of the key tensor.
using NoiseKey = std::array<int32_t, 4>;

constexpr NoiseKey noise_key(uint64_t seed, int64_t step, int64_t first_row) {
  const uint64_t bits = fold_in(fold_in(seed, 0), step);
  return {static_cast<int32_t>(bits), static_cast<int32_t>(bits >> 32U),
          static_cast<int32_t>(first_row), 0};
}

struct RowNoise {
  uint32_t first = 0;
  uint32_t second = 0;
};

constexpr RowNoise row_noise(const int32_t* key, int64_t stream, int64_t batch_row) {
  const uint64_t step =
      uint64_t{static_cast<uint32_t>(key[1])} << 32U | static_cast<uint32_t>(key[0]);
  const uint64_t bits = fold_in(fold_in(step, stream), key[2] + batch_row);
  return {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32U)};
}

constexpr std::array<uint32_t, 3> kNoiseMultipliers = {0x9E3779B1U, 0x85EBCA6BU, 0xC2B2AE35U};

// Uniform in [0, 1) with 24 bits. It uses only 32-bit operations, which every SIMD unit has.
constexpr float noise_at(RowNoise row, uint32_t element) {
  uint32_t x = (element + row.first) * kNoiseMultipliers[0];
  x = (x ^ (x >> 16U) ^ row.second) * kNoiseMultipliers[1];
  x = (x ^ (x >> 13U)) * kNoiseMultipliers[2];
  return static_cast<float>(x >> 8U) * 0x1p-24F;
}

}  // namespace headway
