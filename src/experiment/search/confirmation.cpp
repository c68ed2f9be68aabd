#include "experiment/search/confirmation.h"

#include <algorithm>

#include "arch/difference.h"
#include "base/fail.h"
#include "base/words.h"
#include "experiment/search/best_file.h"
#include "experiment/search/pruning.h"
#include "experiment/search/racing.h"

namespace headway::search {
namespace {

constexpr double kConfirmationShare = 0.25;
constexpr int kFinalSeed = 2000;
constexpr double kSmallestGain = 1.15;  // that the race should be able to see
constexpr double kLonger = 4;
// For each seed, in runs of the race's length: both entrants, and shorter runs of the better one.
constexpr double kRaceRuns = 2.8;
constexpr int kMostPruningRuns = 200;

struct Effort {
  int seeds = 0;
  int pruning_runs = 0;
  double racing_runs = 0;
};

// Settings have had their say on the rate. Without them, a mere rescaling would pass for a gain.
bool sweeps_rates(const SearchConfig& settings) { return !settings.searches(kSettingsSpace); }

// It follows from the settings alone, so that a resumed search asks for the same runs.
Effort effort_for(const SearchConfig& settings) {
  const double fixed =
      kLonger * kRaceRuns * settings.seeds + (sweeps_rates(settings) ? 2 * kSweepRuns : 0);
  const double left = std::max(settings.confirmation_runs - fixed, 0.0);
  int wanted = 2 * settings.seeds;
  if (!settings.is_saturated()) {
    // A difference of two scores, as the logarithm of a speedup.
    const double deviation =
        std::numbers::sqrt2 * std::numbers::ln2 * settings.noise / settings.doubling;
    wanted = seeds_to_show(std::log(kSmallestGain), deviation, 1 + settings.earlier_entrants);
  }
  const int seeds =
      std::max(std::min(wanted, static_cast<int>(left / 2 / kRaceRuns)), settings.seeds);
  return {seeds, std::clamp(static_cast<int>(left - kRaceRuns * seeds), 0, kMostPruningRuns),
          fixed + kRaceRuns * seeds};
}

std::string speedup_text(const Speedup& speedup) {
  if (std::isinf(speedup.high)) return fmt::format("at least {:.2f}", speedup.low);
  return fmt::format("{:.2f} ({:.2f} to {:.2f})", speedup.value, speedup.low, speedup.high);
}

std::string change_text(const Interval& change) {
  const auto percent = [](double log) { return -100 * std::expm1(log); };
  return fmt::format("{:.2f}% ({:.2f} to {:.2f})", percent(change.value), percent(change.high),
                     percent(change.low));
}

std::vector<std::string> describe_win(const SearchConfig& settings, const Standing& at_budget,
                                      const Standing& longer) {
  const std::string budget = format_duration(settings.proxy_seconds);
  const std::string more = format_duration(kLonger * settings.proxy_seconds);
  if (settings.is_saturated()) {
    return {fmt::format("More time does not help {} on this text, but this lowers its loss by {}.",
                        settings.seed, change_text(at_budget.change)),
            fmt::format("With {} for both in place of {}, it does so by {}.", more, budget,
                        change_text(longer.change))};
  }
  return {
      fmt::format("At {}, its speedup over {} is {}.", budget, settings.seed,
                  speedup_text(at_budget.speedup)),
      fmt::format("At {}, with both at the same sizes as before, it is {}{}.", more,
                  speedup_text(longer.speedup),
                  longer.speedup.verdict == "slower" ? ", so do not train it for that long" : "")};
}

}  // namespace

double confirmation_runs(const SearchConfig& settings, double worker_seconds) {
  // A short search gives more, so that there is time for six seeds and to weigh a few changes.
  constexpr double kWantedRuns = 80;
  const double all = worker_seconds / cost_of(settings, settings.proxy_seconds);
  return std::clamp(kWantedRuns, kConfirmationShare * all, 1.8 * kConfirmationShare * all);
}

double confirmation_seconds(const SearchConfig& settings, int workers) {
  // However many the workers, the rungs of the races follow one another.
  constexpr double kRunsInARow = 2 * (1 + kLonger) + 2;
  const Effort effort = effort_for(settings);
  const double pruning = std::max(static_cast<double>(pruning_rounds(effort.pruning_runs, workers)),
                                  static_cast<double>(effort.pruning_runs) / workers);
  return cost_of(settings, settings.proxy_seconds) *
         (std::max(effort.racing_runs / workers, kRunsInARow) + pruning);
}

Findings confirm(Runner& runner, Designs& designs) {
  const Search& search = runner.search;
  const SearchConfig& settings = search.settings;
  const Effort effort = effort_for(settings);
  const Phenotype seed = designs.express({});
  // An extended search keeps the winner that it had, unless it confirms another.
  const Findings& earlier = search.findings;
  const auto the_seed = [&](const std::string& reason) {
    if (earlier.winner > 0) return earlier;
    return findings_for(runner, seed.architecture, settings.rate, {reason + " This is the seed."});
  };
  const int champion = search.champions.back();
  if (champion == 0 || champion == earlier.winner)
    return the_seed("No candidate did better than the seed on three seeds.");

  runner.enter("weighing the champion's changes");
  const Pruned pruned =
      prune(runner, designs, designs.variant_of(search.candidates[champion]), effort.pruning_runs);
  if (designs.express(pruned.variant).hash == seed.hash)
    return the_seed("None of the best candidate's changes helped on new seeds.");

  runner.enter("confirming the winner");
  std::vector<Rival> rivals = {{settings.seed, seed.architecture, settings.rate},
                               {"the winner", designs.tidied(pruned.variant), settings.rate}};
  if (sweeps_rates(settings)) sweep_rates(runner, rivals);
  RaceTerms terms{settings.proxy_seconds, effort.seeds, kFinalSeed, 1};
  const Raced raced = run_race(runner, rivals, terms);
  const Standing& standing = raced.analysis.standings[1];
  // Where time buys nothing, a speedup means nothing.
  if (!(settings.is_saturated() ? standing.change.high < 0
                                : standing.speedup.verdict == "faster")) {
    Findings findings = the_seed("The best candidate was not clearly better on unseen text.");
    if (earlier.winner == 0) keep_race(runner, raced.race, kFinalFolder, findings);
    return findings;
  }

  runner.enter("racing at four times the budget");
  terms.seconds *= kLonger;
  terms.seeds = settings.seeds;
  const Raced longer = run_race(runner, rivals, terms);
  Findings findings = findings_for(runner, rivals[1].architecture, rivals[1].rate,
                                   describe_win(settings, standing, longer.analysis.standings[1]));
  findings.difference = difference(designs.base(), rivals[1].architecture);
  findings.winner = champion;
  findings.pruned = pruned.undone;
  findings.kept = pruned.kept;
  findings.doubling = pruned.doubling;
  findings.unweighed = pruned.unweighed;
  keep_race(runner, raced.race, kFinalFolder, findings);
  keep_race(runner, longer.race, kLongerFolder, findings);
  take_verdict(standing.speedup, findings);
  return findings;
}

}  // namespace headway::search
