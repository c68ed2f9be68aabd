#include "experiment/compare/analysis.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "experiment/compare/schedule.h"

namespace headway {
namespace {

Speedup of_baseline() { return {1, 1, 1, 1, Measure::measured, "baseline"}; }

Point mean_point(const Curve& points) {
  Point total;
  const auto count = static_cast<double>(points.size());
  for (const Point& point : points) {
    total = {total.seconds + point.seconds / count, total.steps + point.steps / count,
             total.bits_per_byte + point.bits_per_byte / count};
  }
  return total;
}

// Of every seed that has got there and did not diverge.
std::vector<const Run*> runs_at(const Race& race, int entrant, int rung) {
  std::vector<const Run*> runs;
  for (int seed = 0; seed < race.seeds; ++seed) {
    const Run* const run = race.find(entrant, seed, rung);
    if (run != nullptr && !run->diverged) runs.push_back(run);
  }
  return runs;
}

template <typename Field>
double mean_of(const std::vector<const Run*>& runs, const Field& field) {
  std::vector<double> values;
  values.reserve(runs.size());
  for (const Run* run : runs) values.push_back(field(*run));
  return mean(values);
}

Curve mean_curve(const Race& race, int entrant) {
  std::map<int, Curve> columns;  // by rung, or by the number of the validation
  for (const Run& run : race.runs) {
    if (run.job.entrant != entrant || run.job.sweep || run.diverged) continue;
    if (!race.first_crossing) columns[run.job.rung].push_back(run.end);
    for (int i = 0; race.first_crossing && i < std::ssize(run.curve); ++i)
      columns[i].push_back(run.curve[i]);
  }
  Curve curve;
  for (const auto& [number, points] : columns) curve.push_back(mean_point(points));
  std::ranges::sort(curve, {}, &Point::seconds);
  return curve;
}

Standing standing_of(const Race& race, int entrant) {
  const std::vector<const Run*> runs = runs_at(race, entrant, 0);
  Standing standing;
  standing.speedup = of_baseline();
  for (int seed = 0; seed < race.seeds; ++seed) {
    const Run* const run = race.find(entrant, seed, 0);
    standing.by_seed.push_back(run == nullptr || run->diverged ? NAN : run->end.bits_per_byte);
  }
  std::vector<double> bits;
  std::vector<double> changes;
  const int baseline = race.entrants[entrant].baseline;
  for (const Run* run : runs) {
    bits.push_back(run->end.bits_per_byte);
    const Run* const paired = race.find(baseline, run->job.seed, 0);
    if (baseline != entrant && paired != nullptr && !paired->diverged)
      changes.push_back(std::log(bits.back() / paired->end.bits_per_byte));
  }
  standing.bits_per_byte = mean(bits);
  standing.bits_interval = interval_of_mean(bits);
  standing.change = interval_of_mean(
      changes, std::max(static_cast<int>(comparisons_of(race).size()) + race.earlier_entrants, 1));
  if (!race.test_files.empty())
    standing.test_bits_per_byte =
        mean_of(runs, [](const Run& run) { return run.test_bits_per_byte; });
  standing.loss = mean_of(runs, [](const Run& run) { return run.loss; });
  standing.steps = mean_of(runs, [](const Run& run) { return run.end.steps; });
  standing.step_seconds =
      mean_of(runs, [](const Run& run) { return run.end.seconds; }) / standing.steps;
  standing.rate = race.entrants[entrant].recipe.lr * chosen_rate_factor(race, entrant);
  for (const Run* run : runs) {
    for (const auto& [name, value] : run->gauges)
      standing.gauges[name] += value / static_cast<double>(runs.size());
  }
  standing.curve = mean_curve(race, entrant);
  return standing;
}

void add_speedups(const Race& race, Analysis& analysis) {
  const std::vector<Comparison> comparisons = comparisons_of(race);
  std::vector<Evidence> evidence(comparisons.size());
  for (size_t i = 0; i < comparisons.size(); ++i) {
    evidence[i].clock_error = analysis.clock.error(comparisons[i].baseline, comparisons[i].entrant);
    for (int seed = 0; seed < race.seeds; ++seed) {
      const std::optional<Curve> baseline = curve_of(race, comparisons[i].baseline, seed);
      const std::optional<Curve> entrant = curve_of(race, comparisons[i].entrant, seed);
      if (baseline && entrant && !baseline->empty())
        evidence[i].samples.push_back(seed_speedup(*baseline, *entrant));
    }
  }
  const std::vector<Speedup> speedups =
      estimate_speedups(evidence, analysis.clock.degrees, race.earlier_entrants);
  const auto perplexity = [&](int entrant) { return std::exp(analysis.standings[entrant].loss); };
  for (size_t i = 0; i < comparisons.size(); ++i) {
    const auto [baseline, entrant] = comparisons[i];
    const std::string& inserted = race.entrants[entrant].inserted;
    const std::string& removed = race.entrants[baseline].removed;
    const double ratio = perplexity(entrant) / perplexity(baseline);
    if (removed.empty()) analysis.standings[entrant].speedup = speedups[i];
    if (!inserted.empty()) analysis.changes.push_back({inserted, speedups[i], 1 - ratio, {}, NAN});
    if (const auto change = std::ranges::find(analysis.changes, removed, &Change::name);
        change != analysis.changes.end()) {
      change->removed = speedups[i];
      change->removed_gain = 1 / ratio - 1;
    }
  }
}

// The best size at each rung is chosen by the mean, so that no seed picks its own luckiest run.
// `by_seed` gets each seed's curve through those sizes.
Frontier frontier_of(const Race& race, int family, std::vector<Curve>& by_seed) {
  Frontier frontier;
  frontier.factor = of_baseline();
  by_seed.resize(race.seeds);
  for (int rung = race.rungs - 1; rung >= 0; --rung) {
    std::vector<const Run*> best;
    const auto quality = [](const Run& run) { return run.end.bits_per_byte; };
    for (int i = 0; i < std::ssize(race.entrants); ++i) {
      const Entrant& entrant = race.entrants[i];
      if (entrant.family != family) continue;
      frontier.label = entrant.label.substr(0, entrant.label.size() - entrant.size.size() - 3);
      const std::vector<const Run*> runs = runs_at(race, i, rung);
      if (!runs.empty() && (best.empty() || mean_of(runs, quality) < mean_of(best, quality)))
        best = runs;
    }
    if (best.empty()) continue;
    Curve points;
    for (const Run* run : best) by_seed[run->job.seed].push_back(points.emplace_back(run->end));
    frontier.curve.push_back(mean_point(points));
    frontier.sizes.push_back(race.entrants[best[0]->job.entrant].size);
  }
  frontier.law = fit_power_law(frontier.curve);
  return frontier;
}

void fit_frontiers(const Race& race, Analysis& analysis) {
  const int families = race.entrants.back().family + 1;
  std::vector<std::vector<Curve>> curves(families);
  std::vector<double> exponents;
  for (int family = 0; family < families; ++family) {
    const Frontier& frontier =
        analysis.frontiers.emplace_back(frontier_of(race, family, curves[family]));
    if (frontier.law.exponent > 0) exponents.push_back(frontier.law.exponent);
    if (std::set(frontier.sizes.begin(), frontier.sizes.end()).size() == 1) {
      analysis.warnings.push_back(
          fmt::format("{} is best at {} for every budget, so its true frontier may lie at a size "
                      "that was not tried",
                      frontier.label, frontier.sizes[0]));
    }
  }
  std::vector<Evidence> evidence(families - 1);
  for (int family = 1; family < families && !exponents.empty(); ++family) {
    evidence[family - 1].clock_error = analysis.clock.error(0, family);
    for (int seed = 0; seed < race.seeds; ++seed) {
      if (std::ssize(curves[0][seed]) == race.rungs &&
          std::ssize(curves[family][seed]) == race.rungs)
        evidence[family - 1].samples.push_back(
            {constant_factor(curves[0][seed], curves[family][seed], mean(exponents))});
    }
  }
  const std::vector<Speedup> factors = estimate_speedups(evidence, analysis.clock.degrees);
  for (int family = 1; family < families; ++family)
    analysis.frontiers[family].factor = factors[family - 1];
}

void find_differences(const Race& race, Analysis& analysis) {
  const size_t count = race.entrants.size();
  for (size_t i = 0; i < count; ++i) {
    std::map<std::string, std::string> facts = race.entrants[i].facts;
    facts["lr"] = fmt::format("{:.3g}", analysis.standings[i].rate);
    for (const auto& [name, value] : facts)
      analysis.differences.try_emplace(name, count, "none").first->second[i] = value;
  }
  std::erase_if(analysis.differences, [](const auto& fact) {
    return std::ranges::count(fact.second, fact.second[0]) == std::ssize(fact.second);
  });
}

void add_warnings(const Race& race, Analysis& analysis) {
  std::vector<std::string>& warnings = analysis.warnings;
  if (!race.finished)
    warnings.emplace_back("the race has not finished, so these figures will change");
  if (race.seeds < 2)
    warnings.emplace_back("one seed gives no interval, and so no verdict; use --seeds 3");
  if (race.first_crossing &&
      (analysis.differences.contains("tokenizer") || analysis.differences.contains("context"))) {
    warnings.emplace_back(
        "curves are scored on a sample of windows, which differs with the tokenizer and the "
        "context; the ladder scores all the text");
  }
  if (analysis.clock.drifted()) {
    warnings.push_back(
        fmt::format("the machine's speed drifted: by {:.0f}% between thirds of the race, and "
                    "{:.0f}% from run to run; the intervals allow for this",
                    100 * analysis.clock.drift, 100 * analysis.clock.noise));
  }
  for (int i = 0; i < std::ssize(race.entrants); ++i) {
    const std::string& label = race.entrants[i].label;
    const auto diverged = std::ranges::count_if(race.runs, [&](const Run& run) {
      return run.job.entrant == i && run.diverged && !run.job.sweep;
    });
    if (diverged > 0)
      warnings.push_back(
          fmt::format("{} diverged in {} of its runs; give it a lower lr", label, diverged));
    const Curve& curve = analysis.standings[i].curve;
    if (race.finished && !curve.empty() &&
        std::ranges::min(curve, {}, &Point::bits_per_byte).bits_per_byte <
            0.995 * curve.back().bits_per_byte) {
      warnings.push_back(fmt::format(
          "{} gets worse with more time, so its best point counts; more text or dropout would help",
          label));
    }
  }
}

}  // namespace

Analysis analyse(const Race& as_timed) {
  Analysis analysis;
  analysis.clock = measure_clock(as_timed);
  const Race race = at_even_pace(as_timed, analysis.clock);
  for (int i = 0; i < std::ssize(race.entrants); ++i)
    analysis.standings.push_back(standing_of(race, i));

  add_speedups(race, analysis);
  if (race.scaling) fit_frontiers(race, analysis);
  find_differences(race, analysis);
  add_warnings(race, analysis);
  return analysis;
}

void check_baselines(const Race& race, const Analysis& analysis) {
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    if (analysis.standings[i].speedup.verdict == "baseline" && analysis.standings[i].curve.empty())
      fail(
          "the baseline {} diverged in every run, so nothing can be measured against it; lower "
          "--lr",
          race.entrants[i].label);
  }
}

}  // namespace headway
