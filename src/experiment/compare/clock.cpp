#include "experiment/compare/clock.h"

#include <algorithm>
#include <numeric>

#include "experiment/compare/statistics.h"

namespace headway {
namespace {

// A few steps say little of the machine, so an entrant's shortest runs may be left out.
std::vector<const Run*> well_timed_runs(const Race& race) {
  constexpr double kEnoughSteps = 30;
  std::vector<double> most(race.entrants.size());
  for (const Run& run : race.runs) {
    if (run.step_seconds > 0)
      most[run.job.entrant] = std::max(most[run.job.entrant], run.end.steps);
  }
  std::vector<const Run*> runs;
  for (const Run& run : race.runs) {
    if (run.step_seconds > 0 && run.end.steps >= std::min(kEnoughSteps, most[run.job.entrant] / 3))
      runs.push_back(&run);
  }
  return runs;
}

}  // namespace

bool Clock::drifted() const { return std::max(drift, noise) > 0.1; }

double Clock::error(int first, int second) const {
  const auto share = [&](int entrant) {
    return 1 / std::max(static_cast<double>(paces[entrant].size()), 1.0);
  };
  return noise * std::sqrt(share(first) + share(second));
}

Clock measure_clock(const Race& race) {
  Clock clock{std::vector<std::vector<double>>(race.entrants.size())};
  const std::vector<const Run*> runs = well_timed_runs(race);
  for (const Run* run : runs) {
    std::vector<double>& own = clock.paces[run->job.entrant];
    clock.degrees += own.empty() ? 0 : 1;
    own.push_back(std::log(run->step_seconds));
  }
  if (clock.degrees < 2) return clock;

  std::vector<double> residuals;
  residuals.reserve(runs.size());
  for (const Run* run : runs)
    residuals.push_back(std::log(run->step_seconds) - mean(clock.paces[run->job.entrant]));
  clock.noise =
      std::sqrt(std::inner_product(residuals.begin(), residuals.end(), residuals.begin(), 0.0) /
                clock.degrees);
  const auto start = [&](int third) {
    return residuals.begin() + third * std::ssize(residuals) / 3;
  };
  const auto [fastest, slowest] = std::minmax(
      {mean({start(0), start(1)}), mean({start(1), start(2)}), mean({start(2), start(3)})});
  clock.drift = std::expm1(slowest - fastest);
  return clock;
}

Race at_even_pace(Race race, const Clock& clock) {
  for (Run& run : race.runs) {
    if (run.step_seconds <= 0) continue;
    const double factor = std::exp(mean(clock.paces[run.job.entrant])) / run.step_seconds;
    run.end.seconds *= factor;
    for (Point& point : run.curve) point.seconds *= factor;
  }
  return race;
}

}  // namespace headway
