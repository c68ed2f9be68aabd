// Before a block of weights or activations is rounded, some of its signs are flipped and it goes
// through Hadamard's transform. Products stay the same, but one large value no longer makes the
// steps coarse for the other 31. Without the flips, a block of one sign would gain such a value.
#pragma once

#include "backend/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

// With 16 levels it does harm, as a scale that is fitted to the largest weights then spares none.
constexpr bool is_rotated(Storage storage) { return storage == Storage::q8; }

constexpr std::array<float, kBlockSide> kFlips = [] {
  std::array<float, kBlockSide> flips{};
  for (size_t i = 0; i < flips.size(); ++i) flips[i] = (0x9E3779B9U >> i & 1U) != 0 ? -1 : 1;
  return flips;
}();

// Down each column of [kBlockSide, kColumns]. Done twice, it multiplies by kBlockSide.
template <int64_t kColumns>
HWY_INLINE void hadamard(float* block) {
  for (int64_t apart = kColumns; apart < kBlockSide * kColumns; apart *= 2) {
    for (int64_t first = 0; first < kBlockSide * kColumns; first += 2 * apart) {
#pragma omp simd
      for (int64_t i = first; i < first + apart; ++i) {
        const float sum = block[i] + block[i + apart];
        block[i + apart] = block[i] - block[i + apart];
        block[i] = sum;
      }
    }
  }
}

// One block of activations, in kBlockSide / kLanes vectors.
HWY_INLINE void rotate(Floats* rotated) {
  constexpr int64_t kVectors = kBlockSide / kLanes;
#pragma GCC unroll 4
  for (int64_t v = 0; v < kVectors; ++v) {
    Floats x = rotated[v] * load(kFlips.data() + v * kLanes);
#pragma GCC unroll 4
    for (int32_t apart = 1; apart < kLanes; apart *= 2) {
      const Integers lane = hn::Iota(kIntegers, 0);
      const Integers bit = hn::Set(kIntegers, apart);
      const Floats sign =
          hn::IfThenElse(hn::RebindMask(kFloats, (lane & bit) == bit), splat(-1), splat(1));
      x = hn::MulAdd(x, sign,
                     apart == 1 ? hn::Reverse2(kFloats, x)
                                : hn::TableLookupLanes(x, hn::IndicesFromVec(kFloats, lane ^ bit)));
    }
    rotated[v] = x;
  }
#pragma GCC unroll 2
  for (int64_t apart = 1; apart < kVectors; apart *= 2) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      if ((v & apart) != 0) continue;
      const Floats sum = rotated[v] + rotated[v + apart];
      rotated[v + apart] = rotated[v] - rotated[v + apart];
      rotated[v] = sum;
    }
  }
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
