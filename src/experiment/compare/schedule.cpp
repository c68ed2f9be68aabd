#include "experiment/compare/schedule.h"

#include <algorithm>

namespace headway {
namespace {

// A 64th of the budget. All the rungs together cost less than twice the first.
constexpr int kDeepestRung = 6;

std::optional<Job> shorter_run(const Race& race, int entrant, int seed) {
  int rung = 0;
  while (race.find(entrant, seed, rung + 1) != nullptr) ++rung;
  const Run& shortest = *race.find(entrant, seed, rung);
  if (rung >= kDeepestRung || shortest.end.steps <= 1) return std::nullopt;
  return Job{entrant, seed, rung + 1, shortest.job.rate_factor};
}

std::optional<Job> missing_run(const Race& race, int seed) {
  for (const Comparison& comparison : comparisons_of(race)) {
    const Curve baseline = *curve_of(race, comparison.baseline, seed);
    const Curve entrant = *curve_of(race, comparison.entrant, seed);
    if (baseline.empty() || entrant.empty()) continue;
    const Measure measure = seed_speedup(baseline, entrant).measure;
    if (measure != Measure::at_least && measure != Measure::at_most) continue;
    const int better = measure == Measure::at_least ? comparison.entrant : comparison.baseline;
    if (const std::optional<Job> job = shorter_run(race, better, seed)) return job;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Job> planned_jobs(const Race& race) {
  const int count = static_cast<int>(race.entrants.size());
  std::vector<Job> jobs;
  int round = 0;
  const auto add_round = [&](Job job) {
    for (int turn = 0; turn < count; ++turn) {
      job.entrant = (round / 2 + (round % 2 == 0 ? turn : count - 1 - turn)) % count;
      if (!job.sweep) job.rate_factor = chosen_rate_factor(race, job.entrant);
      if (std::ranges::count(race.runs, job, &Run::job) == 0) jobs.push_back(job);
    }
    ++round;
  };
  for (const double factor : {1.0, 0.5, 2.0}) {
    if (race.sweep)
      add_round({.seed = race.sweep_seed(), .rung = 1, .rate_factor = factor, .sweep = true});
  }
  for (int seed = 0; seed < race.seeds; ++seed) {
    for (int rung = race.rungs - 1; rung >= 0; --rung) add_round({.seed = seed, .rung = rung});
  }
  return jobs;
}

std::vector<Job> ready_jobs(const Race& race) {
  std::vector<Job> jobs = planned_jobs(race);
  if (!jobs.empty()) {
    if (jobs.front().sweep) std::erase_if(jobs, [](const Job& job) { return !job.sweep; });
    return jobs;
  }
  for (int seed = 0; seed < race.seeds && !race.first_crossing; ++seed) {
    if (const std::optional<Job> job = missing_run(race, seed)) jobs.push_back(*job);
  }
  return jobs;
}

std::vector<std::optional<Job>> next_round(const Race& race, int ranks) {
  std::vector<Job> jobs = ready_jobs(race);
  if (jobs.empty()) return {};
  if (ranks > 1) std::ranges::stable_sort(jobs, std::greater(), &Job::rung);
  jobs.resize(std::min<size_t>(jobs.size(), ranks));
  std::ranges::stable_sort(jobs, {}, &Job::entrant);
  std::vector<std::optional<Job>> round(ranks);
  const size_t rounds_run = race.runs.size() / ranks;
  for (size_t i = 0; i < jobs.size(); ++i) round[(i + rounds_run) % ranks] = jobs[i];
  return round;
}

double chosen_rate_factor(const Race& race, int entrant) {
  double factor = 1;
  double best = HUGE_VAL;
  for (const Run& run : race.runs) {
    if (run.job.sweep && run.job.entrant == entrant && !run.diverged &&
        run.end.bits_per_byte < best) {
      best = run.end.bits_per_byte;
      factor = run.job.rate_factor;
    }
  }
  return factor;
}

std::optional<Curve> curve_of(const Race& race, int entrant, int seed) {
  Curve curve;
  for (int rung = 0;; ++rung) {
    const Run* const run = race.find(entrant, seed, rung);
    if (run == nullptr && rung < race.rungs) return std::nullopt;
    if (run == nullptr) break;
    if (race.first_crossing) return run->curve;
    if (!run->diverged) curve.push_back(run->end);
  }
  std::ranges::sort(curve, {}, &Point::seconds);
  // Without its longest run, a short one would pass for the best that the entrant can do.
  if (!curve.empty() && race.find(entrant, seed, 0)->diverged)
    curve.push_back({2 * curve.back().seconds, 2 * curve.back().steps, HUGE_VAL});
  return curve;
}

std::vector<Comparison> comparisons_of(const Race& race) {
  std::vector<Comparison> comparisons;
  for (int i = 0; i < std::ssize(race.entrants); ++i) {
    if (race.entrants[i].baseline != i) comparisons.push_back({race.entrants[i].baseline, i});
  }
  for (int i = 0; i < std::ssize(race.entrants); ++i) {
    if (!race.entrants[i].removed.empty()) comparisons.push_back({i, 1});
  }
  return comparisons;
}

}  // namespace headway
