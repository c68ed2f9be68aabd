// Attention for one head, a block of queries at a time. Within a block, each pass goes over a few
// keys at a time, whose scores are then in the first-level cache for all of its steps. The backward
// pass finds the weights again from each query's log-sum-exp.
#include <optional>

#include "backend/cpu/simd/distance_term.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

template <typename Body>
HWY_INLINE void for_each_group(Range keys, const Body& body) {
  constexpr int64_t kKeysInGroup = 96;
  for (int64_t key = keys.begin; key < keys.end; key += kKeysInGroup)
    body(Range{key, std::min(key + kKeysInGroup, keys.end)});
}

// Calls body(the place of a vector of scores, its key) for the queries from `r` on.
template <typename Body>
HWY_INLINE void for_each_score(int64_t r, Range keys, const Body& body) {
#pragma GCC unroll 2
  for (int64_t key = keys.begin; key < keys.end; ++key) body(key * kScoreStride + r, key);
}

// The same for those of `keys` that are not among `others`.
template <typename Body>
HWY_INLINE void for_each_outside(int64_t r, Range keys, Range others, const Body& body) {
  const Range inside = overlap(keys, others);
  for_each_score(r, {keys.begin, inside.begin}, body);
  for_each_score(r, {inside.end, keys.end}, body);
}

// A head's keys or values. If many blocks read them they are brought together, because where they
// are they lie in few of the caches' sets.
struct KeyRows {
  KeyRows(const AttentionHead& head, const float* x, int64_t columns, float* memory)
      : apart{x, head.heads * columns},
        width(columns),
        copy(head.queries > 4 * kQueryBlock && head.heads > 1 ? memory : nullptr),
        rows(copy == nullptr ? apart : Matrix{copy, width}) {}

  void gather(Range keys) const {
    if (copy != nullptr)
      copy_rows(apart.from(keys.begin, 0), keys.size(), width, copy + keys.begin * width, width);
  }

  Matrix apart;
  int64_t width;
  float* copy;
  Matrix rows;
};

// The keys of `block` beyond those that were `reached`, which then include them. Keys are read only
// as they are reached, so that they can be fetched during the block before.
Range reach(const QueryBlock& block, int64_t& reached) {
  const int64_t before = std::exchange(reached, std::max(reached, block.keys.end));
  return {before, reached};
}

// The scores of one head, which both passes have to find in the same way.
class Scores {
 public:
  Scores(const AttentionHead& head, ScratchParts& take)
      : head_(head),
        sizes_(head),
        scales_first_(head.bias.data != nullptr || !(head.scale > 0)),
        k_(head, head.k, head.key_width, take(sizes_.of_keys())),
        values_(take(sizes_.scores())),
        spare_(take(sizes_.scores())),
        query_memory_(take(sizes_.of_queries())) {
    if (head.relative) distances_.emplace(head, take);
  }

  void start(const QueryBlock& block, Range new_keys) {
    k_.gather(new_keys);
    const Matrix q{head_.q, head_.heads * head_.key_width};
    queries_.emplace(head_, q.from(block.first, 0).transposed(), head_.key_width, block.count,
                     query_memory_);
    if (distances_) distance_terms_ = distances_->find(block);
  }

  // They are minus infinity where a key is masked for only some queries of a vector.
  void find(const QueryBlock& block, Range keys, Upcoming& upcoming) const {
    find_scores(block, keys, k_.rows, *queries_, values_, upcoming);
    if (distances_) scale_and_add(block, keys, 1, distance_terms_);
    if (scales_first_) {
      scale_and_add(block, keys, head_.scale,
                    head_.bias.data == nullptr ? Matrix{} : head_.bias.from(block.first, 0));
    }
    float* const scores = values_;
    for (int64_t r = 0; r < block.count; r += kLanes) {
      const Floats begin = load(&block.begin[r]);
      const Floats end = load(&block.end[r]);
      for_each_outside(r, overlap(keys, block.any[r / kLanes]), block.all[r / kLanes],
                       [=](int64_t at, int64_t key) HWY_ATTR {
                         const Floats here = splat(static_cast<float>(key));
                         store(hn::IfThenElse(hn::And(begin <= here, here < end), load(scores + at),
                                              splat(-kInfinity)),
                               scores + at);
                       });
    }
  }

  [[nodiscard]] float* values() const { return values_; }
  [[nodiscard]] float* spare() const { return spare_; }
  [[nodiscard]] const Matrix& k() const { return k_.rows; }
  [[nodiscard]] const std::optional<DistanceTerm>& distances() const { return distances_; }
  // What they still have to be multiplied by. That saves a pass, where it keeps their order.
  [[nodiscard]] float late_scale() const { return scales_first_ ? 1 : head_.scale; }

