#include "metrics/tally.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace headway::metrics {
namespace {

void add_counts(const Counts& counts, Counts& total) {
  std::ranges::transform(total, counts, total.begin(), std::plus());
}

}  // namespace

Counts total_of(const Tally& tally) {
  Counts total(tally.at(0).size());
  for (const Counts& counts : tally) add_counts(counts, total);
  return total;
}

std::vector<double> resampled_scores(const Tally& tally, const Metric& metric, int resamples,
                                     uint64_t seed) {
  std::vector<double> scores(resamples);
  for (int resample = 0; resample < resamples; ++resample) {
    const uint64_t key = fold_in(seed, resample);
    Counts total(tally.at(0).size());
    for (size_t draw = 0; draw < tally.size(); ++draw)
      add_counts(tally[fold_in(key, draw) % tally.size()], total);
    scores[resample] = metric(total);
  }
  return scores;
}

Interval interval_of(std::vector<double> values) {
  std::ranges::sort(values);
  const size_t tail = values.size() / 40;
  return {values.at(tail), values.at(values.size() - 1 - tail)};
}

Difference paired_difference(double difference, const std::vector<double>& system,
                             const std::vector<double>& baseline) {
  std::vector<double> differences(system.size());
  std::ranges::transform(system, baseline, differences.begin(), std::minus());
  // Moved to a centre of 0, the resamples show what two equally good systems would give.
  const auto as_far = std::ranges::count_if(
      differences, [&](double one) { return std::abs(one - difference) >= std::abs(difference); });
  return {difference, interval_of(differences),
          static_cast<double>(as_far + 1) / static_cast<double>(differences.size() + 1)};
}

}  // namespace headway::metrics
