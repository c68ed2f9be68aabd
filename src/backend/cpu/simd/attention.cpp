// Attention for one head, a tile of queries at a time. Only the keys that a strip of queries can
// see are multiplied. The backward pass finds the weights again from each query's log-sum-exp.
#include <hwy/cache_control.h>

#include <optional>

#include "backend/cpu/simd/register_tile.h"
#include "backend/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

Range visible_keys(const AttentionHead& head, int64_t query) {
  const float first = std::max(std::ceil(*head.first.from(query, 0).data), 0.0F);
  const float last =
      std::min(std::floor(*head.last.from(query, 0).data), static_cast<float>(head.keys - 1));
  if (!(first <= last)) return {};
  return {static_cast<int64_t>(first), static_cast<int64_t>(last) + 1};
}

Range hull(Range a, Range b) {
  if (a.size() == 0 || b.size() == 0) return a.size() == 0 ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

Range widen(Range range, int64_t unit) {
  return {range.begin / unit * unit, round_up(range.end, unit)};
}

// How many keys any query reaches. In decoding, the rest of the cache is never read.
int64_t keys_in_use(const AttentionHead& head) {
  Range all;
  for (int64_t query = 0; query < head.queries; ++query) all = hull(all, visible_keys(head, query));
  return all.end;
}

// Up to kQueryTile queries, and the keys that `keys_of` says they see.
struct QueryTile {
  QueryTile(const AttentionHead& head, int64_t first_query,
            Range (*keys_of)(const AttentionHead&, int64_t) = visible_keys)
      : first(first_query), count(std::min(kQueryTile, head.queries - first_query)) {
    for (int64_t r = 0; r < count; ++r) {
      rows[r] = keys_of(head, first + r);
      strips[r / kTileRows] = hull(strips[r / kTileRows], rows[r]);
      keys = hull(keys, rows[r]);
    }
  }

  int64_t first;
  int64_t count;
  std::array<Range, kQueryTile> rows{};
  std::array<Range, kQueryTile / kTileRows> strips{};
  Range keys;
};

// The right operand of a product, packed.
struct Panels {
  const StripKernels& products;
  const float* data;
  int64_t depth;

  [[nodiscard]] int64_t stride() const {
    return (depth + products.terms - 1) / products.terms * kTileColumns;
  }
  // Where a sum may start that takes in `term`.
  [[nodiscard]] int64_t start_for(int64_t term) const { return term & -products.terms; }
  [[nodiscard]] const float* from_term(int64_t start) const {
    return data + start * (products.terms == 1 ? kTileColumns : kTileColumns / 2);
  }
};

// Packs the first `rows` rows of x [rows, width]: as it is or transposed.
Panels pack_rows(const AttentionHead& head, const Matrix& x, int64_t rows, int64_t width,
                 float* memory) {
  head.products.pack_panels(x, rows, width, memory);
  return {head.products, memory, rows};
}

Panels pack_transposed(const AttentionHead& head, const Matrix& x, int64_t rows, int64_t width,
                       float* memory) {
  return pack_rows(head, x.transposed(), width, rows, memory);
}

// scores [query, key] = x [query, :] . y [key, :], for whole panels of visible keys.
void find_scores(const QueryTile& tile, const Matrix& x, const Panels& y, float* scores,
                 int64_t stride) {
  const int64_t apart = y.stride();
  for (int64_t r = 0; r < tile.count; r += kTileRows) {
    const Range keys = widen(tile.strips[r / kTileRows], kTileColumns);
    y.products.multiply({x.from(tile.first + r, 0),
                         y.data + keys.begin / kTileColumns * apart,
                         apart,
                         scores + r * stride + keys.begin,
                         stride,
                         std::min(kTileRows, tile.count - r),
                         keys.size(),
                         y.depth,
                         false,
                         {x.from(tile.first + r + kQueryTile, 0).data, x.row_stride, y.depth}});
  }
}

// out [query, :] = the sum over keys of weights [query, key] * y [key, :].
void mix_keys(const QueryTile& tile, const Matrix& weights, const Panels& y, int64_t width,
              float* out, int64_t out_stride) {
  const int64_t apart = y.stride();
  for (int64_t r = 0; r < tile.count; r += kTileRows) {
    const Range keys = tile.strips[r / kTileRows];
    const int64_t start = y.start_for(keys.begin);
    y.products.multiply({weights.from(r, start),
                         y.from_term(start),
                         apart,
                         out + (tile.first + r) * out_stride,
                         out_stride,
                         std::min(kTileRows, tile.count - r),
                         width,
                         keys.end - start,
                         false,
                         {out + (tile.first + r + kTileRows) * out_stride, out_stride, width}});
  }
}

// out [key, :] += the sum over queries of weights [query, key] * x [query, :].
void spread_queries(const QueryTile& tile, const Matrix& weights, const Panels& x, int64_t width,
                    float* out, int64_t out_stride) {
  const int64_t apart = x.stride();
  int64_t query = 0;  // those before it see none of the keys from here on
  for (int64_t key = tile.keys.begin; key < tile.keys.end; key += kTileRows) {
    while (tile.rows[query].end <= key) ++query;
    const int64_t start = x.start_for(query);
    x.products.multiply(
        {weights.from(start, key).transposed(), x.from_term(start), apart, out + key * out_stride,
         out_stride, std::min(kTileRows, tile.keys.end - key), width, tile.count - start, true});
  }
}

void clear_outside(float* row, Range kept, Range all) {
  for (int64_t j = all.begin; j < kept.begin; j += kLanes) store(splat(0), row + j);
  for (int64_t j = std::max(kept.end, all.begin); j < all.end; j += kLanes)
    store(splat(0), row + j);
}

// Whether the scores are scaled before the softmax, and not within it.
bool scales_first(const AttentionHead& head) {
  return head.bias.data != nullptr || !(head.scale > 0);
}

// Adds the bias to a tile of scores, and masks the keys that share a vector with visible ones.
// Here and below each pass covers all rows, so that one row's end overlaps with the next row's
// work.
void finish_scores(const AttentionHead& head, const QueryTile& tile, float* scores,
                   int64_t stride) {
  for (int64_t r = 0; r < tile.count; ++r) {
    float* const row = scores + r * stride;
    const Range keys = tile.rows[r];
    const Range vectors = widen(keys, kLanes);
    if (keys.size() == 0) continue;
    if (scales_first(head)) {
      const float* const bias =
          head.bias.data == nullptr ? nullptr : head.bias.from(tile.first + r, 0).data;
      const Floats scale = splat(head.scale);
      for (int64_t j = vectors.begin; j < vectors.end; j += kLanes)
        store(hn::MulAdd(load(row + j), scale, bias == nullptr ? splat(0) : load(bias + j)),
              row + j);
    }
    float* const first = row + vectors.begin;
    store(hn::IfThenElse(hn::FirstN(kFloats, keys.begin - vectors.begin), splat(-kInfinity),
                         load(first)),
          first);
    const int64_t last = vectors.end - kLanes;
    store(first_lanes(load(row + last), keys.end - last, -kInfinity), row + last);
  }
}

// A query's weights are exp(score - top) * share.
struct Total {
  float top = 0;
  float share = 0;
};
using Totals = std::array<Total, kQueryTile>;

float* total_of(const AttentionHead& head, int64_t query) {
  return head.totals + query * head.heads * 2;
}

// Turns finished scores into weights that still lack their `share`. They are zero for every masked
// key of the strip.
Totals exponentiate(const AttentionHead& head, const QueryTile& tile, float* scores,
                    int64_t stride) {
  Totals totals;
  for (int64_t r = 0; r < tile.count; ++r) {
    const float* const row = scores + r * stride;
    const Range vectors = widen(tile.rows[r], kLanes);
    Floats top = splat(-1e30F);
    for (int64_t j = vectors.begin; j < vectors.end; j += kLanes) top = hn::Max(top, load(row + j));
    totals[r].top = max_of_lanes(top);
  }
  const Floats scale = splat(scales_first(head) ? 1 : head.scale);
  for (int64_t r = 0; r < tile.count; ++r) {
    float* const row = scores + r * stride;
    const Range vectors = widen(tile.rows[r], kLanes);
    const Floats top = splat(totals[r].top);
    Floats total = splat(0);
    for (int64_t j = vectors.begin; j < vectors.end; j += kLanes) {
      const Floats weight = exp_bounded((load(row + j) - top) * scale);
      store(weight, row + j);
      total = total + weight;
    }
    totals[r].share = 1 / std::max(sum_of_lanes(total), 1e-10F);
    clear_outside(row, vectors, widen(tile.strips[r / kTileRows], kLanes));
  }
  return totals;
}

// Gives the mixed values their shares, which is less work than giving them to the weights.
void finish_outputs(const AttentionHead& head, const QueryTile& tile, const Totals& totals) {
  for (int64_t r = 0; r < tile.count; ++r) {
    float* const row = head.output + (tile.first + r) * head.heads * head.value_width;
    for (int64_t j = 0; j < head.value_width; j += kLanes)
      store_first(load(row + j) * splat(totals[r].share), row + j, head.value_width - j);
    if (head.totals == nullptr) continue;
    total_of(head, tile.first + r)[0] = totals[r].top;
    total_of(head, tile.first + r)[1] = totals[r].share;
  }
}

// What dropout multiplies the weights of one query by, from key `j` on.
HWY_INLINE Floats kept(const AttentionHead& head, int64_t query, int64_t j) {
  const Floats draw = noise(head.noise, head.first_element + query * head.heads * head.keys + j);
  return hn::IfThenZeroElse(draw < splat(head.dropout), splat(1 / (1 - head.dropout)));
}

void drop_weights(const AttentionHead& head, const QueryTile& tile, float* weights,
                  int64_t stride) {
  for (int64_t r = 0; r < tile.count; ++r) {
    float* const row = weights + r * stride;
    const Range vectors = widen(tile.rows[r], kLanes);
    for (int64_t j = vectors.begin; j < vectors.end; j += kLanes) {
      store(load(row + j) * kept(head, tile.first + r, j), row + j);
    }
  }
}

// On entry `weights` are finished scores, and `gradients` are with respect to the weights before
// dropout. On exit they are those weights, and with respect to q . k; both are zero where masked.
void softmax_backward(const AttentionHead& head, const QueryTile& tile, float* weights,
                      float* gradients, int64_t stride) {
  std::array<float, kQueryTile> means{};
  const Floats late_scale = splat(scales_first(head) ? 1 : head.scale);
  for (int64_t r = 0; r < tile.count; ++r) {
    float* const row = weights + r * stride;
    const Range vectors = widen(tile.rows[r], kLanes);
    const Floats top = splat(total_of(head, tile.first + r)[0]);
    const Floats share = splat(total_of(head, tile.first + r)[1]);
    Floats mean = splat(0);
    for (int64_t j = vectors.begin; j < vectors.end; j += kLanes) {
      const Floats weight = exp_bounded((load(row + j) - top) * late_scale) * share;
      store(weight, row + j);
      mean = hn::MulAdd(weight, load(gradients + r * stride + j), mean);
    }
    means[r] = sum_of_lanes(mean);
    clear_outside(row, vectors, widen(tile.keys, kLanes));
  }
  const Floats scale = splat(head.scale);
  for (int64_t r = 0; r < tile.count; ++r) {
    float* const row = gradients + r * stride;
    float* const d_bias =
        head.d_bias == nullptr ? nullptr : head.d_bias + (tile.first + r) * head.keys;
    const Range vectors = widen(tile.rows[r], kLanes);
    for (int64_t j = vectors.begin; j < vectors.end; j += kLanes) {
      const Floats d_score = load(weights + r * stride + j) * (load(row + j) - splat(means[r]));
      store(d_score * scale, row + j);
      if (d_bias != nullptr) store_first(load(d_bias + j) + d_score, d_bias + j, head.keys - j);
    }
    clear_outside(row, vectors, widen(tile.keys, kLanes));
  }
}

void copy_rows(const float* from, int64_t from_stride, int64_t rows, int64_t width, float* to,
               int64_t to_stride) {
  for (int64_t r = 0; to != nullptr && r < rows; ++r) {
    for (int64_t j = 0; j < width; j += 16) hwy::Prefetch(to + (r + 8) * to_stride + j);
    for (int64_t j = 0; j < width; j += kLanes) {
      store_first(load(from + r * from_stride + j), to + r * to_stride + j, width - j);
    }
  }
}

// Key j of a query meets the distance key j + this.
int64_t distance_shift(const AttentionHead& head, int64_t query) {
  const float last =
      std::min(std::ceil(*head.last.from(query, 0).data), static_cast<float>(2 * head.keys));
  return last >= 0 ? head.keys - 1 - static_cast<int64_t>(last) : 0;
}

Range visible_distances(const AttentionHead& head, int64_t query) {
  const Range keys = visible_keys(head, query);
  const int64_t shift = distance_shift(head, query);
  const Range moved{std::max<int64_t>(keys.begin + shift, 0), keys.end + shift};
  return moved.size() > 0 ? moved : Range{};
}

// Transformer-XL's term. It is a second product over the same tile, whose rows are then moved so
// that distances line up with keys.
class DistanceTerm {
 public:
  DistanceTerm(const AttentionHead& head, float* scratch)
      : head_(head),
        sizes_(head),
        q_{head.distance_q, head.heads * head.key_width},
        scores_(scratch + sizes_.content()),
        across_(pack_transposed(head, {head.distance_k, q_.row_stride}, head.keys, head.key_width,
                                scores_ + sizes_.tile())),
        rows_(scores_ + sizes_.tile() + sizes_.panel()),
        d_k_(rows_ + sizes_.panel()) {
    if (head.d_output == nullptr) return;
    pack_rows(head, {head.distance_k, q_.row_stride}, head.keys, head.key_width, rows_);
    std::fill_n(d_k_, sizes_.panel(), 0.0F);
  }

  void add_to(int64_t first_query, float* scores) const {
    const QueryTile tile(head_, first_query, visible_distances);
    find_scores(tile, q_, across_, scores_, sizes_.tile_stride);
    for (int64_t r = 0; r < tile.count; ++r) {
      const float* const from = scores_ + r * sizes_.tile_stride;
      float* const to = scores + r * sizes_.tile_stride;
      const int64_t shift = distance_shift(head_, tile.first + r);
      // What this spills past the last key is masked afterwards.
      for (int64_t n = tile.rows[r].begin; n < tile.rows[r].end; n += kLanes)
        store(load(to + (n - shift)) + load(from + n), to + (n - shift));
    }
  }

  void take_gradients(int64_t first_query, const float* gradients) const {
    const QueryTile tile(head_, first_query, visible_distances);
    for (int64_t r = 0; r < tile.count; ++r) {
      float* const to = scores_ + r * sizes_.tile_stride;
      const Range own = tile.rows[r];
      std::fill(to + across_.start_for(tile.keys.begin), to + tile.keys.end, 0.0F);
      if (own.size() == 0) continue;
      const int64_t first_key = own.begin - distance_shift(head_, tile.first + r);
      std::copy_n(gradients + r * sizes_.tile_stride + first_key, own.size(), to + own.begin);
    }
    const Matrix moved{scores_, sizes_.tile_stride};
    if (head_.d_distance_q != nullptr)
      mix_keys(tile, moved, {head_.products, rows_, head_.keys}, head_.key_width,
               head_.d_distance_q, q_.row_stride);
    const Panels queries = pack_rows(head_, q_.from(tile.first, 0), tile.count, head_.key_width,
                                     d_k_ + sizes_.panel());
    spread_queries(tile, moved, queries, head_.key_width, d_k_, sizes_.width);
  }

  void finish_gradients() const {
    copy_rows(d_k_, sizes_.width, head_.keys, head_.key_width, head_.d_distance_k, q_.row_stride);
  }

 private:
  const AttentionHead& head_;
  AttentionScratch sizes_;
  Matrix q_;
  float* scores_;
  Panels across_;
  float* rows_;
  float* d_k_;
};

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

// The scores of kKeys keys from `k` on. It asks for their values and later keys meanwhile.
template <int kKeys>
HWY_INLINE void score_keys(const AttentionHead& head, const Matrix& k, const Matrix& v,
                           float* scores) {
  constexpr int64_t kKeysAhead = 8;
  Floats sums[kKeys];  // NOLINT(modernize-avoid-c-arrays): as in a tile
#pragma GCC unroll 4
  for (Floats& sum : sums) sum = splat(0);
  int64_t j = 0;
  for (; j + kLanes <= head.key_width; j += kLanes) {
#pragma GCC unroll 4
    for (int i = 0; i < kKeys; ++i)
      sums[i] = hn::MulAdd(load(head.q + j), load(k.data + i * k.row_stride + j), sums[i]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kKeys; ++i) {
    if (j < head.key_width)
      sums[i] =
          sums[i] + first_lanes(load(head.q + j) * load(k.from(i, j).data), head.key_width - j, 0);
    scores[i] = sum_of_lanes(sums[i]);
  }
  for (int64_t line = 0; line < head.key_width; line += 16) {
#pragma GCC unroll 4
    for (int i = 0; i < kKeys; ++i) {
      hwy::Prefetch(k.data + (kKeysAhead + i) * k.row_stride + line);
      hwy::Prefetch(v.data + i * v.row_stride + line);
    }
  }
}

// A step of decoding. The cache is read once and in place, as packing would cost more than it
// saves.
void attend_once(const AttentionHead& head, float* weights) {
  const QueryTile tile(head, 0);
  const Matrix k{head.k, head.heads * head.key_width};
  const Matrix v{head.v, head.heads * head.value_width};
  int64_t key = tile.keys.begin;
  for (; key + 4 <= tile.keys.end; key += 4)
    score_keys<4>(head, k.from(key, 0), v.from(key, 0), weights + key);
  for (; key < tile.keys.end; ++key)
    score_keys<1>(head, k.from(key, 0), v.from(key, 0), weights + key);
  finish_scores(head, tile, weights, 0);
  const Totals totals = exponentiate(head, tile, weights, 0);
  mix_once<8>(weights, tile.keys, v, head.value_width, head.output);
  finish_outputs(head, tile, totals);
}

}  // namespace

void attend(const AttentionHead& head, float* scratch) {
  // The backward pass has to find the very scores that the totals are of.
  if (head.queries == 1 && !head.relative && head.dropout == 0 && head.totals == nullptr)
    return attend_once(head, scratch);
  const AttentionScratch sizes(head);
  const int64_t key_stride = head.heads * head.key_width;
  const int64_t value_stride = head.heads * head.value_width;
  const int64_t used = keys_in_use(head);
  const Panels keys = pack_transposed(head, {head.k, key_stride}, used, head.key_width, scratch);
  const Panels values =
      pack_rows(head, {head.v, value_stride}, used, head.value_width, scratch + sizes.panel());
  float* const weights = scratch + 2 * sizes.panel();
  std::optional<DistanceTerm> distances;
  if (head.relative) distances.emplace(head, scratch);

  for (int64_t first = 0; first < head.queries; first += kQueryTile) {
    const QueryTile tile(head, first);
    find_scores(tile, {head.q, key_stride}, keys, weights, sizes.tile_stride);
    if (distances) distances->add_to(first, weights);
    finish_scores(head, tile, weights, sizes.tile_stride);
    const Totals totals = exponentiate(head, tile, weights, sizes.tile_stride);
    if (head.dropout > 0) drop_weights(head, tile, weights, sizes.tile_stride);
    mix_keys(tile, {weights, sizes.tile_stride}, values, head.value_width, head.output,
             value_stride);
    finish_outputs(head, tile, totals);
  }
}

void attend_backward(const AttentionHead& head, float* scratch) {
  const AttentionScratch sizes(head);
  const int64_t stride = sizes.tile_stride;
  const Matrix q{head.q, head.heads * head.key_width};
  const Matrix k{head.k, q.row_stride};
  const Matrix v{head.v, head.heads * head.value_width};
  const Matrix d_output{head.d_output, v.row_stride};
  const int64_t used = keys_in_use(head);
  const Panels keys_across = pack_transposed(head, k, used, head.key_width, scratch);
  const Panels values_across =
      pack_transposed(head, v, used, head.value_width, scratch + sizes.panel());
  const Panels keys = pack_rows(head, k, used, head.key_width, scratch + 2 * sizes.panel());
  float* const d_k = scratch + 3 * sizes.panel();
  float* const d_v = d_k + sizes.panel();
  float* const weights = d_v + sizes.panel();
  float* const gradients = weights + sizes.tile();
  float* const query_rows = gradients + sizes.tile();
  std::fill_n(d_k, 2 * sizes.panel(), 0.0F);
  std::optional<DistanceTerm> distances;
  if (head.relative) distances.emplace(head, scratch);

  for (int64_t first = 0; first < head.queries; first += kQueryTile) {
    const QueryTile tile(head, first);
    const Panels queries =
        pack_rows(head, q.from(first, 0), tile.count, head.key_width, query_rows);
    const Panels d_outputs = pack_rows(head, d_output.from(first, 0), tile.count, head.value_width,
                                       query_rows + sizes.query_panel());
    find_scores(tile, q, keys_across, weights, stride);
    if (distances) distances->add_to(first, weights);
    finish_scores(head, tile, weights, stride);
    find_scores(tile, d_output, values_across, gradients, stride);
    if (head.dropout > 0) drop_weights(head, tile, gradients, stride);
    softmax_backward(head, tile, weights, gradients, stride);
    if (distances) distances->take_gradients(first, gradients);
    if (head.dropout > 0) drop_weights(head, tile, weights, stride);
    if (head.d_q != nullptr)
      mix_keys(tile, {gradients, stride}, keys, head.key_width, head.d_q, q.row_stride);
    spread_queries(tile, {gradients, stride}, queries, head.key_width, d_k, sizes.width);
    spread_queries(tile, {weights, stride}, d_outputs, head.value_width, d_v, sizes.width);
  }
  if (distances) distances->finish_gradients();
  copy_rows(d_k, sizes.width, head.keys, head.key_width, head.d_k, k.row_stride);
  copy_rows(d_v, sizes.width, head.keys, head.value_width, head.d_v, v.row_stride);
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
