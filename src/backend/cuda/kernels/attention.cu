// Attention in bfloat16 on the tensor cores, which never stores the scores. It is given `kPass`,
// `kKeyWidth` and `kValueWidth` (multiples of 8), `kTile`, `kBiased`, `kBiasByQuery`,
// `kLearnsBias` and `kDrops`.
//
// A block has 64 rows of one head, 16 to a warp, and the rows of the other side pass by in tiles of
// `kTile`. The backward pass runs once for the queries and once for the keys, so that no two blocks
// add to the same gradient.

enum Pass { kForward, kToQueries, kToKeys };

constexpr int kThreads = 128;
constexpr int kOwnRows = 64;
constexpr float kLog2E = 1.44269504F;

// What one pass tells the next about a query, which sees the keys from `begin` to before `end`.
struct alignas(16) Note {
  float log_total;  // to base 2
  float mean_slope;
  int begin;
  int end;
};

// One head of one sequence, in a tensor [batch, steps, heads, kWidth].
template <int kWidth, typename Item = const Bfloat16>
struct Rows {
  Item* data;
  int count;
  int heads;

  __device__ Item* at(int row, int column) const {
    return data + Count{row} * heads * kWidth + column;
  }
};

// A lane has columns 2 (lane % 4) and the next of every 8, in rows lane / 4 and 8 further on.
__device__ inline int lane_row(int half) {
  return threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4 + 8 * half;
}
__device__ inline int lane_column(int group) { return 8 * group + threadIdx.x % 4 * 2; }

template <int kWidth>
constexpr int kPadded = (kWidth + 15) / 16 * 16;

// A warp's 16 rows, as the left factor of a product.
template <int kWidth>
struct Factor {
  unsigned pairs[kPadded<kWidth> / 16][4];

  __device__ void read(const Rows<kWidth>& from, int first) {
#pragma unroll
    for (int i = 0; i < kPadded<kWidth> / 4; ++i) {
      const int row = first + lane_row(i % 2);
      pairs[i / 4][i % 4] =
          row < from.count && i / 2 * 8 < kWidth
              ? *reinterpret_cast<const unsigned*>(from.at(row, lane_column(i / 2)))
              : 0;
    }
  }
};

// The padding spreads a column over the banks.
template <int kWidth>
struct alignas(16) Tile {
  Bfloat16 items[kTile][kPadded<kWidth> + 8];

  __device__ void fetch(const Rows<kWidth>& from, int first) {
    constexpr int kAcross = kPadded<kWidth> / 8;
#pragma unroll
    for (int done = 0; done < kTile * kAcross; done += kThreads) {
      const int row = (done + threadIdx.x) / kAcross;
      const int column = (done + threadIdx.x) % kAcross * 8;
      const bool inside = first + row < from.count && column < kWidth;
      if (done + kThreads <= kTile * kAcross || row < kTile)
        start_copy(&items[row][column], inside ? from.at(first + row, column) : from.data, inside);
    }
  }
};

// A warp's 16 rows of a product.
template <int kWidth>
struct Sums {
  static constexpr int kGroups = kPadded<kWidth> / 8;
  float values[kGroups][4] = {};

  // Adds the product of each of its own rows with each of the tile's.
  template <int kDepth>
  __device__ void add_scores(const Factor<kDepth>& own, const Tile<kDepth>& tile) {
    const int lane = threadIdx.x % kWarp;
#pragma unroll
    for (int k = 0; k < kPadded<kDepth> / 16; ++k) {
#pragma unroll
      for (int n = 0; n < kGroups; n += 2) {
        unsigned right[4];
        load_fragments<false>(
            right, &tile.items[8 * n + lane % 8 + lane / 16 * 8][16 * k + lane / 8 % 2 * 8]);
        multiply_fragments(values[n], own.pairs[k], right[0], right[1]);
        multiply_fragments(values[n + 1], own.pairs[k], right[2], right[3]);
      }
    }
  }

