// The products of four rows of stored weights by four activations, added to a sum for each column.
// `Levels` are a block's activations as each kind reads them.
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

// What most kinds do: a block's sum is a plain integer throughout, and its levels are as they come.
struct PlainDot {
  using Levels = BlockLevels;
  static constexpr bool kLimitsPairs = false;

  static HWY_INLINE void arrange(const BlockLevels& from, Levels& to) { to = from; }
  static HWY_INLINE Integers begin(int32_t start) { return hn::Set(kIntegers, start); }
  static HWY_INLINE Integers end(Integers sum, int32_t /*start*/) { return sum; }
};

// For any processor. In 16 bits, the even rows and then the odd ones.
struct WidenedDot : PlainDot {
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

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// These use x86's product of bytes, which Highway 1.0 lacks. They are assembly, or the compiler
// would put off the sums and run out of registers.
constexpr hn::Repartition<int16_t, decltype(kIntegers)> kShorts;

// Two neighbours' products are summed in 16 bits, which holds them if their levels' sum is within
// 128.
struct ByteDot : PlainDot {
  static constexpr bool kLimitsPairs = true;

  static HWY_INLINE Integers add(Integers sum, Words weights, const Levels& levels, int64_t quad) {
    auto total = sum.raw;
    auto products = weights.raw;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(total), "=&v"(products)
        : "v"(weights.raw), "v"(splat_quad(levels.data(), quad).raw), "v"(hn::Set(kShorts, 1).raw));
    return Integers{total};
  }
};

// For weights of 4 bits, each half of a lane holds a whole block's sum: 16 * 15 * 127 < 2^15.
struct NibbleDot : PlainDot {
  static HWY_INLINE Integers begin(int32_t /*start*/) { return hn::Zero(kIntegers); }

  static HWY_INLINE Integers add(Integers sum, Words weights, const Levels& levels, int64_t quad) {
    auto total = sum.raw;
    auto products = weights.raw;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(total), "=&v"(products)
        : "v"(weights.raw), "v"(splat_quad(levels.data(), quad).raw));
    return Integers{total};
  }

  static HWY_INLINE Integers end(Integers sum, int32_t start) {
    Integers second = hn::Zero(kIntegers);
    return hn::ReorderWidenMulAccumulate(kIntegers, hn::BitCast(kShorts, sum), hn::Set(kShorts, 1),
                                         hn::Set(kIntegers, start), second);
  }
};
#else
using ByteDot = WidenedDot;
using NibbleDot = WidenedDot;
#endif

#if HWY_TARGET == HWY_AVX3
// VNNI's one instruction, which Highway 1.0 lacks. As assembly it needs no build of its own.
struct VnniDot : PlainDot {
  static bool is_supported() { return __builtin_cpu_supports("avx512vnni") != 0; }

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
