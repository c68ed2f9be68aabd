// Vectors and their arithmetic for one instruction set.
//
// The build compiles this folder once for each set, into the namespace HEADWAY_ISA. The set is
// enabled for the functions between Highway's two markers only, never by a compiler flag, so inline
// functions from other headers stay safe to share with code that runs anywhere.
#pragma once

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::CappedTag<int32_t, 16> kIntegers;
constexpr hn::CappedTag<uint32_t, 16> kWords;
using Floats = hn::Vec<decltype(kFloats)>;
using Integers = hn::Vec<decltype(kIntegers)>;
using Words = hn::Vec<decltype(kWords)>;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr float kInfinity = std::numeric_limits<float>::infinity();

void multiply(const Product& product, const Blocking& blocking, float* scratch);
// With the result of pack_panels for its `b`.
void multiply_packed(const Product& p);
void store_block(const float* values, const StoredPanels& panels, int64_t row, int64_t column);
void read_block(const StoredPanels& panels, int64_t row, int64_t column, float* values,
                int64_t stride);
void read_column(const StoredPanels& panels, int64_t column, float* values);
void multiply_stored(const Product& p, const StoredPanels& b, float* scratch);
void attend(const AttentionHead& head, float* scratch);
// For one query, without dropout or totals.
void attend_once(const AttentionHead& head, float* scratch);
void attend_backward(const AttentionHead& head, float* scratch);
void cross_entropy(const LossRows& rows);
int32_t largest_sum(const float* a, const float* b, int64_t count);
void run_tiles(const VectorProgram& program, const TileRun& run);
double multiply_idly(int64_t rounds);
float read_idly(const float* data, int64_t count);

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats value, float* to) { hn::StoreU(value, kFloats, to); }

template <typename Half>
HWY_INLINE Floats load_halves(const uint8_t* line, int64_t column) {
  const hn::Rebind<uint16_t, decltype(kFloats)> bits;
  const hn::Rebind<Half, decltype(kFloats)> halves;
  return hn::PromoteTo(
      kFloats,
      hn::BitCast(halves, hn::LoadU(bits, reinterpret_cast<const uint16_t*>(line) + column)));
}

// Stores the first `count` lanes, or all if there are no more than that.
HWY_INLINE void store_first(Floats value, float* to, int64_t count) {
  if (count >= kLanes) return store(value, to);
  std::array<float, kLanes> lanes{};
  store(value, lanes.data());
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
}

// The first `count` lanes of `value`, then `rest`.
HWY_INLINE Floats first_lanes(Floats value, int64_t count, float rest) {
  return hn::IfThenElse(hn::FirstN(kFloats, std::min(count, kLanes)), value, splat(rest));
}

HWY_INLINE float sum_of_lanes(Floats x) { return hn::GetLane(hn::SumOfLanes(kFloats, x)); }
HWY_INLINE float max_of_lanes(Floats x) { return hn::GetLane(hn::MaxOfLanes(kFloats, x)); }

// Unlike the hardware's, these pass on a NaN from either side.
HWY_INLINE Floats maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
}
HWY_INLINE Floats minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b);
}

// e^x for x up to 89, to about 2 units in the last place. Highway's own turns NaN into 0, which
// would hide divergence. Results below 2^-125 are exactly 0.
HWY_INLINE Floats exp_bounded(Floats x) {
  x = hn::IfThenElse(x < splat(-87.3F), splat(-87.3F), x);
  // Adding 1.5 * 2^23 rounds to an integer n, left in the low bits as the exponent field of
  // 2^(n-1).
  const Floats rounder = splat(12582912.0F + 126.0F);
  const Floats rounded = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Floats n = rounded - rounder;
  const Floats r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  // Twice e^r, by a polynomial fitted on |r| <= ln(2) / 2.
  Floats p = hn::MulAdd(splat(2 * 0.0082902967F), r, splat(2 * 0.0418979593F));
  p = hn::MulAdd(p, r, splat(2 * 0.1666763659F));
  p = hn::MulAdd(p, r, splat(2 * 0.4999914931F));
  p = hn::MulAdd(p, r, splat(2 * 0.9999997070F));
  p = hn::MulAdd(p, r, splat(2));
  return p * hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, rounded)));
}

constexpr float kLog2E = std::numbers::log2e_v<float>;

// 2^x for x up to 127, which is cheaper. As e^y it is for a softmax only: rounding y log2(e) costs
// accuracy far from 0, where a weight no longer counts.
HWY_INLINE Floats exp2_bounded(Floats x) {
  // Each polynomial is fitted to 2^r on the range of its r.
  const auto polynomial = [](Floats r, const std::array<float, 5>& terms) HWY_ATTR {
    Floats sum = splat(terms[0]);
#pragma GCC unroll 5
    for (size_t i = 1; i <= terms.size(); ++i)
      sum = hn::MulAdd(sum, r, splat(i < terms.size() ? terms[i] : 1));
    return sum;
  };
#if HWY_TARGET <= HWY_AVX3
  // Highway lacks these two, which give x - floor(x) and multiply by 2^floor(x).
  const Floats r{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  const Floats power =
      polynomial(r, {0.00186713057F, 0.00901702925F, 0.0557999139F, 0.24016445F, 0.693151312F});
  return Floats{_mm512_maskz_scalef_ps(0xFFFF, power.raw, x.raw)};
#else
  x = hn::IfThenElse(x < splat(-127), splat(-127), x);
  const Floats rounder = splat(12582912.0F + 127.0F);
  const Floats rounded = x + rounder;
  return polynomial(x - (rounded - rounder),
                    {0.00132647272F, 0.00967151281F, 0.0555073374F, 0.240222421F, 0.693146978F}) *
         hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, rounded)));
#endif
}

HWY_INLINE Floats exp(Floats x) { return exp_bounded(hn::IfThenElse(x > splat(89), splat(89), x)); }
HWY_INLINE Floats sigmoid(Floats x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

// The vector form of noise_at, for the elements that lie `offsets` after `first`.
HWY_INLINE Floats noise(RowNoise row, int64_t first, Words offsets) {
  auto x = (offsets + hn::Set(kWords, static_cast<uint32_t>(first) + row.first)) *
           hn::Set(kWords, kNoiseMultipliers[0]);
  x = (x ^ hn::ShiftRight<16>(x) ^ hn::Set(kWords, row.second)) *
      hn::Set(kWords, kNoiseMultipliers[1]);
  x = (x ^ hn::ShiftRight<13>(x)) * hn::Set(kWords, kNoiseMultipliers[2]);
  return hn::ConvertTo(kFloats, hn::BitCast(kIntegers, hn::ShiftRight<8>(x))) * splat(0x1p-24F);
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
