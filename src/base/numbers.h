// Integer helpers and counter-based random numbers.
#pragma once

#include <cstdint>

namespace headway {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t round_up(int64_t value, int64_t unit) { return ceil_div(value, unit) * unit; }

// Folds `value` into `key` with SplitMix64's finaliser. Every random choice in Headway is a chain
// of these from the seed, so there is no generator state to save.
constexpr uint64_t fold_in(uint64_t key, uint64_t value) {
  uint64_t z = key + (value + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27U)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31U);
}

// Uniform in [0, 1).
constexpr double unit_interval(uint64_t bits) { return static_cast<double>(bits >> 11U) * 0x1p-53; }

}  // namespace headway