 private:
  // `terms` are [query, key], or null.
  void scale_and_add(const QueryBlock& block, Range keys, float scale, const Matrix& terms) const {
    const bool adds = terms.data != nullptr;
    if (adds)
      transpose(terms.data + keys.begin, terms.row_stride, block.count, keys.size(), spare_,
                kScoreStride);
    float* const scores = values_;
    const float* const turned = spare_;
    for (int64_t r = 0; r < block.count; r += kLanes) {
      for_each_score(r, overlap(keys, block.any[r / kLanes]), [=](int64_t at, int64_t) HWY_ATTR {
        const Floats term = adds ? load(turned + (at - keys.begin * kScoreStride)) : splat(0);
        store(hn::MulAdd(load(scores + at), splat(scale), term), scores + at);
      });
    }
  }

  const AttentionHead& head_;
  AttentionScratch sizes_;
  bool scales_first_;
  KeyRows k_;
  float* values_;
  float* spare_;
  float* query_memory_;
  std::optional<Panels> queries_;
  std::optional<DistanceTerm> distances_;
  Matrix distance_terms_;
};

void raise_tops(const QueryBlock& block, Range keys, const float* scores, PerQuery& tops) {
  for (int64_t r = 0; r < block.count; r += kLanes) {
    Floats top = load(&tops[r]);
    Floats other = top;  // two chains take turns, to hide the latency of each
    for_each_score(r, overlap(keys, block.any[r / kLanes]), [&](int64_t at, int64_t) HWY_ATTR {
      top = std::exchange(other, hn::Max(top, load(scores + at)));
    });
    store(hn::Max(top, other), &tops[r]);
  }
}

// Zeroes what no query of a vector sees, as the products may read it.
void clear_unseen(const QueryBlock& block, Range keys, float* scores) {
  for (int64_t r = 0; r < block.count; r += kLanes) {
    for_each_outside(r, keys, block.any[r / kLanes],
                     [=](int64_t at, int64_t) HWY_ATTR { store(splat(0), scores + at); });
  }
}

// Turns scores into weights that still lack their share, and adds them to the totals.
void exponentiate(const QueryBlock& block, Range keys, const PerQuery& tops, float scale,
                  float* scores, PerQuery& totals) {
  for (int64_t r = 0; r < block.count; r += kLanes) {
    const Floats top = load(&tops[r]);
    Floats total = load(&totals[r]);
    for_each_score(r, overlap(keys, block.any[r / kLanes]), [&](int64_t at, int64_t) HWY_ATTR {
      const Floats weight = exp2_bounded((load(scores + at) - top) * splat(scale * kLog2E));
      store(weight, scores + at);
      total = total + weight;
    });
    store(total, &totals[r]);
  }
  clear_unseen(block, keys, scores);
}

void drop_weights(const AttentionHead& head, const QueryBlock& block, Range keys, float* weights) {
  const int64_t apart = head.heads * head.keys;
  const Words offsets = hn::Iota(kWords, 0) * hn::Set(kWords, static_cast<uint32_t>(apart));
  const Floats rate = splat(head.dropout);
  const Floats gain = splat(1 / (1 - head.dropout));
  const RowNoise stream = head.noise;
  for (int64_t r = 0; r < block.count; r += kLanes) {
    const int64_t first = head.first_element + (block.first + r) * apart;
    for_each_score(r, overlap(keys, block.any[r / kLanes]), [=](int64_t at, int64_t key) HWY_ATTR {
      const Floats kept = hn::IfThenZeroElse(noise(stream, first + key, offsets) < rate, gain);
      store(load(weights + at) * kept, weights + at);
    });
  }
}

// Gives the mixed values their shares, which is less work than giving them to the weights.
void finish_outputs(const AttentionHead& head, const QueryBlock& block, const PerQuery& tops,
                    const PerQuery& totals, const Matrix& mixed) {
  const int64_t width = head.value_width;
  for (int64_t r = 0; r < block.count; ++r) {
    const int64_t row = (block.first + r) * head.heads;
    const float share = 1 / std::max(totals[r], kLeastTotal);
    const float* const from = mixed.from(r, 0).data;
    float* const to = head.output + row * width;
    for (int64_t j = 0; j < width; j += kLanes)
      store_first(load(from + j) * splat(share), to + j, width - j);
    if (head.totals == nullptr) continue;
    head.totals[2 * row] = tops[r];
    head.totals[2 * row + 1] = share;
  }
}

