#include <utility>

#include "backend/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

void cross_entropy(const LossRows& rows) {
  constexpr int64_t kPair = 2 * kLanes;  // two chains of sums hide the latency of each
  const int64_t padded = round_up(rows.classes, kPair);
  for (int64_t r = 0; r < std::ssize(rows.rows); ++r) {
    const int32_t at = rows.rows[r];
    float* const row = rows.logits + r * rows.stride;
    for (int64_t j = 0; rows.bias != nullptr && j < rows.classes; j += kLanes) {
      store(load(row + j) + load(rows.bias + j), row + j);
    }
    std::fill(row + rows.classes, row + padded, -kInfinity);
    const int32_t target = rows.targets[at];
    const bool has_target = target >= 0 && target < rows.classes;
    if (has_target && rows.own != nullptr) row[target] = rows.own[at];
    const float chosen = has_target ? row[target] : 0;

    Floats even = splat(-kInfinity);
    Floats odd = even;
    for (int64_t j = 0; j < padded; j += kPair) {
      even = hn::Max(even, load(row + j));
      odd = hn::Max(odd, load(row + j + kLanes));
    }
    const float top = max_of_lanes(hn::Max(even, odd));

    even = odd = splat(0);
    for (int64_t j = 0; j < padded; j += kPair) {
      const Floats first = exp2_bounded((load(row + j) - splat(top)) * splat(kLog2E));
      const Floats second = exp2_bounded((load(row + j + kLanes) - splat(top)) * splat(kLog2E));
      store(first, row + j);
      store(second, row + j + kLanes);
      even = even + first;
      odd = odd + second;
    }
    const float total = sum_of_lanes(even + odd);
    const float log_total = std::log(total) + top;
    if (rows.loss != nullptr)
      rows.loss[at] = log_total - chosen + rows.z_loss * log_total * log_total;
    if (rows.d_loss == nullptr) continue;

    const Floats scale = splat(rows.d_loss[at] * (1 + 2 * rows.z_loss * log_total) / total);
    for (int64_t j = 0; j < padded; j += kLanes) store(load(row + j) * scale, row + j);
    if (has_target) row[target] -= rows.d_loss[at];
    const float d_own = has_target && rows.own != nullptr ? std::exchange(row[target], 0) : 0;
    if (rows.d_own != nullptr) rows.d_own[at] = d_own;
  }
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
