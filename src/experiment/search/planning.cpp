#include "experiment/search/planning.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/words.h"
#include "experiment/search/confirmation.h"
#include "experiment/search/evolution.h"
#include "experiment/search/par.h"
#include "tasks/text/text_task.h"
#include "tokenize/tokenizer_training.h"

namespace headway::search {
namespace {

constexpr int kPapersPopulation = 100;
constexpr int kPapersTournament = 10;
constexpr int kPapersHurdles = 4;
// Before so many steps, a score says little about the end of the run.
constexpr double kStepsToFirstHurdle = 60;
constexpr double kFewestUsefulSteps = 30;

// Runs get longer and more numerous in equal measure, once there can be 600 of them. Confirming
// takes some 60 in a row, whatever the workers.
double usual_proxy(double seconds, int workers) {
  const double all = seconds * workers;
  return std::min({0.08 * std::sqrt(all), all / 600, seconds / 200});
}

// A file can carry these, so the winner will. The optimiser is always written out, as a preset's
// own choice may follow the width.
Architecture with_recipe(const RunPlan& seed, const TrainSettings& chosen) {
  const Model& model = seed.model;
  Recipe used = seed.recipe;
  used.tokenizer = absolute_tokenizer(chosen.tokenizer.value_or("bpe"));
  const bool is_learned = used.tokenizer != "bytes" && !fs::path(used.tokenizer).is_absolute();
  used.vocab = is_learned ? std::max(model.tokenizer.size(),
                                     used.tokenizer == "bpe" ? kSmallestSubwordVocabulary : 0)
                          : 0;
  // Pairs that are too long for a search's context are still of use to its winner.
  if (task_of(model).form == kText) used.context = model.context;

  Architecture architecture = with_optimizer(model.architecture, used.optimizer);
  const Recipe own = recipe_of(architecture, model.sizes(1));
  for (const Setting& setting : all_settings()) {
    const SettingValue value = setting.get(used);
    // The learning rate is written once it has been tuned.
    if (setting.travels() && setting.name != "lr" && setting.allows(value) &&
        (value != setting.get(own) ||
         (setting.given(chosen) && architecture.find(setting.definition()) == nullptr)))
      apply_setting(architecture, assignment(setting, value));
  }
  return architecture;
}

void measure_seed(Runner& runner) {
  constexpr double kLongestWait = 1800;
  SearchConfig& settings = runner.search.settings;
  const RunPlan& seed = runner.seed;
  const Trial trial{.architecture = to_string(seed.model.architecture),
                    .seed = static_cast<uint64_t>(seed.recipe.seed),
                    .rate = settings.rate,
                    .seconds = std::min(1.0, settings.seconds / 60),
                    .deadline = kLongestWait,
                    .scored_tokens = 4 * seed.recipe.batch * seed.model.context};
  std::vector<double> yardsticks;
  std::vector<double> steps;
  std::vector<double> tokens;
  for (const Outcome& outcome : runner.run_all(std::vector(runner.workers(), trial))) {
    if (!outcome.failure.empty())
      refuse("the seed {} cannot be trained ({})", settings.seed, outcome.failure);
    yardsticks.push_back(outcome.yardstick);
    steps.push_back(outcome.step_seconds);
    tokens.push_back(outcome.token_seconds);
  }
  settings.yardstick = median_of(yardsticks);
  settings.step_seconds = median_of(steps);
  settings.token_seconds = median_of(tokens);
}

}  // namespace

SearchConfig settings_for(const SearchOptions& options, int workers) {
  const TrainRequest& train = options.train;
  if (train.settings.steps || train.settings.epochs || sets(train.set, "train.steps") ||
      sets(train.set, "train.epochs"))
    refuse("a search judges by the clock; leave out --steps and --epochs, and give --time");
  if (!train.from.empty()) refuse("a search trains every candidate from scratch; leave out --from");
  SearchConfig settings;
  settings.method = options.method;
  settings.seconds = train.settings.time.value_or(kDefaultSearchSeconds);
  settings.seeds = options.seeds;
  settings.random_start = options.random_start;
  settings.tunes_rate = !train.settings.lr;
  if (options.method == "par")
    settings.penalties = options.penalties.empty() ? std::vector{0.0, 0.1, 0.3} : options.penalties;
  for (const double penalty : settings.penalties) {
    if (!(penalty >= 0 && penalty <= 1000))
      refuse("--latency-penalty must be from 0 to 1000, not {}", penalty);
  }
  settings.proxy_seconds = options.proxy_seconds.value_or(
      options.method == "par" ? par_proxy(settings, settings.seconds, workers)
                              : usual_proxy(settings.seconds, workers));
  return settings;
}

PlannedSeed plan_seed(const SearchOptions& options, const SearchConfig& settings,
                      const Backend& backend, Logger& logger) {
  TrainRequest request = options.train;
  request.settings.time = 2 * settings.proxy_seconds;
  request.settings.epochs = 0;
  const Task& task = task_for(request);
  if (!task.is_searchable)
    refuse("a search does not take {} alone; race its variants with 'headway compare'", task.noun);
  if (request.architecture.empty() && options.method == "par")
    request.architecture = task.par_architecture;
  RunPlan plan = plan_run(request, backend, logger);
  const TrainSettings chosen =
      chosen_settings(request, task, plan.model.architecture, plan.model.sizes(1));
  Dataset::Writer write_tokens = plan.dataset->fix_shape(plan.model, plan.recipe, chosen, logger);
  plan.model.architecture = with_recipe(plan, chosen);
  return {std::move(plan), std::move(write_tokens)};
}

double par_proxy(const SearchConfig& settings, double seconds, int workers) {
  constexpr double kRunsInARow = 12;
  constexpr double kOverhead = 1.3;  // scoring, idle workers, and a machine that slows
  return seconds / kOverhead / std::max(par_cost(settings) / workers, kRunsInARow);
}

void calibrate(Runner& runner, const SearchOptions& options) {
  runner.enter("timing the seed");
  measure_seed(runner);
  SearchConfig& settings = runner.search.settings;
  const int workers = runner.workers();
  const double all = settings.seconds * workers;
  const bool par = settings.method == "par";
  if (!options.proxy_seconds) {
    settings.proxy_seconds =
        par ? par_proxy(settings,
                        std::max(settings.seconds - runner.search.seconds, settings.seconds / 10),
                        workers)
            : std::max(settings.proxy_seconds, std::min({kFewestUsefulSteps * settings.step_seconds,
                                                         all / 150, settings.seconds / 50}));
  }
  settings.confirmation_runs = confirmation_runs(settings, all);
  const double run = cost_of(settings, settings.proxy_seconds);
  const double needed = par ? par_cost(settings) * run / workers
                            : confirmation_seconds(settings, workers) + 10 * run / workers;
  if (needed > 1.1 * settings.seconds) {
    refuse(
        "runs of {} and steps of {:.3g} s need a search of about {}; give more --time, a smaller "
        "model or batch, or a shorter --proxy",
        format_duration(settings.proxy_seconds), settings.step_seconds,
        format_duration(2 * needed));
  }
  if (par) return;

  const double steps = settings.proxy_seconds / settings.step_seconds;
  const auto affordable = static_cast<int>(std::log2(steps / kStepsToFirstHurdle + 1)) - 1;
  settings.hurdles = options.hurdles.value_or(std::clamp(affordable, 1, kPapersHurdles));
  const double mean_run = run * (settings.hurdles + 1) / (std::ldexp(2, settings.hurdles) - 1);
  const auto usual = static_cast<int>(std::sqrt(all / mean_run) / 2);
  settings.population = options.population.value_or(std::clamp(usual, 16, kPapersPopulation));
  settings.tournament =
      std::min(options.tournament.value_or(kPapersTournament), settings.population);
}

void describe_search(const SearchConfig& settings, int workers, TrainObserver& observer) {
  const double steps = settings.proxy_seconds / settings.step_seconds;
  observer.note("search",
                fmt::format("{} from {}, for {} on {}", settings.method, settings.seed,
                            format_duration(settings.seconds), plural(workers, "worker")));
  observer.note("proxy",
                fmt::format("{}, or about {:.0f} of the seed's steps; races have twice that",
                            format_duration(settings.proxy_seconds), steps));
  if (settings.method != "par") {
    observer.note(
        "evolution",
        fmt::format("population {}, tournament {}, {}; {} to {} parameters", settings.population,
                    settings.tournament, plural(settings.hurdles, "hurdle"),
                    format_count(static_cast<double>(settings.fewest_parameters)),
                    format_count(static_cast<double>(settings.most_parameters))));
  }
  if (steps < 3 * kFewestUsefulSteps)
    observer.note("warning",
                  "runs of so few steps say little; give more --time, or a smaller model or batch");
}

}  // namespace headway::search
