#include "experiment/search/planning.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/words.h"
#include "experiment/compare/steady_clock.h"
#include "experiment/search/confirmation.h"
#include "experiment/search/exploration.h"
#include "experiment/search/par.h"
#include "tasks/text/text_task.h"
#include "tokenize/tokenizer_training.h"

namespace headway::search {
namespace {

constexpr int kPapersPopulation = 100;
constexpr int kPapersTournament = 10;
constexpr int kMostUsualHurdles = 3;
// Before so many steps, a score says little about the end of the run.
constexpr double kStepsToFirstHurdle = 60;
constexpr double kFewestUsefulSteps = 30;

// Runs get longer and more numerous in equal measure, once there can be 360 of them. Measuring and
// confirming take some 25 in a row, whatever the workers.
double usual_budget(double seconds, int workers, int threads) {
  const double all = seconds * workers;
  const double budget = std::min({0.25 * std::sqrt(all), all / 360, seconds / 90}) / threads;
  return round_to_digits(budget, 2);
}

std::vector<std::string> spaces_for(const SearchOptions& options) {
  std::vector<std::string> all = {kSettingsSpace, kPartsSpace, kPrimitivesSpace};
  std::vector<std::string> named = words_of(replace_all(join(options.spaces, " "), ",", " "));
  for (const std::string& name : named) {
    if (std::ranges::count(all, name) == 0) refuse("--space takes {}, not '{}'", join(all), name);
  }
  if (named.empty() && !options.spaces.empty()) refuse("--space takes {}", join(all));
  if (named.empty()) named = options.random_start ? std::vector{all.back()} : all;
  std::erase_if(all,
                [&](const std::string& space) { return std::ranges::count(named, space) == 0; });
  if (options.random_start && all != std::vector<std::string>{kPrimitivesSpace})
    refuse("--random-start is a control for --space primitives alone");
  if (!options.parts.empty() && std::ranges::count(all, kPartsSpace) == 0)
    refuse("--parts goes with --space parts");
  return all;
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
    if (belongs_to_file(setting) && setting.allows(value) &&
        (value != setting.get(own) || (setting.travels() && setting.given(chosen) &&
                                       architecture.find(setting.definition()) == nullptr)))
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

// A straight line through two steps: the seed's, and the yardstick's with its smaller batch.
void measure_threads(Runner& runner) {
  constexpr double kMostAddedSeconds = 3e-4;  // for each doubling of the threads
  constexpr int kTimings = 3;
  SearchConfig& settings = runner.search.settings;
  const Architecture& seed = runner.seed.model.architecture;
  const int64_t rows = yardstick_rows(runner.seed.recipe);
  const Architecture small =
      with_settings(seed, {fmt::format("train.batch={}", rows * runner.seed.recipe.accumulate)});
  std::vector<double> wholes;
  std::vector<double> parts;
  for (int key = 0; key < kTimings; ++key) {
    const std::optional<double> whole =
        runner.time_on_all_threads(to_string(seed), key, Yardstick::on_one_thread);
    const std::optional<double> part =
        runner.time_on_all_threads(to_string(small), key, Yardstick::on_one_thread);
    if (!whole || !part) return;
    wholes.push_back(*whole);
    parts.push_back(*part);
  }
  const double whole = median_of(wholes);
  const double span = settings.step_seconds - settings.yardstick;
  const double slope = span > settings.yardstick / 2 ? (whole - median_of(parts)) / span : HUGE_VAL;
  // A large seed's line says little of so small a time, and every step of a small model pays it.
  const double most = std::min(whole / 2, kMostAddedSeconds * std::log2(settings.threads));
  const double added = std::clamp(whole - slope * settings.step_seconds, 0.0, most);
  settings.charge = {(whole - added) / settings.step_seconds, added};
}

}  // namespace

int threads_of_budget(const SearchOptions& options, const Workers& workers) {
  const bool on_one =
      options.method == "par" ? !options.for_seconds : options.proxy_seconds.has_value();
  return on_one ? 1 : workers.threads();
}

SearchConfig settings_for(const SearchOptions& options, const Workers& workers) {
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
  settings.threads = threads_of_budget(options, workers);
  settings.fewest_parameters = options.fewest_parameters.value_or(0);
  settings.most_parameters = options.most_parameters.value_or(0);
  settings.limits_count_tables = options.fewest_parameters || options.most_parameters;
  const bool par = options.method == "par";
  settings.spaces = par ? std::vector<std::string>() : spaces_for(options);
  if (par)
    settings.penalties = options.penalties.empty() ? std::vector{0.0, 0.1, 0.3} : options.penalties;
  for (const double penalty : settings.penalties) {
    if (!(penalty >= 0 && penalty <= 1000))
      refuse("--latency-penalty must be from 0 to 1000, not {}", penalty);
  }
  settings.proxy_seconds =
      options.for_seconds
          ? *options.for_seconds / (par ? 2 : 1)
          : options.proxy_seconds.value_or(
                par ? par_proxy(settings, settings.seconds, workers.size())
                    : usual_budget(settings.seconds, workers.size(), settings.threads));
  return settings;
}

PlannedSeed plan_seed(const SearchOptions& options, const SearchConfig& settings, Backend& backend,
                      Logger& logger) {
  TrainRequest request = options.train;
  request.settings.time = settings.race_seconds();
  if (options.method == "par") request.settings.epochs = 0;
  const Task& task = task_for(request);
  if (!task.is_searchable)
    refuse("a search does not take {} alone; race its variants with 'headway compare'", task.noun);
  if (request.architecture.empty())
    request.architecture = options.method == "par" ? task.par_architecture : task.seed_architecture;
  auto [plan, records] = read_and_plan(request, backend, logger);
  const TrainSettings chosen =
      chosen_settings(request, task, plan.model.architecture, plan.model.sizes(1));
  Dataset::Writer write_tokens = plan.dataset->fix_shape(plan.model, plan.recipe, chosen, logger);
  plan.model.architecture = with_recipe(plan, chosen);
  return {plan, std::move(records), {plan.model, plan.dataset, std::move(write_tokens)}};
}

double par_proxy(const SearchConfig& settings, double seconds, int workers) {
  constexpr double kRunsInARow = 12;
  constexpr double kOverhead = 1.3;  // scoring, idle workers, and a machine that slows
  return seconds / kOverhead / settings.threads /
         std::max(par_cost(settings) / workers, kRunsInARow);
}

void calibrate(Runner& runner, const SearchOptions& options) {
  runner.enter("timing the seed");
  measure_seed(runner);
  measure_threads(runner);
  SearchConfig& settings = runner.search.settings;
  const int workers = runner.workers();
  const double all = settings.seconds * workers;
  const bool par = settings.method == "par";
  if (!options.proxy_seconds && !options.for_seconds) {
    settings.proxy_seconds =
        par ? par_proxy(settings,
                        std::max(settings.seconds - runner.search.seconds, settings.seconds / 10),
                        workers)
            : std::max(settings.proxy_seconds, std::min({kFewestUsefulSteps * settings.step_seconds,
                                                         all / 150, settings.seconds / 50}) /
                                                   settings.threads);
  }
  settings.confirmation_runs = confirmation_runs(settings, all);
  const double run = cost_of(settings, settings.proxy_seconds);
  const double needed =
      par ? par_cost(settings) * run / workers
          : confirmation_seconds(settings, workers) + (kBaselineRuns + 10) * run / workers;
  if (needed > 1.1 * settings.seconds) {
    refuse(
        "runs of {} and steps of {:.3g} s need a search of about {}; give more --time, a smaller "
        "model or batch, or a shorter {}",
        format_duration(settings.proxy_seconds), settings.step_seconds, format_duration(2 * needed),
        options.proxy_seconds ? "--proxy" : "--for");
  }
  if (par) return;

  const auto affordable =
      static_cast<int>(std::log2(settings.seed_steps() / kStepsToFirstHurdle + 1)) - 1;
  if (settings.searches(kPartsSpace) || settings.searches(kPrimitivesSpace))
    settings.hurdles = options.hurdles.value_or(std::clamp(affordable, 1, kMostUsualHurdles));
  const double mean_run = run * (settings.hurdles + 1) / (std::ldexp(2, settings.hurdles) - 1);
  const auto usual = static_cast<int>(std::sqrt(all / mean_run) / 2);
  settings.population = options.population.value_or(std::clamp(usual, 16, kPapersPopulation));
  settings.tournament =
      std::min(options.tournament.value_or(kPapersTournament), settings.population);
}

void describe_search(const SearchConfig& settings, int workers, Logger& logger) {
  const double steps = settings.seed_steps() * settings.race_seconds() / settings.proxy_seconds;
  logger.note(
      "search",
      fmt::format("{} from {}, for {} on {}",
                  settings.method == "par" ? "layer patterns" : join(settings.spaces),
                  settings.seed, format_duration(settings.seconds), plural(workers, "worker")));
  logger.note("for", fmt::format("runs of {} on {}, or about {:.0f} of the seed's steps",
                                 format_duration(settings.race_seconds()),
                                 plural(settings.threads, "thread"), steps));
  if (settings.population > 0 && settings.searches(kPrimitivesSpace)) {
    logger.note(settings.method,
                fmt::format("population {}, tournament {}, {}", settings.population,
                            settings.tournament, plural(settings.hurdles, "hurdle")));
  }
  if (steps < 3 * kFewestUsefulSteps && !settings.searches(kSettingsSpace))
    logger.note(
        "warning",
        "runs of so few steps say little; give a longer --for, or a smaller model or batch");
}

std::string describe_baseline(const SearchConfig& settings) {
  return fmt::format(
      "The seed's loss varies by {:.2f}% between random seeds, and twice the time {} it by "
      "{:.2f}%{}.",
      100 * settings.noise, settings.doubling < 0 ? "raises" : "lowers",
      100 * std::abs(settings.doubling),
      settings.is_saturated() ? ", so the aim is a lower loss and not a speedup" : "");
}

}  // namespace headway::search
