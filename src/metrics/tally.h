// A corpus metric is a function of counts that are summed over sentences. So it can be resampled.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace headway::metrics {

using Counts = std::vector<int64_t>;
using Tally = std::vector<Counts>;  // by sentence; never empty
using Metric = std::function<double(const Counts&)>;

Counts total_of(const Tally& tally);

// The metric on `resamples` corpora whose sentences are drawn with replacement. Tallies of one
// length get the same sentences from the same seed, which pairs them.
std::vector<double> resampled_scores(const Tally& tally, const Metric& metric, int resamples,
                                     uint64_t seed);

struct Interval {
  double low = 0;
  double high = 0;
};

// The central 95%.
Interval interval_of(std::vector<double> values);

struct Difference {
  double value = 0;
  Interval interval{};
  double p = 1;  // two-sided: how often chance alone would move the difference so far
};

// Of a system's score from a baseline's, given that `difference` and both systems' resamples.
Difference paired_difference(double difference, const std::vector<double>& system,
                             const std::vector<double>& baseline);

}  // namespace headway::metrics
