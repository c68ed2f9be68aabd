// The products of four rows of stored weights by four activations, added to a sum for each column.
// Both kinds give the same integers. `Levels` are a block's activations as that kind reads them.
#pragma once

#include "backend/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

using BlockLevels = std::array<int8_t, kBlockSide>;

// The four bytes that are number `quad`, in every lane.
HWY_INLINE Integers splat_quad(const void* bytes, int64_t quad) {
  int32_t word = 0;
  std::memcpy(&word, static_cast<const char*>(bytes) + 4 * quad, sizeof word);
  return hn::Set(kIntegers, word);
}

// In 16 bits, the even rows and then the odd ones. x86's product of bytes would saturate.
struct WidenedDot {
  struct Levels {
    std::array<int16_t, kBlockSide / 2> even;
    std::array<int16_t, kBlockSide / 2> odd;
  };

  static HWY_INLINE void arrange(const BlockLevels& from, Levels& to) {
#pragma omp simd
    for (int64_t i = 0; i < kBlockSide / 2; ++i) {
      to.even[i] = int16_t{from[2 * i]};
      to.odd[i] = int16_t{from[2 * i + 1]};
    }
  }

  static HWY_INLINE Integers add(Integers sum, Words weights, const Levels& levels, int64_t quad) {
#if HWY_TARGET == HWY_SCALAR
    int32_t total = 0;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      total += static_cast<int32_t>(hn::GetLane(weights) >> (8 * i) & 255U) *
               (i % 2 == 0 ? levels.even : levels.odd)[2 * quad + i / 2];
    }
    return sum + hn::Set(kIntegers, total);
#else
    const hn::Repartition<int16_t, decltype(kIntegers)> shorts;
    const Words low_bytes = hn::Set(kWords, 0x00FF00FFU);
    Integers second = hn::Zero(kIntegers);
    Integers first = hn::ReorderWidenMulAccumulate(
        kIntegers, hn::BitCast(shorts, weights & low_bytes),
        hn::BitCast(shorts, splat_quad(levels.even.data(), quad)), hn::Zero(kIntegers), second);
    first = hn::ReorderWidenMulAccumulate(
        kIntegers, hn::BitCast(shorts, hn::ShiftRight<8>(weights) & low_bytes),
        hn::BitCast(shorts, splat_quad(levels.odd.data(), quad)), first, second);
    return sum + hn::RearrangeToOddPlusEven(first, second);
#endif
  }
};

#if HWY_TARGET == HWY_AVX3
// VNNI's one instruction, which Highway 1.0 lacks. As assembly it needs no build of its own.
struct VnniDot {
  using Levels = BlockLevels;

  static bool is_supported() { return __builtin_cpu_supports("avx512vnni") != 0; }

  static HWY_INLINE void arrange(const BlockLevels& from, Levels& to) { to = from; }

  static HWY_INLINE Integers add(Integers sum, Words weights, const Levels& levels, int64_t quad) {
    __m512i total = sum.raw;
    asm("vpdpbusd %2, %1, %0"
        : "+v"(total)
        : "v"(weights.raw), "v"(splat_quad(levels.data(), quad).raw));
    return Integers{total};
  }
};
#endif

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