  // Adds the tile's rows, each times its weight.
  __device__ void add_mixed(const Sums<kTile>& weights, const Tile<kWidth>& tile) {
    const int lane = threadIdx.x % kWarp;
#pragma unroll
    for (int k = 0; k < kTile / 16; ++k) {
      unsigned left[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* const pair = weights.values[2 * k + i / 2] + i % 2 * 2;
        left[i] = round_pair(pair[0], pair[1]);
      }
#pragma unroll
      for (int n = 0; n < kGroups; n += 2) {
        unsigned right[4];
        load_fragments<true>(right, &tile.items[16 * k + lane % 16][8 * n + lane / 16 * 8]);
        multiply_fragments(values[n], left, right[0], right[1]);
        multiply_fragments(values[n + 1], left, right[2], right[3]);
      }
    }
  }

  // Calls visit(value, half, column, its number among the lane's values).
  template <typename Visit>
  __device__ void each(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i)
      visit(values[i / 4][i % 4], i / 2 % 2, lane_column(i / 4) + i % 2, i);
  }
  __device__ float& operator[](int i) { return values[i / 4][i % 4]; }

  __device__ void write(const Rows<kWidth, Bfloat16>& to, int first, float factor) const {
#pragma unroll
    for (int i = 0; i < kWidth / 4; ++i) {
      const int row = first + lane_row(i % 2);
      const float* const pair = values[i / 2] + i % 2 * 2;
      if (row < to.count) {
        *reinterpret_cast<unsigned*>(to.at(row, lane_column(i / 2))) =
            round_pair(pair[0] * factor, pair[1] * factor);
      }
    }
  }
};

struct Head {
  Rows<kKeyWidth> queries;
  Rows<kKeyWidth> keys;
  Rows<kValueWidth> values;
  Rows<kValueWidth> d_mixed;
  int number;  // among the heads
  float scale;
  const float* bias;
  int bias_stride;
  Key noise;
  float rate;

  // To base 2. Beyond the ends it is of no use, but safe to ask for.
  __device__ float logit(float score, int query, int key) const {
    if constexpr (!kBiased) return score * (scale * kLog2E);
    const int row = kBiasByQuery ? min(query, queries.count - 1) : 0;
    return fmaf(score, scale * kLog2E,
                bias[Count{row} * bias_stride + min(key, keys.count - 1)] * kLog2E);
  }

  __device__ float kept(float x, int query, int key) const {
    if constexpr (!kDrops) return x;
    const unsigned row = query * queries.heads + number;
    return noise_at(noise, row * keys.count + key) < rate ? 0 : x * (1 / (1 - rate));
  }
};

// The tiles that hold every thread's range.
struct Span {
  int begin;
  int end;

  __device__ Span(int own_begin, int own_end)
      : begin(int(-combine_lanes<kThreads, false>(-widen(own_begin))) / kTile * kTile),
        end(int(combine_lanes<kThreads, false>(widen(own_end)))) {}

  // Fetches each tile while the one before is used.
  template <typename Fetch, typename Use>
  __device__ void stream(const Fetch& fetch, const Use& use) const {
    if (begin < end) fetch(begin, 0);
    for (int first = begin, side = 0; first < end; first += kTile, side ^= 1) {
      finish_copies();
      __syncthreads();
      if (first + kTile < end) fetch(first + kTile, side ^ 1);
      use(first, side);
    }
  }
};

// Calls use(the logits, the first key, the keys, the values) for each tile that the queries see.
template <typename Use>
__device__ inline void stream_keys(const Head& head, int first, const Note (&notes)[2],
                                   const Use& use) {
  __shared__ Tile<kKeyWidth> keys[2];
  __shared__ Tile<kValueWidth> values[2];
  Factor<kKeyWidth> queries;
  queries.read(head.queries, first);
  const int all_begin = max(notes[0].begin, notes[1].begin);
  const int all_end = min(notes[0].end, notes[1].end);
  Span(min(notes[0].begin, notes[1].begin), max(notes[0].end, notes[1].end))
      .stream(
          [&](int key, int side) {
            keys[side].fetch(head.keys, key);
            values[side].fetch(head.values, key);
          },
          [&](int key, int side) {
            Sums<kTile> logits;
            logits.add_scores(queries, keys[side]);
            logits.each([&](float& x, int half, int column, int) {
              x = head.logit(x, first + lane_row(half), key + column);
            });
            if (key < all_begin || key + kTile > all_end) {
              logits.each([&](float& x, int half, int column, int) {
                if (key + column < notes[half].begin || key + column >= notes[half].end)
                  x = lowest();
              });
            }
            use(logits, key, keys[side], values[side]);
          });
}

