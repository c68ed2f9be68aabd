#include "data/spans.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers.h"

namespace headway {
namespace {

constexpr double kHiddenShare = 0.15;
constexpr double kMeanSpan = 3;

int64_t count_hidden(int64_t window) {
  return std::clamp<int64_t>(std::llround(kHiddenShare * static_cast<double>(window)), 1,
                             std::max<int64_t>(window - 1, 1));
}

// Positive lengths that sum to `total`. Every such split is equally likely.
std::vector<size_t> split_at_random(int64_t total, int64_t parts, uint64_t key) {
  std::vector<size_t> lengths = {1};
  for (int64_t gaps = total - 1; gaps > 0; --gaps) {
    if (static_cast<int64_t>(fold_in(key, gaps) % gaps) < parts - std::ssize(lengths))
      lengths.push_back(0);
    ++lengths.back();
  }
  return lengths;
}

}  // namespace

int64_t count_spans(int64_t window) {
  return std::max<int64_t>(std::llround(static_cast<double>(count_hidden(window)) / kMeanSpan), 1);
}

PairShape corrupted_shape(int64_t rows, int64_t window) {
  const int64_t added = count_spans(window) + 1;
  return {rows, window - count_hidden(window) + added, count_hidden(window) + added};
}

TokenPair corrupt_spans(std::span<const TokenId> window, TokenId end, int64_t vocab, uint64_t key) {
  const int64_t spans = count_spans(std::ssize(window));
  const int64_t hidden = count_hidden(std::ssize(window));
  const std::array lengths = {split_at_random(std::ssize(window) - hidden, spans, fold_in(key, 0)),
                              split_at_random(hidden, spans, fold_in(key, 1))};
  TokenPair pair;
  const auto take = [&](size_t length, std::vector<TokenId>& side) {
    std::ranges::copy(window.first(length), std::back_inserter(side));
    window = window.subspan(length);
  };
  for (int64_t span = 0; span < spans; ++span) {
    take(lengths[0][span], pair.source);
    pair.source.push_back(static_cast<TokenId>(vocab - 1 - span));
    pair.target.push_back(pair.source.back());
    take(lengths[1][span], pair.target);
  }
  pair.source.push_back(end);
  pair.target.push_back(end);
  return pair;
}

}  // namespace headway
