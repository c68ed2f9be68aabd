#include "experiment/compare/statistics.h"

#include <algorithm>
#include <numbers>
#include <numeric>

namespace headway {
namespace {

constexpr double kTails = 0.05;
// Of the logarithm of a speedup. A few seeds may agree more closely, but only by luck.
constexpr double kLeastDeviation = 0.02;
constexpr double kSmallestOfInterest = 1.1;

const Point& best_of(const Curve& curve) {
  return *std::ranges::min_element(curve, {}, &Point::bits_per_byte);
}

// Where a curve that gets to `target` first does.
Point crossing(const Curve& curve, double target) {
  const auto after =
      std::ranges::find_if(curve, [&](const Point& p) { return p.bits_per_byte <= target; });
  if (after == curve.begin()) return *after;
  const Point& before = *(after - 1);
  const double share =
      (before.bits_per_byte - target) / (before.bits_per_byte - after->bits_per_byte);
  const auto between = [&](double from, double to) { return from * std::pow(to / from, share); };
  return {between(before.seconds, after->seconds), between(before.steps, after->steps), target};
}

template <typename Item>
std::vector<double> logarithms(const std::vector<Item>& items, double Item::*field) {
  std::vector<double> values;
  values.reserve(items.size());
  for (const Item& item : items) values.push_back(std::log(item.*field));
  return values;
}

bool any_is(const std::vector<SeedSpeedup>& samples, Measure measure) {
  return std::ranges::count(samples, measure, &SeedSpeedup::measure) > 0;
}

// Everything but the interval.
Speedup summarise(const std::vector<SeedSpeedup>& samples) {
  Speedup speedup{.value = std::exp(mean(logarithms(samples, &SeedSpeedup::speedup))),
                  .step_gain = std::exp(mean(logarithms(samples, &SeedSpeedup::step_gain)))};
  for (const SeedSpeedup& one : samples) speedup.by_seed.push_back(one.speedup);
  if (2 * std::ranges::count(samples, Measure::inverse, &SeedSpeedup::measure) >
      std::ssize(samples))
    speedup.measure = Measure::inverse;
  for (const Measure bound : {Measure::at_least, Measure::at_most}) {
    if (any_is(samples, bound)) speedup.measure = bound;
  }
  return speedup;
}

}  // namespace

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double variance(const std::vector<double>& values) {
  const double centre = mean(values);
  double sum = 0;
  for (const double value : values) sum += (value - centre) * (value - centre);
  return sum / static_cast<double>(values.size() - 1);
}

SeedSpeedup seed_speedup(const Curve& baseline, const Curve& entrant) {
  const Point& goal = best_of(baseline);
  const auto ratio = [](const Point& a, const Point& b, Measure measure) {
    return SeedSpeedup{a.seconds / b.seconds, a.steps / b.steps, measure};
  };
  if (entrant.empty()) return ratio(baseline.front(), baseline.back(), Measure::at_most);
  const Point& best = best_of(entrant);
  if (best.bits_per_byte <= goal.bits_per_byte) {
    const bool at_once = entrant.front().bits_per_byte < goal.bits_per_byte;
    return ratio(goal, crossing(entrant, goal.bits_per_byte),
                 at_once ? Measure::at_least : Measure::measured);
  }

  const bool at_once = baseline.front().bits_per_byte < best.bits_per_byte;
  // One that peaked early and low is charged the baseline's time, or it would look fast.
  const Point& spent = &best == &entrant.back() || best.seconds >= goal.seconds ? best : goal;
  return ratio(crossing(baseline, best.bits_per_byte), spent,
               at_once ? Measure::at_most : Measure::inverse);
}

double student_t(double degrees, double tails) {
  // With t = sqrt(degrees) tan(a), the density of the angle a is cos(a)^(degrees - 1).
  constexpr int kSlices = 10'000;
  constexpr double kSlice = std::numbers::pi / 2 / kSlices;
  std::vector<double> beyond(kSlices + 1);
  for (int i = kSlices - 1; i >= 0; --i)
    beyond[i] = beyond[i + 1] + std::pow(std::cos((i + 0.5) * kSlice), degrees - 1);
  const double wanted = tails * beyond[0];
  const auto after = std::ranges::upper_bound(beyond, wanted, std::greater());
  const double slices =
      static_cast<double>(after - beyond.begin()) - (wanted - *after) / (*(after - 1) - *after);
  return std::sqrt(degrees) * std::tan(slices * kSlice);
}

Interval interval_of_mean(const std::vector<double>& values, int intervals) {
  const double centre = mean(values);
  if (values.size() < 2) return {centre};
  const auto count = static_cast<double>(values.size());
  const double half =
      std::sqrt(variance(values) / count) * student_t(count - 1, kTails / intervals);
  return {centre, centre - half, centre + half};
}

int seeds_to_show(double size, double deviation, int intervals) {
  constexpr int kMostSeeds = 1000;
  constexpr double kMissed = 0.2;
  int seeds = 2;
  while (seeds < kMostSeeds &&
         (student_t(seeds - 1, kTails / intervals) + student_t(seeds - 1, 2 * kMissed)) *
                 deviation >
             size * std::sqrt(seeds))
    seeds += 1 + seeds / 20;
  return std::min(seeds, kMostSeeds);
}

std::vector<Speedup> estimate_speedups(const std::vector<Evidence>& comparisons,
                                       double clock_degrees, int earlier) {
  std::vector<double> variances;  // of the comparisons that have no bound in them
  for (const auto& [samples, clock_error] : comparisons) {
    if (samples.size() > 1 && !any_is(samples, Measure::at_least) &&
        !any_is(samples, Measure::at_most))
      variances.push_back(variance(logarithms(samples, &SeedSpeedup::speedup)));
  }
  const double least =
      std::max(kLeastDeviation * kLeastDeviation, variances.empty() ? 0 : mean(variances));
  // They share a baseline, so their errors correlate by a half, and pooling is worth this many.
  const double pooled = std::max(static_cast<double>(variances.size()), 1.0);
  const double worth = pooled / (1 + (pooled - 1) / 4);

  const int intervals = static_cast<int>(comparisons.size()) + earlier;
  const double tails = kTails / intervals;
  std::vector<Speedup> speedups;
  for (const auto& [samples, clock_error] : comparisons) {
    Speedup& speedup = speedups.emplace_back(summarise(samples));
    if (samples.size() < 2) continue;
    const auto seeds = static_cast<double>(samples.size());
    const double spread = std::max(variance(logarithms(samples, &SeedSpeedup::speedup)), least);
    const double factor =
        std::exp(std::hypot(std::sqrt(spread / seeds) * student_t((seeds - 1) * worth, tails),
                            clock_error * student_t(std::max(clock_degrees, 1.0), tails)));
    if (!any_is(samples, Measure::at_most)) speedup.low = speedup.value / factor;
    if (!any_is(samples, Measure::at_least)) speedup.high = speedup.value * factor;
    speedup.verdict = speedup.low > 1 ? "faster" : speedup.high < 1 ? "slower" : "no difference";
    // No number of seeds makes up for a bound that is missing.
    if (speedup.verdict != "no difference" || speedup.low == 0 || std::isinf(speedup.high))
      continue;
    // The size that was seen, unless that is too small to care about.
    const double size = std::max(std::abs(std::log(speedup.value)), std::log(kSmallestOfInterest));
    const double deviation = std::sqrt(spread + seeds * clock_error * clock_error);
    speedup.size_told = std::exp(size);
    speedup.seeds_needed =
        std::max(seeds_to_show(size, deviation, intervals + static_cast<int>(comparisons.size())),
                 static_cast<int>(seeds) + 1);
  }
  return speedups;
}

PowerLaw fit_power_law(const Curve& curve) {
  const std::vector<double> x = logarithms(curve, &Point::seconds);
  const std::vector<double> y = logarithms(curve, &Point::bits_per_byte);
  if (curve.size() < 2) return {};
  double covariance = 0;
  for (size_t i = 0; i < x.size(); ++i) covariance += (x[i] - mean(x)) * (y[i] - mean(y));
  const double exponent = -covariance / static_cast<double>(x.size() - 1) / variance(x);
  return {std::exp(mean(y) + exponent * mean(x)), exponent};
}

double constant_factor(const Curve& baseline, const Curve& entrant, double exponent) {
  const auto log_scale = [&](const Curve& curve) {
    return mean(logarithms(curve, &Point::bits_per_byte)) +
           exponent * mean(logarithms(curve, &Point::seconds));
  };
  return std::exp((log_scale(baseline) - log_scale(entrant)) / exponent);
}

}  // namespace headway
