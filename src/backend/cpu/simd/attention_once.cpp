// Attention in a step of decoding. The cache is read once and in place, as packing would cost more
// than it saves.
#include <hwy/cache_control.h>

#include "backend/cpu/simd/query_block.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

// out [width] = the sum over keys of weights [key] * v [key, :], with kVectors sums in registers.
template <int kVectors>
HWY_INLINE void mix_once(const float* weights, Range keys, const Matrix& v, int64_t width,
                         float* out) {
  int64_t j = 0;
  for (; width - j > (kVectors - 1) * kLanes; j += kVectors * kLanes) {
    Floats sums[kVectors];  // NOLINT(modernize-avoid-c-arrays): as in a tile
#pragma GCC unroll 8
    for (Floats& sum : sums) sum = splat(0);
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      const float* const row = v.from(key, j).data;
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i)
        sums[i] = hn::MulAdd(splat(weights[key]), load(row + i * kLanes), sums[i]);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i)
      store_first(sums[i], out + j + i * kLanes, width - j - i * kLanes);
  }
  if constexpr (kVectors > 1) {
    if (j < width) mix_once<kVectors / 2>(weights, keys, v.from(0, j), width - j, out + j);
  }
}

// Adds to the scores of kKeys keys from `k` on. It asks for their values and later keys meanwhile.
template <int kKeys>
HWY_INLINE void score_keys(const float* q, int64_t width, const Matrix& k, const Matrix& v,
                           float* scores) {
  constexpr int64_t kKeysAhead = 8;
  Floats sums[kKeys];  // NOLINT(modernize-avoid-c-arrays): as in a tile
#pragma GCC unroll 4
  for (Floats& sum : sums) sum = splat(0);
  int64_t j = 0;
  for (; j + kLanes <= width; j += kLanes) {
#pragma GCC unroll 4
    for (int i = 0; i < kKeys; ++i)
      sums[i] = hn::MulAdd(load(q + j), load(k.data + i * k.row_stride + j), sums[i]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kKeys; ++i) {
    if (j < width)
      sums[i] = sums[i] + first_lanes(load(q + j) * load(k.from(i, j).data), width - j, 0);
    scores[i] += sum_of_lanes(sums[i]);
  }
  for (int64_t line = 0; line < width; line += 16) {
#pragma GCC unroll 4
    for (int i = 0; i < kKeys; ++i) {
      hwy::Prefetch(k.data + (kKeysAhead + i) * k.row_stride + line);
      hwy::Prefetch(v.data + i * v.row_stride + line);
    }
  }
}

void add_scores(const float* q, int64_t width, const Matrix& k, const Matrix& v, int64_t count,
                float* scores) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) score_keys<4>(q, width, k.from(i, 0), v.from(i, 0), scores + i);
  for (; i < count; ++i) score_keys<1>(q, width, k.from(i, 0), v.from(i, 0), scores + i);
}

// Turns scores into weights that still lack their share, and gives that.
float weigh_row(const AttentionHead& head, Range keys, float* scores) {
  Floats top = splat(kLowestTop);
  for (int64_t j = keys.begin; j < keys.end; j += kLanes) {
    const Floats bias = head.bias.data == nullptr ? splat(0) : load(head.bias.data + j);
    const Floats score = first_lanes(hn::MulAdd(load(scores + j), splat(head.scale), bias),
                                     keys.end - j, -kInfinity);
    store(score, scores + j);
    top = hn::Max(top, score);
  }
  top = hn::MaxOfLanes(kFloats, top);
  Floats total = splat(0);
  for (int64_t j = keys.begin; j < keys.end; j += kLanes) {
    const Floats weight = exp2_bounded((load(scores + j) - top) * splat(kLog2E));
    store(weight, scores + j);
    total = total + weight;
  }
  return 1 / std::max(sum_of_lanes(total), kLeastTotal);
}

}  // namespace

void attend_once(const AttentionHead& head, float* scratch) {
  const Range keys = visible_keys(head, 0);
  const Matrix k{head.k, head.heads * head.key_width};
  const Matrix v{head.v, head.heads * head.value_width};
  std::fill_n(scratch + keys.begin, keys.size(), 0.0F);
  add_scores(head.q, head.key_width, k.from(keys.begin, 0), v.from(keys.begin, 0), keys.size(),
             scratch + keys.begin);
  if (const Distances met = head.relative ? distances_of(head, 0) : Distances{};
      met.rows.size() > 0) {
    add_scores(head.distance_q, head.key_width,
               Matrix{head.distance_k, k.row_stride}.from(met.rows.begin, 0),
               v.from(met.first_key, 0), met.rows.size(), scratch + met.first_key);
  }
  const Floats share = splat(weigh_row(head, keys, scratch));
  mix_once<8>(scratch, keys, v, head.value_width, head.output);
  for (int64_t j = 0; j < head.value_width; j += kLanes)
    store_first(load(head.output + j) * share, head.output + j, head.value_width - j);
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
