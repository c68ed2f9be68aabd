// Transformer-XL's term in attention's scores. It is a second product, held as [query, distance],
// whose rows are then moved so that distances line up with keys.
#pragma once

#include "backend/cpu/simd/query_block.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

class DistanceTerm {
 public:
  DistanceTerm(const AttentionHead& head, ScratchParts& take)
      : head_(head),
        sizes_(head),
        q_{head.distance_q, head.heads * head.key_width},
        by_distance_(take(sizes_.scores())),
        by_key_(take(sizes_.scores())),
        d_k_(take(sizes_.of_keys())),
        queries_(take(sizes_.of_queries())),
        across_(head, {head.distance_k, 1, q_.row_stride}, head.key_width, head.keys,
                take(sizes_.of_keys())),
        rows_(head, {head.distance_k, q_.row_stride}, head.d_output == nullptr ? 0 : head.keys,
              head.key_width, take(sizes_.of_keys())) {
    if (head.d_output != nullptr) std::fill_n(d_k_, sizes_.of_keys(), 0.0F);
  }

  // The block's terms, as [query, key].
  Matrix find(const QueryBlock& block) {
    all_ = {};
    for (int64_t r = 0; r < block.count; ++r) {
      met_[r] = distances_of(head_, block.first + r);
      all_ = hull(all_, met_[r].rows);
    }
    all_.begin -= all_.begin % 2;
    for (int64_t first = 0; first < block.count; first += kTileRows) {
      const Range strip{first, std::min(first + kTileRows, block.count)};
      across_.multiply(q_.from(block.first + first, 0), strip.size(), {0, head_.key_width},
                       met_by(strip), by_distance_ + first * sizes_.keys, sizes_.keys, false);
    }
    for (int64_t r = 0; r < block.count; ++r) {
      move_row(by_distance_ + r * sizes_.keys + met_[r].rows.begin, keys_of(r), block.keys,
               by_key_ + r * sizes_.keys);
    }
    return {by_key_, sizes_.keys};
  }

  // Of the block that was last found. `gradients` are [key, query], and `sums` is room for a row
  // for each query.
  void take_gradients(const QueryBlock& block, const float* gradients, float* sums) const {
    transpose(gradients + block.keys.begin * kScoreStride, kScoreStride, block.keys.size(),
              block.count, by_key_ + block.keys.begin, sizes_.keys);
    for (int64_t r = 0; r < block.count; ++r) {
      move_row(by_key_ + r * sizes_.keys + met_[r].first_key, met_[r].rows, all_,
               by_distance_ + r * sizes_.keys);
    }
    const Matrix moved{by_distance_, sizes_.keys};
    const Range width{0, head_.key_width};
    if (head_.d_distance_q != nullptr) {
      for (int64_t first = 0; first < block.count; first += kTileRows) {
        const Range strip{first, std::min(first + kTileRows, block.count)};
        rows_.multiply(moved.from(first, 0), strip.size(), met_by(strip), width,
                       sums + first * sizes_.width, sizes_.width, false);
      }
      write_rows(head_, {sums, sizes_.width}, {block.first, block.first + block.count}, width.end,
                 head_.d_distance_q);
    }
    Panels(head_, q_.from(block.first, 0), block.count, width.end, queries_)
        .multiply(moved.from(0, all_.begin).transposed(), all_.size(), {0, block.count}, width,
                  d_k_ + all_.begin * sizes_.width, sizes_.width, true);
  }

  void finish_gradients() const {
    write_rows(head_, {d_k_, sizes_.width}, {0, head_.keys}, head_.key_width, head_.d_distance_k);
  }

 private:
  // to [own] = the values at `from`, and the rest of to [whole] is zero.
  static void move_row(const float* from, Range own, Range whole, float* to) {
    own = overlap(whole, own);
    std::fill(to + whole.begin, to + own.begin, 0.0F);
    std::copy_n(from, own.size(), to + own.begin);
    std::fill(to + own.end, to + whole.end, 0.0F);
  }

  [[nodiscard]] Range keys_of(int64_t r) const {
    return {met_[r].first_key, met_[r].first_key + met_[r].rows.size()};
  }

  [[nodiscard]] Range met_by(Range queries) const {
    Range rows;
    for (int64_t r = queries.begin; r < queries.end; ++r) rows = hull(rows, met_[r].rows);
    return rows;
  }

  const AttentionHead& head_;
  AttentionScratch sizes_;
  Matrix q_;
  float* by_distance_;
  float* by_key_;
  float* d_k_;
  float* queries_;
  Panels across_;
  Panels rows_;
  std::array<Distances, kQueryBlock> met_{};
  Range all_;
};

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