__device__ inline void forward(const Head& head, int first, Note (&notes)[2],
                               const Rows<kValueWidth, Bfloat16>& to) {
  Sums<kValueWidth> mixed;
  float tops[2] = {-1e30F, -1e30F};
  float totals[2] = {};
  stream_keys(
      head, first, notes,
      [&](Sums<kTile>& weights, int key, const Tile<kKeyWidth>&, const Tile<kValueWidth>& values) {
        float shrink[2] = {tops[0], tops[1]};
        weights.each([&](float x, int half, int, int) { tops[half] = fmaxf(tops[half], x); });
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          tops[half] = combine_lanes<4, false>(tops[half]);
          shrink[half] = exp2f(shrink[half] - tops[half]);
          totals[half] *= shrink[half];
        }
        weights.each([&](float& x, int half, int column, int) {
          x = exp2f(x - tops[half]);
          totals[half] += x;
          x = head.kept(x, first + lane_row(half), key + column);
        });
        mixed.each([&](float& x, int half, int, int) { x *= shrink[half]; });
        mixed.add_mixed(weights, values);
      });
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float total = larger(combine_lanes<4, true>(totals[half]), 1e-10F);
    notes[half].log_total = tops[half] + log2f(total);
    totals[half] = 1 / total;
  }
  mixed.each([&](float& x, int half, int, int) { x *= totals[half]; });
  mixed.write(to, first, 1);
}

// `d_logits` is this head's part of [batch, queries, heads, keys], or null.
__device__ inline void to_queries(const Head& head, int first, Note (&notes)[2],
                                  const Rows<kValueWidth>& mixed_rows,
                                  const Rows<kKeyWidth, Bfloat16>& to, float* d_logits) {
  Factor<kValueWidth> d_mixed;
  Factor<kValueWidth> mixed;
  d_mixed.read(head.d_mixed, first);
  mixed.read(mixed_rows, first);
  float dots[2] = {};
#pragma unroll
  for (int i = 0; i < kPadded<kValueWidth> / 4; ++i) {
    const unsigned a = mixed.pairs[i / 4][i % 4];
    const unsigned b = d_mixed.pairs[i / 4][i % 4];
    dots[i % 2] += low_of(a) * low_of(b) + high_of(a) * high_of(b);
  }
  notes[0].mean_slope = combine_lanes<4, true>(dots[0]);
  notes[1].mean_slope = combine_lanes<4, true>(dots[1]);

  Sums<kKeyWidth> d_queries;
  stream_keys(head, first, notes,
              [&](Sums<kTile>& logits, int key, const Tile<kKeyWidth>& keys,
                  const Tile<kValueWidth>& values) {
                Sums<kTile> slopes;
                slopes.add_scores(d_mixed, values);
                slopes.each([&](float& x, int half, int column, int i) {
                  const int query = first + lane_row(half);
                  x = exp2f(logits[i] - notes[half].log_total) *
                      (head.kept(x, query, key + column) - notes[half].mean_slope);
                  if (kLearnsBias && query < to.count && key + column < head.keys.count)
                    d_logits[Count{query} * to.heads * head.keys.count + key + column] = x;
                });
                d_queries.add_mixed(slopes, keys);
              });
  d_queries.write(to, first, head.scale);
}