// Turns scores into weights, and adds each weight times its gradient to the means.
void restore_weights(const QueryBlock& block, Range keys, const PerQuery& tops,
                     const PerQuery& shares, float scale, float* scores, const float* gradients,
                     PerQuery& means) {
  for (int64_t r = 0; r < block.count; r += kLanes) {
    const Floats top = load(&tops[r]);
    const Floats share = load(&shares[r]);
    Floats mean = load(&means[r]);
    for_each_score(r, overlap(keys, block.any[r / kLanes]), [&](int64_t at, int64_t) HWY_ATTR {
      const Floats weight = exp2_bounded((load(scores + at) - top) * splat(scale * kLog2E)) * share;
      store(weight, scores + at);
      mean = hn::MulAdd(weight, load(gradients + at), mean);
    });
    store(mean, &means[r]);
  }
  clear_unseen(block, keys, scores);
}

// to = `scale` times the gradients of the scores, from those of the weights.
void softmax_backward(const QueryBlock& block, Range keys, const PerQuery& means, float scale,
                      const float* weights, const float* gradients, float* to) {
  for (int64_t r = 0; r < block.count; r += kLanes) {
    const Floats mean = load(&means[r]);
    for_each_score(r, overlap(keys, block.any[r / kLanes]), [=](int64_t at, int64_t) HWY_ATTR {
      store(load(weights + at) * (load(gradients + at) - mean) * splat(scale), to + at);
    });
  }
  clear_unseen(block, keys, to);
}

void add_to_bias(const AttentionHead& head, const QueryBlock& block, Range keys,
                 const float* d_scores) {
  std::array<float, kQueryBlock * kLanes> turned{};
  for (int64_t key = keys.begin; key < keys.end; key += kLanes) {
    const int64_t count = std::min(kLanes, keys.end - key);
    transpose(d_scores + key * kScoreStride, kScoreStride, count, block.count, turned.data(),
              kLanes);
    for (int64_t r = 0; r < block.count; ++r) {
      float* const to = head.d_bias + (block.first + r) * head.keys + key;
      store_first(load(to) + load(&turned[r * kLanes]), to, count);
    }
  }
}

// Some of a head's rows, in a tensor that may be null. Short sequences are mostly in a cache.
void ask_for_rows(const AttentionHead& head, const float* x, Range rows, int64_t width,
                  Upcoming& upcoming) {
  if (x != nullptr && head.queries > 2 * kQueryBlock)
    upcoming.add(Matrix{x, head.heads * width}.from(rows.begin, 0), rows.size(), width);
}

// What the block after this one starts by reading, if it reaches as many more keys as it has
// queries. After the last block comes the first of the next head.
void ask_for_next_block(const AttentionHead& head, const QueryBlock& block, int64_t reached,
                        Upcoming& upcoming) {
  const bool next_head = block.first + block.count == head.queries;
  const auto ask = [&](const float* x, int64_t first, int64_t rows, int64_t width) {
    if (x == nullptr) return;
    if (next_head) first = 0;
    ask_for_rows(head, next_head ? x + width : x, {first, std::min(first + kQueryBlock, rows)},
                 width, upcoming);
  };
  ask(head.q, block.first + block.count, head.queries, head.key_width);
  ask(head.d_output, block.first + block.count, head.queries, head.value_width);
  ask(head.k, reached, head.keys, head.key_width);
  ask(head.v, reached, head.keys, head.value_width);
}

}  // namespace

void attend(const AttentionHead& head, float* scratch) {
  // The backward pass has to find the very scores that the totals are of.
  if (head.queries == 1 && head.dropout == 0 && head.totals == nullptr)
    return attend_once(head, scratch);
  const AttentionScratch sizes(head);
  ScratchParts take{scratch};
  Scores scores(head, take);
  const Panels values(head, head.keys, head.value_width, take(sizes.of_keys()));
  float* const weights = scores.values();
  float* const mixed = take(sizes.of_queries());
  Upcoming upcoming;
  int64_t reached = 0;

  for (int64_t first = 0; first < head.queries; first += kQueryBlock) {
    const QueryBlock block(head, first);
    upcoming.clear();
    const Range new_keys = reach(block, reached);
    ask_for_rows(head, head.output, {first, first + block.count}, head.value_width, upcoming);
    ask_for_next_block(head, block, reached, upcoming);
    scores.start(block, new_keys);
    values.pack({head.v, head.heads * head.value_width}, new_keys);
    PerQuery tops;
    tops.fill(kLowestTop);
    for_each_group(block.keys, [&](Range keys) {
      scores.find(block, keys, upcoming);
      raise_tops(block, keys, weights, tops);
    });
    PerQuery totals{};
    std::fill_n(mixed, block.count * sizes.width, 0.0F);
    for_each_group(block.keys, [&](Range keys) {
      exponentiate(block, keys, tops, scores.late_scale(), weights, totals);
      if (head.dropout > 0) drop_weights(head, block, keys, weights);
      mix_keys(block, keys, weights, values, mixed, sizes.width, upcoming);
    });
    finish_outputs(head, block, tops, totals, {mixed, sizes.width});
  }
}

