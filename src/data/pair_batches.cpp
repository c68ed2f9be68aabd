#include "data/pair_batches.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "base/numbers.h"

namespace headway {
namespace {

PairShape shape_of(const PairLengths& pair) {
  return {1, padded_length(pair.source), padded_length(pair.target)};
}

int64_t most_rows(const PairShape& shape, const BatchLimit& limit) {
  const int64_t by_tokens = limit.tokens / std::max(shape.source, shape.target);
  const int64_t rows = limit.tokens == 0 ? limit.rows
                       : limit.rows == 0 ? by_tokens
                                         : std::min(by_tokens, limit.rows);
  return std::max<int64_t>(rows / limit.parts, 1) * limit.parts;
}

// In order of the target's length, with the source's rising and falling in turn, so that neighbours
// are alike on both sides.
std::vector<int32_t> groups_of(std::span<const PairLengths> pairs) {
  std::map<int64_t, std::map<int64_t, int64_t>> numbers;
  for (const PairLengths& pair : pairs) numbers[shape_of(pair).target][shape_of(pair).source];
  int64_t count = 0;
  bool rising = true;
  for (auto& [target, by_source] : numbers) {
    int64_t place = 0;
    for (auto& [source, number] : by_source) {
      number = count + (rising ? place : std::ssize(by_source) - 1 - place);
      ++place;
    }
    count += place;
    rising = !rising;
  }
  std::vector<int32_t> groups(pairs.size());
  std::ranges::transform(pairs, groups.begin(), [&](const PairLengths& pair) {
    return static_cast<int32_t>(numbers[shape_of(pair).target][shape_of(pair).source]);
  });
  return groups;
}

}  // namespace

int64_t padded_length(int64_t length) {
  const auto eighth = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length)) / 8);
  return round_up(length, std::max<int64_t>(eighth, 2));
}

std::vector<PairLengths> lengths_of(const std::vector<TokenPair>& pairs) {
  std::vector<PairLengths> lengths;
  lengths.reserve(pairs.size());
  for (const auto& [source, target] : pairs)
    lengths.push_back({static_cast<int32_t>(source.size()), static_cast<int32_t>(target.size())});
  return lengths;
}

PairBatches::PairBatches(std::span<const PairLengths> pairs, const BatchLimit& limit)
    : groups_(groups_of(pairs)), order_(pairs.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, {}, [&](int64_t pair) { return groups_[pair]; });
  for (size_t i = 0; i < order_.size(); ++i) {
    const PairShape own = shape_of(pairs[order_[i]]);
    const PairShape last = cuts_.empty() ? own : cuts_.back().shape;
    const PairShape both{last.rows + 1, std::max(last.source, own.source), own.target};
    if (cuts_.empty() || both.rows > most_rows(both, limit) ||
        (limit.unmixed && groups_[order_[i]] != groups_[order_[i - 1]])) {
      cuts_.push_back({own, i, 1});
    } else {
      cuts_.back().shape = both;
      ++cuts_.back().count;
    }
  }
  for (Cut& cut : cuts_) {
    const int64_t enough = cut.count == 1 ? 1 : padded_length(cut.shape.rows);
    cut.shape.rows = std::min(most_rows(cut.shape, limit), round_up(enough, limit.parts));
  }
}

PairBatch PairBatches::at(int64_t step, uint64_t seed) {
  if (const uint64_t key = fold_in(fold_in(seed, 1), step / size());
      key != dealt_ || cut_order_.empty()) {
    dealt_ = key;
    // A group at a time, which is far kinder to the processor's cache than one sort of them all.
    for (auto first = order_.begin(); first != order_.end();) {
      const auto last = std::ranges::upper_bound(first, order_.end(), groups_[*first], {},
                                                 [&](int64_t pair) { return groups_[pair]; });
      std::ranges::sort(first, last, {}, [&](int64_t pair) { return fold_in(key, pair); });
      first = last;
    }
    cut_order_.resize(cuts_.size());
    std::iota(cut_order_.begin(), cut_order_.end(), 0);
    std::ranges::sort(cut_order_, {}, [&](int64_t cut) { return fold_in(~key, cut); });
  }
  return in_order(cut_order_[step % size()]);
}

PairBatch PairBatches::in_order(int64_t number) const {
  const Cut& cut = cuts_[number];
  return {cut.shape, std::span(order_).subspan(cut.first, cut.count)};
}

void fill_pairs(const std::vector<TokenPair>& pairs, std::span<const int64_t> members,
                const PairLayout& layout, Batch& batch) {
  const size_t rows = batch.source_lengths.size();
  std::ranges::fill(batch.source, layout.end);
  std::ranges::fill(batch.source_lengths, 1);
  std::ranges::fill(batch.tokens, layout.end);
  std::ranges::fill(batch.targets, -1);
  for (size_t row = 0; row < std::min(rows, members.size()); ++row) {
    const auto& [source, target] = pairs[members[row]];
    std::ranges::copy(source, &batch.source[row * (batch.source.size() / rows)]);
    batch.source_lengths[row] = static_cast<int32_t>(source.size());
    const size_t start = row * (batch.tokens.size() / rows);
    if (layout.aligned) {
      if (target.size() == source.size()) std::ranges::copy(source, &batch.tokens[start]);
      std::ranges::copy(target, &batch.targets[start]);
      continue;
    }
    for (size_t i = 0; i < target.size(); ++i) {
      if (i > 0) batch.tokens[start + i] = target[i - 1];
      if (target[i] == layout.end || target[i] >= layout.first_scored)
        batch.targets[start + i] = target[i];
    }
  }
}

}  // namespace headway
