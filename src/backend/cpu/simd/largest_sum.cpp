#include "backend/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

int32_t largest_sum(const float* a, const float* b, int64_t count) {
  const auto sum_at = [&](int64_t j) HWY_ATTR { return load(a + j) + load(b + j); };
  Floats even = splat(-kInfinity);  // two chains hide the latency of each
  Floats odd = even;
  int64_t j = 0;
  for (; j + 2 * kLanes <= count; j += 2 * kLanes) {
    even = hn::Max(even, sum_at(j));
    odd = hn::Max(odd, sum_at(j + kLanes));
  }
  for (; j < count; j += kLanes)
    even = hn::Max(even, first_lanes(sum_at(j), count - j, -kInfinity));
  const Floats top = splat(max_of_lanes(hn::Max(even, odd)));
  for (j = 0; j < count; j += kLanes) {
    const int64_t lane = hn::FindFirstTrue(kFloats, sum_at(j) == top);
    if (lane >= 0 && j + lane < count) return static_cast<int32_t>(j + lane);
  }
  return 0;  // there was a NaN
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