void attend_backward(const AttentionHead& head, float* scratch) {
  const AttentionScratch sizes(head);
  const Matrix q{head.q, head.heads * head.key_width};
  const Matrix d_output{head.d_output, head.heads * head.value_width};
  ScratchParts take{scratch};
  Scores scores(head, take);
  const Panels k(head, head.keys, head.key_width, take(sizes.of_keys()));
  const KeyRows v(head, head.v, head.value_width, take(sizes.of_keys()));
  float* const weights = scores.values();
  float* const gradients = take(sizes.scores());
  float* const d_q = take(sizes.of_queries());
  float* const d_k = take(sizes.of_keys());
  float* const d_v = take(sizes.of_keys());
  const auto clear_sums = [&](Range keys) {
    for (float* const sums : {d_k, d_v})
      std::fill_n(sums + keys.begin * sizes.width, keys.size() * sizes.width, 0.0F);
  };
  const auto write_sums = [&](Range keys) {
    write_rows(head, {d_k + keys.begin * sizes.width, sizes.width}, keys, head.key_width, head.d_k);
    write_rows(head, {d_v + keys.begin * sizes.width, sizes.width}, keys, head.value_width,
               head.d_v);
  };
  Range written;
  Upcoming upcoming;
  int64_t reached = 0;

  for (int64_t first = 0; first < head.queries; first += kQueryBlock) {
    const QueryBlock block(head, first);
    upcoming.clear();
    const Range rows{first, first + block.count};
    const Range new_keys = reach(block, reached);
    if (rows.end == head.queries) written = block.keys;
    ask_for_rows(head, head.d_q, rows, head.key_width, upcoming);
    ask_for_next_block(head, block, reached, upcoming);
    clear_sums(new_keys);
    v.gather(new_keys);
    ScratchParts own = take;
    const Panels queries(head, q.from(first, 0), block.count, head.key_width,
                         own(sizes.of_queries()));
    scores.start(block, new_keys);
    k.pack(scores.k(), new_keys);
    const Panels d_outputs(head, d_output.from(first, 0), block.count, head.value_width,
                           own(sizes.of_queries()));
    const Panels d_across(head, d_output.from(first, 0).transposed(), head.value_width, block.count,
                          own(sizes.of_queries()));
    PerQuery tops{};
    PerQuery shares{};
    for (int64_t r = 0; r < block.count; ++r) {
      tops[r] = head.totals[2 * (first + r) * head.heads];
      shares[r] = head.totals[2 * (first + r) * head.heads + 1];
    }
    PerQuery means{};
    for_each_group(block.keys, [&](Range keys) {
      find_scores(block, keys, v.rows, d_across, gradients, upcoming);
      if (head.dropout > 0) drop_weights(head, block, keys, gradients);
      scores.find(block, keys, upcoming);
      restore_weights(block, keys, tops, shares, scores.late_scale(), weights, gradients, means);
    });
    std::fill_n(d_q, block.count * sizes.width, 0.0F);
    for_each_group(block.keys, [&](Range keys) {
      if (rows.end == head.queries) {
        upcoming.clear();
        ask_for_rows(head, head.d_k, keys, head.key_width, upcoming);
        ask_for_rows(head, head.d_v, keys, head.value_width, upcoming);
      }
      if (head.d_bias != nullptr) {
        softmax_backward(block, keys, means, 1, weights, gradients, scores.spare());
        add_to_bias(head, block, keys, scores.spare());
      }
      softmax_backward(block, keys, means, head.scale, weights, gradients, gradients);
      if (head.dropout > 0) drop_weights(head, block, keys, weights);
      if (head.d_q != nullptr) mix_keys(block, keys, gradients, k, d_q, sizes.width, upcoming);
      if (head.d_k != nullptr)
        spread_queries(block, keys, gradients, queries, d_k, sizes.width, upcoming);
      if (head.d_v != nullptr)
        spread_queries(block, keys, weights, d_outputs, d_v, sizes.width, upcoming);
      if (rows.end == head.queries) write_sums(keys);
    });
    write_rows(head, {d_q, sizes.width}, rows, head.key_width, head.d_q);
    if (scores.distances()) scores.distances()->take_gradients(block, gradients, d_q);
  }
  if (scores.distances()) scores.distances()->finish_gradients();
  clear_sums({reached, head.keys});
  write_sums({0, written.begin});
  write_sums({written.end, head.keys});
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
