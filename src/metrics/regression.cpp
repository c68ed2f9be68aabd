#include "metrics/regression.h"

#include <algorithm>
#include <cmath>

namespace headway::metrics {
namespace {

constexpr double kFixedOne = 1e8;
constexpr double kLargestTerm = 1e6;  // so that sums fit, however wild a prediction is

// The places in the counts. The five from kScores and from kRanks are x, y, xx, yy and xy.
enum Sum : uint8_t { kExamples, kAbsolute, kSquared, kScores, kRanks = kScores + 5 };

// From 0 to 1. Equal values share the mean of theirs.
std::vector<double> ranks_of(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  ranks.reserve(values.size());
  for (const double value : values) {
    const auto [first, last] = std::ranges::equal_range(sorted, value);
    ranks.push_back(static_cast<double>((first - sorted.begin()) + (last - sorted.begin())) / 2 /
                    static_cast<double>(values.size()));
  }
  return ranks;
}

}  // namespace

Tally tally_scores(std::span<const double> given, std::span<const double> wanted) {
  const std::vector<double> given_ranks = ranks_of(given);
  const std::vector<double> wanted_ranks = ranks_of(wanted);
  Tally tally(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const auto add = [&](std::initializer_list<double> terms) {
      for (const double term : terms)
        tally[i].push_back(std::llround(kFixedOne * std::clamp(term, -kLargestTerm, kLargestTerm)));
    };
    const auto add_moments = [&](double x, double y) { add({x, y, x * x, y * y, x * y}); };
    const double error = given[i] - wanted[i];
    add({1, std::abs(error), error * error});
    add_moments(given[i], wanted[i]);
    add_moments(given_ranks[i], wanted_ranks[i]);
  }
  return tally;
}

Fit fit_of(const Counts& counts) {
  constexpr double kLeastVariance = 10 / kFixedOne;
  const auto mean = [&](size_t at) {
    return static_cast<double>(counts[at]) / static_cast<double>(counts[kExamples]);
  };
  const auto variance = [&](size_t at) { return mean(at + 2) - mean(at) * mean(at); };
  const auto correlation = [&](size_t at) {
    return std::min(variance(at), variance(at + 1)) < kLeastVariance
               ? 0
               : (mean(at + 4) - mean(at) * mean(at + 1)) /
                     std::sqrt(variance(at) * variance(at + 1));
  };
  return {variance(kScores + 1) < kLeastVariance ? 0 : 1 - mean(kSquared) / variance(kScores + 1),
          correlation(kScores), correlation(kRanks), std::sqrt(mean(kSquared)), mean(kAbsolute)};
}

}  // namespace headway::metrics
