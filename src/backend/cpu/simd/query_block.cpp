#include "backend/cpu/simd/query_block.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

Range keys_between(float begin, float end) {
  return begin < end ? Range{static_cast<int64_t>(begin), static_cast<int64_t>(end)} : Range{};
}

// Calls body(some of `keys`, the first query that may see them), for whole strips of them.
template <typename Body>
HWY_INLINE void for_each_run(const QueryBlock& block, Range keys, const Body& body) {
  int64_t query = 0;
  for (int64_t key = keys.begin; key < keys.end;) {
    while (block.end[query] <= static_cast<float>(key)) ++query;
    const int64_t seen = static_cast<int64_t>(block.end[query]) - key;
    const int64_t end = std::min(key + round_up(seen, kTileRows), keys.end);
    body(Range{key, end}, query);
    key = end;
  }
}

}  // namespace

Range visible_keys(const AttentionHead& head, int64_t query) {
  return keys_between(
      std::max(std::ceil(*head.first.from(query, 0).data), 0.0F),
      std::min(std::floor(*head.last.from(query, 0).data) + 1, static_cast<float>(head.keys)));
}

Distances distances_of(const AttentionHead& head, int64_t query) {
  const Range keys = visible_keys(head, query);
  if (keys.size() == 0) return {};
  const float last =
      std::min(std::ceil(*head.last.from(query, 0).data), static_cast<float>(2 * head.keys));
  const int64_t shift = head.keys - 1 - static_cast<int64_t>(last);
  const Range rows{std::max<int64_t>(keys.begin + shift, 0), keys.end + shift};
  return rows.size() > 0 ? Distances{rows, rows.begin - shift} : Distances{};
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only whole vectors of queries are read
QueryBlock::QueryBlock(const AttentionHead& head, int64_t first_query)
    : first(first_query), count(std::min(kQueryBlock, head.queries - first_query)) {
  for (int64_t r = 0; r < round_up(count, kLanes); ++r) {
    begin[r] = *head.first.from(first + std::min(r, count - 1), 0).data;
    end[r] = *head.last.from(first + std::min(r, count - 1), 0).data;
  }
  const Floats most = splat(static_cast<float>(head.keys));
  for (int64_t r = 0; r < count; r += kLanes) {
    Floats from = maximum(hn::Ceil(load(&begin[r])), splat(0));
    Floats to = minimum(hn::Floor(load(&end[r])) + splat(1), most);
    const auto sees = from < to;
    from = hn::IfThenElse(sees, from, most);
    to = hn::IfThenElseZero(sees, to);
    store(from, &begin[r]);
    store(to, &end[r]);
    any[r / kLanes] = keys_between(-max_of_lanes(hn::Neg(from)), max_of_lanes(to));
    all[r / kLanes] = keys_between(max_of_lanes(from), -max_of_lanes(hn::Neg(to)));
    keys = hull(keys, any[r / kLanes]);
  }
  keys.begin -= keys.begin % 2;
}

Panels::Panels(const AttentionHead& head, int64_t terms, int64_t columns, float* memory)
    : products(head.products),
      data(memory),
      depth(terms),
      width(columns),
      stride((products.terms == 1 ? terms : ceil_div(terms, 2)) * kTileColumns) {}

Panels::Panels(const AttentionHead& head, const Matrix& x, int64_t terms, int64_t columns,
               float* memory)
    : Panels(head, terms, columns, memory) {
  products.pack_panels(x, terms, columns, memory);
}

void Panels::pack(const Matrix& x, Range terms) const {
  if (terms.size() == 0) return;
  const int64_t term = terms.begin & -products.terms;
  float* to = data + (products.terms == 1 ? term : term / 2) * kTileColumns;
  for (int64_t j = 0; j < width; j += kTileColumns, to += stride)
    products.pack_panels(x.from(term, j), terms.end - term, std::min(kTileColumns, width - j), to);
}

void Panels::multiply(const Matrix& a, int64_t rows, Range terms, Range columns, float* c,
                      int64_t c_stride, bool accumulate, Upcoming* upcoming) const {
  const int64_t term = terms.begin & -products.terms;
  const int64_t panel = columns.begin / kTileColumns;
  products.multiply({a.from(0, term),
                     data + panel * stride + (products.terms == 1 ? term : term / 2) * kTileColumns,
                     stride, c + panel * kTileColumns, c_stride, rows,
                     round_up(columns.end, kTileColumns) - panel * kTileColumns, terms.end - term,
                     accumulate, upcoming});
}

void find_scores(const QueryBlock& block, Range keys, const Matrix& x, const Panels& y,
                 float* scores, Upcoming& upcoming) {
  for_each_run(block, keys, [&](Range run, int64_t query) {
    y.multiply(x.from(run.begin, 0), run.size(), {0, y.depth}, {query, block.count},
               scores + run.begin * kScoreStride, kScoreStride, false, &upcoming);
  });
}

void mix_keys(const QueryBlock& block, Range keys, const float* weights, const Panels& y,
              float* sums, int64_t stride, Upcoming& upcoming) {
  const auto mix = [&](int64_t first, int64_t rows, Range terms) {
    y.multiply({weights + first, 1, kScoreStride}, rows, terms, {0, y.width}, sums + first * stride,
               stride, true, &upcoming);
  };
  bool all_see_all = true;
  for (int64_t r = 0; r < block.count; r += kLanes)
    all_see_all = all_see_all && overlap(keys, block.all[r / kLanes]).size() == keys.size();
  if (all_see_all) return mix(0, block.count, keys);
  for (int64_t first = 0; first < block.count; first += kTileRows) {
    const int64_t rows = std::min(kTileRows, block.count - first);
    float begin = block.begin[first];
    float end = block.end[first];
    for (int64_t r = first + 1; r < first + rows; ++r) {
      begin = std::min(begin, block.begin[r]);
      end = std::max(end, block.end[r]);
    }
    const Range terms = overlap(keys, keys_between(begin, end));
    if (terms.size() > 0) mix(first, rows, terms);
  }
}

void spread_queries(const QueryBlock& block, Range keys, const float* weights, const Panels& y,
                    float* sums, int64_t stride, Upcoming& upcoming) {
  for_each_run(block, keys, [&](Range run, int64_t query) {
    y.multiply({weights + run.begin * kScoreStride, kScoreStride}, run.size(), {query, block.count},
               {0, y.width}, sums + run.begin * stride, stride, true, &upcoming);
  });
}

void copy_rows(const Matrix& from, int64_t rows, int64_t width, float* to, int64_t to_stride) {
  const int64_t stride = from.row_stride;
  const float* row = from.data;
  for (int64_t r = 0; r < rows; ++r, row += stride, to += to_stride) {
    for (int64_t j = 0; j < width; j += kLanes) store_first(load(row + j), to + j, width - j);
  }
}

void write_rows(const AttentionHead& head, const Matrix& from, Range rows, int64_t width,
                float* x) {
  const int64_t stride = head.heads * width;
  if (x != nullptr) copy_rows(from, rows.size(), width, x + rows.begin * stride, stride);
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
