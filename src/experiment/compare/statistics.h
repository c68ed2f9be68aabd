// From learning curves to speedups with intervals (docs/comparing.md).
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "experiment/compare/race.h"

namespace headway {

using Curve = std::vector<Point>;  // in order of time; empty if every run diverged

enum class Measure : uint8_t {
  measured,  // the entrant reached the baseline's best quality
  inverse,   // it did not, so this is how soon the baseline reached the entrant's
  at_least,  // the entrant's first point was already better
  at_most,   // the baseline's first point was already better than the entrant's best
};

// What one seed says.
struct SeedSpeedup {
  double speedup = 1;
  double step_gain = 1;  // the same ratio in steps
  Measure measure = Measure::measured;
};

// Quality is interpolated against the logarithm of time, and never extrapolated.
SeedSpeedup seed_speedup(const Curve& baseline, const Curve& entrant);

struct Speedup {
  double value = NAN;  // the geometric mean over the seeds
  double low = 0;
  double high = HUGE_VAL;
  double step_gain = NAN;
  Measure measure = Measure::measured;
  std::string verdict{};  // "faster", "slower" or "no difference"; empty without an interval
  std::vector<double> by_seed{};
  // For "no difference": about so many seeds would tell a speedup of this size from 1, or 0 if
  // none would.
  int seeds_needed = 0;
  double size_told = NAN;
};

// What a comparison rests on.
struct Evidence {
  std::vector<SeedSpeedup> samples;
  double clock_error = 0;  // the standard error of the logarithm of the ratio of step times
};

// One speedup for each comparison. The intervals hold together with 95% confidence, along with
// those of so many `earlier` comparisons.
std::vector<Speedup> estimate_speedups(const std::vector<Evidence>& comparisons,
                                       double clock_degrees, int earlier = 0);

struct Interval {
  double value = NAN;
  double low = NAN;
  double high = NAN;
};

// Of the mean, as one of so many intervals that hold together with 95% confidence.
Interval interval_of_mean(const std::vector<double>& values, int intervals = 1);

// The fewest seeds that show a mean of `size` four times in five, if one seed has that `deviation`.
// At most 1,000.
int seeds_to_show(double size, double deviation, int intervals);

// The t for which Student's distribution has `tails` of its mass outside [-t, t].
double student_t(double degrees, double tails);

// bits per byte = scale * seconds^-exponent, by least squares on the logarithms.
struct PowerLaw {
  double scale = NAN;
  double exponent = NAN;
};

PowerLaw fit_power_law(const Curve& curve);

// How many times less time the entrant needs, if both follow power laws with that exponent.
double constant_factor(const Curve& baseline, const Curve& entrant, double exponent);

double mean(const std::vector<double>& values);
double variance(const std::vector<double>& values);

}  // namespace headway
