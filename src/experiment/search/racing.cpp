#include "experiment/search/racing.h"

#include <algorithm>

#include "backend/cpu/cpu.h"
#include "base/fail.h"
#include "decode/timing.h"
#include "experiment/compare/planning.h"
#include "experiment/compare/schedule.h"

namespace headway::search {
namespace {

constexpr double kWidestRateFactor = 16;

void make_runs(Runner& runner, Race& race, const std::vector<Job>& jobs, bool unseen) {
  std::vector<Trial> trials;
  for (const Job& job : jobs) {
    const Recipe recipe = recipe_for(race, job);
    Trial& trial =
        trials.emplace_back(runner.trial(race.entrants[job.entrant].text, 0, recipe.time));
    trial.seed = recipe.seed;
    trial.rate = recipe.lr;
    trial.unseen = unseen;
  }
  const std::vector<Outcome> outcomes = runner.run_all(trials);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Outcome& outcome = outcomes[i];
    if (!is_settled(outcome))
      fail("a run of a race failed twice ({}); mend the cause, then --resume", outcome.failure);
    Run& run = race.runs.emplace_back(Run{.job = jobs[i], .diverged = !outcome.failure.empty()});
    if (run.diverged) continue;
    const auto steps = static_cast<double>(outcome.steps);
    run.end = {steps * outcome.step_seconds, steps, outcome.scores.back()};
    run.loss = outcome.loss;
    run.step_seconds = outcome.step_seconds;
  }
}

}  // namespace

void sweep_rates(Runner& runner, Race& race, bool unseen) {
  double lowest = 0.5;
  double highest = 2;
  for (std::vector<double> factors = {1, lowest, highest}; !factors.empty();) {
    std::vector<Job> jobs;
    for (const double factor : factors) {
      for (int entrant = 0; entrant < std::ssize(race.entrants); ++entrant)
        jobs.push_back({entrant, race.seeds, 1, factor, true});
    }
    make_runs(runner, race, jobs, unseen);
    factors.clear();
    std::vector<double> chosen(race.entrants.size());
    for (int i = 0; i < std::ssize(chosen); ++i) chosen[i] = chosen_rate_factor(race, i);
    if (std::ranges::min(chosen) == lowest && lowest > 1 / kWidestRateFactor)
      factors.push_back(lowest /= 2);
    if (std::ranges::max(chosen) == highest && highest < kWidestRateFactor)
      factors.push_back(highest *= 2);
  }
}

Race race_of(const Runner& runner, const std::vector<Rival>& rivals, int seeds, int first_seed) {
  Race race;
  race.seeds = seeds;
  race.sweep = true;
  race.kind = runner.seed.model.kind;
  race.provenance = runner.seed.provenance;
  race.hardware = processor_name() + "; one thread for each run, by the steady clock";
  race.notes = {
      "Scores are from the second half of the validation text, which the search never saw."};
  for (const auto& [label, architecture] : rivals) {
    Model model = runner.seed.model;
    model.architecture = architecture;
    Entrant& entrant = race.entrants.emplace_back();
    entrant.label = label;
    entrant.architecture = architecture.name;
    entrant.text = to_string(architecture);
    entrant.context = model.context;
    entrant.recipe = runner.seed.recipe;
    entrant.recipe.time = 2 * runner.search.settings.proxy_seconds;
    entrant.recipe.seed += first_seed;
    entrant.recipe.lr = runner.search.settings.rate;
    entrant.family = static_cast<int>(race.entrants.size()) - 1;
    entrant.facts = facts_of(model, entrant.recipe);
    entrant.parameters =
        count_elements(parameters_of(lower(architecture, one_row(model), Mode::training)));
  }
  return race;
}

Analysis run_race(Runner& runner, Race& race, const char* name) {
  sweep_rates(runner, race, true);
  make_runs(runner, race, planned_jobs(race), true);
  while (const std::optional<Job> job = next_job(race)) make_runs(runner, race, {*job}, true);

  std::vector<Decodable> models;
  for (const Entrant& entrant : race.entrants)
    models.push_back(
        {parse_architecture(entrant.text, entrant.architecture), one_row(runner.seed.model)});
  const std::vector<double> latencies = time_decoding_in_turns(models, make_cpu_backend({1}));
  for (size_t i = 0; i < latencies.size(); ++i) race.entrants[i].decode_seconds = latencies[i];

  race.finished = true;
  create_folder(runner.folder / name);
  save_race(runner.folder / name, race);
  return analyse(race);
}

double race_cost(int rivals, int seeds) {
  constexpr double kLadder = 2 + 1 + 0.5;
  constexpr double kSweep = 4.5;  // three rates, and often one or two more
  return rivals * (kLadder * seeds + kSweep);
}

void take_verdict(const Speedup& speedup, Findings& findings) {
  findings.speedup = speedup.value;
  findings.low = speedup.low;
  findings.high = std::min(speedup.high, kNoBar);
  findings.verdict = speedup.verdict;
}

}  // namespace headway::search
