// How well predicted scores fit the right ones.
#pragma once

#include <span>

#include "metrics/tally.h"

namespace headway::metrics {

// Both are in units of about the right scores' deviation, as the counts are in fixed point.
Tally tally_scores(std::span<const double> given, std::span<const double> wanted);

// A ratio that has no meaning, as all scores are alike, is 0.
struct Fit {
  double r_squared = 0;
  double pearson = 0;
  double spearman = 0;  // a resample keeps the ranks of the whole
  double root_mean_square_error = 0;
  double mean_absolute_error = 0;
};

Fit fit_of(const Counts& counts);

}  // namespace headway::metrics
