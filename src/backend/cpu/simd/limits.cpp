// Loops that do nothing but multiply or read, to find what the machine can do at best.
#include "backend/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

double multiply_idly(int64_t rounds) {
  constexpr int kChains = 12;
  Floats sums[kChains];  // NOLINT(modernize-avoid-c-arrays): see register_tile.cpp
  for (int i = 0; i < kChains; ++i) sums[i] = splat(static_cast<float>(i));
  const Floats factor = splat(1 / static_cast<float>(rounds));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  Floats total = splat(0);
  for (const Floats sum : sums) total = total + sum;
  // The sums are used, so that the compiler keeps them.
  return sum_of_lanes(total) < 0 ? 0 : 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

float read_idly(const float* data, int64_t count) {
  // Memory delivers more to several streams than to one.
  const int64_t quarter = count / (4 * kLanes) * kLanes;
  Floats even = splat(0);
  Floats odd = even;
  for (const float* const end = data + quarter; data < end; data += kLanes) {
    even = even + (load(data) + load(data + quarter));
    odd = odd + (load(data + 2 * quarter) + load(data + 3 * quarter));
  }
  return sum_of_lanes(even + odd);
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