// Here the rows of every product are keys, and its columns queries.
__device__ inline void to_keys(const Head& head, int first, const Note* all_notes,
                               const Rows<kKeyWidth, Bfloat16>& to_d_keys,
                               const Rows<kValueWidth, Bfloat16>& to_d_values) {
  __shared__ Tile<kKeyWidth> queries[2];
  __shared__ Tile<kValueWidth> d_mixed[2];
  __shared__ Note notes[2][kTile];
  Factor<kKeyWidth> keys;
  Factor<kValueWidth> values;
  keys.read(head.keys, first);
  values.read(head.values, first);
  int begin = head.queries.count;
  int end = 0;
  for (int query = threadIdx.x; query < head.queries.count; query += kThreads) {
    const Note note = all_notes[query];
    if (note.begin >= first + kOwnRows || note.end <= first) continue;
    begin = min(begin, query);
    end = query + 1;
  }

  Sums<kKeyWidth> d_keys;
  Sums<kValueWidth> d_values;
  const auto fetch = [&](int query, int side) {
    queries[side].fetch(head.queries, query);
    d_mixed[side].fetch(head.d_mixed, query);
    const bool inside = query + threadIdx.x < head.queries.count;
    if (threadIdx.x < kTile)
      start_copy(&notes[side][threadIdx.x], all_notes + (inside ? query + threadIdx.x : 0), inside);
  };
  Span(begin, end).stream(fetch, [&](int query, int side) {
    Sums<kTile> weights;
    Sums<kTile> slopes;
    weights.add_scores(keys, queries[side]);
    slopes.add_scores(values, d_mixed[side]);
    weights.each([&](float& x, int half, int column, int i) {
      const Note note = notes[side][column];
      const int key = first + lane_row(half);
      const float logit = head.logit(x, query + column, key) - note.log_total;
      x = exp2f(key >= note.begin && key < note.end ? logit : lowest());
      slopes[i] = x * (head.kept(slopes[i], query + column, key) - note.mean_slope);
      x = head.kept(x, query + column, key);
    });
    d_values.add_mixed(weights, d_mixed[side]);
    d_keys.add_mixed(slopes, queries[side]);
  });
  d_keys.write(to_d_keys, first, head.scale);
  d_values.write(to_d_values, first, 1);
}

// The results are the mixed values; or the queries' gradient; or the keys' and the values'. The
// first two passes leave notes, [batch, heads, queries], for the next.
extern "C" __global__ void __launch_bounds__(kThreads)
    attention_kernel(Bfloat16* result, Bfloat16* second_result, Note* new_notes, float* d_logits,
                     const Note* old_notes, const Bfloat16* q, const Bfloat16* k, const Bfloat16* v,
                     const Bfloat16* mixed, const Bfloat16* d_mixed, Count queries, Count keys,
                     Count heads, float scale, const float* lows, Count low_batch, Count low_time,
                     const float* highs, Count high_batch, Count high_time, const float* bias,
                     Count bias_batch, Count bias_time, Count bias_head, const int* noise_key,
                     Count stream, float rate) {
  const int t = queries;
  const int s = keys;
  const int n = heads;
  const int blocks = ((kPass == kToKeys ? s : t) + kOwnRows - 1) / kOwnRows;
  const int h = blockIdx.x / blocks % n;
  const Count b = blockIdx.x / blocks / n;
  // Under a causal mask, the blocks with the most to do start first.
  const int first =
      (kPass == kToKeys ? blockIdx.x % blocks : blocks - 1 - blockIdx.x % blocks) * kOwnRows;
  const Count query_row = b * t * n + h;
  const Count key_row = b * s * n + h;
  const Head head{{q + query_row * kKeyWidth, t, n},
                  {k + key_row * kKeyWidth, s, n},
                  {v + key_row * kValueWidth, s, n},
                  {d_mixed + query_row * kValueWidth, t, n},
                  h,
                  scale,
                  bias + b * bias_batch + h * bias_head,
                  int(bias_time),
                  kDrops ? row_noise(noise_key, stream, b) : 0,
                  rate};
  const Count first_note = (b * n + h) * t;
  if constexpr (kPass == kToKeys) {
    return to_keys(head, first, old_notes + first_note, {result + key_row * kKeyWidth, s, n},
                   {second_result + key_row * kValueWidth, s, n});
  }

  Note notes[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int query = min(first + lane_row(half), t - 1);
    const auto clamped = [&](float key) { return int(fminf(fmaxf(key, 0), widen(s))); };
    notes[half] = kPass == kForward
                      ? Note{0, 0, clamped(-floorf(-lows[b * low_batch + query * low_time])),
                             clamped(floorf(highs[b * high_batch + query * high_time]) + 1)}
                      : old_notes[first_note + query];
  }
  if constexpr (kPass == kForward) {
    forward(head, first, notes, {result + query_row * kValueWidth, t, n});
  } else {
    to_queries(head, first, notes, {mixed + query_row * kValueWidth, t, n},
               {result + query_row * kKeyWidth, t, n}, d_logits + query_row * s);
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (threadIdx.x % 4 == 0 && first + lane_row(half) < t)
      new_notes[first_note + first + lane_row(half)] = notes[half];
  }
}
