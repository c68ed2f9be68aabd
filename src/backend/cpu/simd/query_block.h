// Which keys the queries of attention see, and the products that leave out the others.
//
// Scores are held as [key, query], so a vector has one score of each of several queries. A softmax
// then never combines the lanes of a vector, and costs no more for each score when rows are short.
#pragma once

#include "backend/cpu/simd/register_tile.h"
#include "backend/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

// These keep a query that sees nothing finite. Its weights are all zero.
constexpr float kLowestTop = -1e30F;
constexpr float kLeastTotal = 1e-10F;

// Either may be empty, and so may what `overlap` gives.
inline Range hull(Range a, Range b) {
  if (a.size() == 0 || b.size() == 0) return a.size() == 0 ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}
// It lies within `a`.
inline Range overlap(Range a, Range b) {
  const int64_t begin = std::clamp(b.begin, a.begin, a.end);
  return {begin, std::clamp(b.end, begin, a.end)};
}

Range visible_keys(const AttentionHead& head, int64_t query);

// The rows of `distance_k` that a query meets, and the key that goes with the first of them.
struct Distances {
  Range rows;
  int64_t first_key = 0;
};
Distances distances_of(const AttentionHead& head, int64_t query);

// Each call gives the next part of a kernel's scratch.
struct ScratchParts {
  float* operator()(int64_t floats) { return std::exchange(next, next + floats); }
  float* next;
};

using PerQuery = std::array<float, kQueryBlock>;

// Up to kQueryBlock queries from `first` on.
struct QueryBlock {
  QueryBlock(const AttentionHead& head, int64_t first_query);

  int64_t first;
  int64_t count;
  // Each sees the keys from its `begin` to before its `end`. One that sees none ends at 0.
  alignas(64) PerQuery begin;
  alignas(64) PerQuery end;
  // For each vector of queries, the keys that any of them sees and those that all do.
  std::array<Range, kQueryBlock / kLanes> any;
  std::array<Range, kQueryBlock / kLanes> all;
  Range keys;  // of the whole block, from an even one on
};

// The right operand of a product, packed.
struct Panels {
  // Room for [terms, columns].
  Panels(const AttentionHead& head, int64_t terms, int64_t columns, float* memory);
  // All of x [terms, columns].
  Panels(const AttentionHead& head, const Matrix& x, int64_t terms, int64_t columns, float* memory);

  // Those rows of x.
  void pack(const Matrix& x, Range terms) const;

  // c [rows, columns] = a [rows, terms] times those terms and columns of x, widened to whole
  // panels. `a` and `c` start at term and column 0, and `a` is zero just before an odd first term.
  void multiply(const Matrix& a, int64_t rows, Range terms, Range columns, float* c,
                int64_t c_stride, bool accumulate, Upcoming* upcoming = nullptr) const;

  const StripKernels& products;
  float* data;
  int64_t depth;
  int64_t width;
  int64_t stride;  // from one panel to the next
};

// scores [key, query] = x [key, :] . y [:, query], at least where the key is visible.
void find_scores(const QueryBlock& block, Range keys, const Matrix& x, const Panels& y,
                 float* scores, Upcoming& upcoming);
// sums [query, :] += the sum over `keys` of weights [key, query] * y [key, :].
void mix_keys(const QueryBlock& block, Range keys, const float* weights, const Panels& y,
              float* sums, int64_t stride, Upcoming& upcoming);
// sums [key, :] += the sum over queries of weights [key, query] * y [query, :].
void spread_queries(const QueryBlock& block, Range keys, const float* weights, const Panels& y,
                    float* sums, int64_t stride, Upcoming& upcoming);

void copy_rows(const Matrix& from, int64_t rows, int64_t width, float* to, int64_t to_stride);
// Copies `from` to some of a head's rows, in a tensor that may be null.
void write_rows(const AttentionHead& head, const Matrix& from, Range rows, int64_t width, float* x);

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
