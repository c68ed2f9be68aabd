#include "experiment/search/racing.h"

#include <algorithm>

#include "backend/cpu/cpu.h"
#include "base/fail.h"
#include "base/words.h"
#include "decode/timing.h"
#include "experiment/compare/planning.h"
#include "experiment/compare/schedule.h"

namespace headway::search {
namespace {

constexpr double kWidestRateFactor = 16;
constexpr int kSweepSeed = 10;

std::vector<Outcome> run_or_fail(Runner& runner, const std::vector<Trial>& trials) {
  std::vector<Outcome> outcomes = runner.run_all(trials);
  for (const Outcome& outcome : outcomes) {
    if (!is_settled(outcome))
      fail("a run of a race failed twice ({}); mend the cause, then --resume", outcome.failure);
  }
  return outcomes;
}

void make_runs(Runner& runner, Race& race, const std::vector<Job>& jobs) {
  std::vector<Trial> trials;
  for (const Job& job : jobs) {
    const Recipe recipe = recipe_for(race, job);
    const std::string& text = race.entrants[job.entrant].text;
    Trial& trial = trials.emplace_back(runner.trial(text, 0, recipe.time));
    trial.seed = recipe.seed;
    trial.rate = recipe.lr;
    trial.unseen = true;
    // Models gain unequally from threads, so a race does not go by the seed's gain. Each random
    // seed has a timing of its own, so that the interval takes in their errors.
    if (const std::optional<double> step =
            runner.time_on_all_threads(text, trial.seed, Yardstick::on_all_threads))
      trial.charge = {0, *step};
  }
  const std::vector<Outcome> outcomes = run_or_fail(runner, trials);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Outcome& outcome = outcomes[i];
    Run& run = race.runs.emplace_back(Run{.job = jobs[i], .diverged = !outcome.failure.empty()});
    if (run.diverged) continue;
    const auto steps = static_cast<double>(outcome.steps);
    run.end = {outcome.count_seconds + steps * outcome.step_seconds, steps, outcome.scores.back()};
    run.loss = outcome.loss;
    if (trials[i].charge.share > 0) run.step_seconds = outcome.step_seconds;
  }
}

Race race_of(const Runner& runner, const std::vector<Rival>& rivals, const RaceTerms& terms) {
  const SearchConfig& settings = runner.search.settings;
  Race race;
  race.seeds = terms.seeds;
  race.rungs = terms.rungs;
  race.earlier_entrants = settings.earlier_entrants;
  race.kind = runner.seed.model.kind;
  race.provenance = runner.seed.provenance;
  race.hardware = fmt::format("{}; each step counts as on {}, by the steady clock",
                              processor_name(), plural(settings.threads, "thread"));
  race.notes = {
      "Scores are from the second half of the validation text, which had no say in any "
      "choice."};
  for (const auto& [label, architecture, rate] : rivals) {
    const Sizes sizes = sizes_for(runner.seed, architecture);
    Model model = open_seed(runner.folder, sizes.vocab).plan.model;
    model.architecture = architecture;
    model.context = sizes.context == one_row(model).context ? model.context : sizes.context;
    Entrant& entrant = race.entrants.emplace_back();
    entrant.label = label;
    entrant.architecture = architecture.name;
    entrant.text = to_string(architecture);
    entrant.context = model.context;
    entrant.recipe = recipe_for(runner.seed, architecture);
    entrant.recipe.time = terms.seconds;
    entrant.recipe.seed += terms.first_seed;
    if (rate > 0) entrant.recipe.lr = rate;
    entrant.family = static_cast<int>(race.entrants.size()) - 1;
    entrant.facts = facts_of(model, entrant.recipe);
    entrant.parameters = count_elements(parameters_of(lower(architecture, sizes, Mode::training)));
  }
  return race;
}

}  // namespace

void sweep_rates(Runner& runner, std::vector<Rival>& rivals) {
  std::vector<std::pair<double, double>> best(rivals.size(), {HUGE_VAL, 1});  // score, and factor
  double lowest = 0.5;
  double highest = 2;
  for (std::vector<double> factors = {1, lowest, highest}; !factors.empty();) {
    std::vector<Trial> trials;
    for (const double factor : factors) {
      for (const Rival& rival : rivals) {
        trials.push_back(runner.trial(to_string(rival.architecture), kSweepSeed,
                                      runner.search.settings.proxy_seconds));
        trials.back().rate = rival.rate * factor;
      }
    }
    const std::vector<Outcome> outcomes = run_or_fail(runner, trials);
    for (size_t i = 0; i < outcomes.size(); ++i) {
      auto& own = best[i % rivals.size()];
      if (outcomes[i].failure.empty() && outcomes[i].scores.back() < own.first)
        own = {outcomes[i].scores.back(), factors[i / rivals.size()]};
    }
    const auto is_chosen = [&](double factor) {
      return std::ranges::count(best, factor, &std::pair<double, double>::second) > 0;
    };
    factors.clear();
    if (is_chosen(lowest) && lowest > 1 / kWidestRateFactor) factors.push_back(lowest /= 2);
    if (is_chosen(highest) && highest < kWidestRateFactor) factors.push_back(highest *= 2);
  }
  for (size_t i = 0; i < rivals.size(); ++i) rivals[i].rate *= best[i].second;
}

Raced run_race(Runner& runner, const std::vector<Rival>& rivals, const RaceTerms& terms) {
  runner.search.raced = true;
  Race race = race_of(runner, rivals, terms);
  for (std::vector<Job> jobs = ready_jobs(race); !jobs.empty(); jobs = ready_jobs(race))
    make_runs(runner, race, jobs);

  std::vector<Decodable> models;
  models.reserve(rivals.size());
  for (const Rival& rival : rivals)
    models.push_back({rival.architecture, sizes_for(runner.seed, rival.architecture)});
  const std::vector<double> latencies = time_decoding_in_turns(models, make_cpu_backend({1}));
  for (size_t i = 0; i < latencies.size(); ++i) race.entrants[i].decode_seconds = latencies[i];

  race.finished = true;
  return {race, analyse(race)};
}

void keep_race(const Runner& runner, const Race& race, const char* name, Findings& findings) {
  create_folder(runner.folder / name);
  save_race(runner.folder / name, race);
  findings.races.emplace_back(name);
}

void take_verdict(const Speedup& speedup, Findings& findings) {
  findings.speedup = speedup.value;
  findings.low = speedup.low;
  findings.high = std::min(speedup.high, kNoBar);
  findings.verdict = speedup.verdict;
}

}  // namespace headway::search
