#include "experiment/search/terms.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/words.h"
#include "experiment/search/confirmation.h"
#include "experiment/search/evolution.h"
#include "experiment/search/par.h"
#include "train/defaults.h"
#include "train/pair_setup.h"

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

// A file can carry these, so the winner will.
Architecture with_recipe_flags(Architecture architecture, const TrainOptions& options) {
  for (const auto& [name, value] : {std::pair{"beta1", options.beta1},
                                    {"beta2", options.beta2},
                                    {"weight_decay", options.weight_decay},
                                    {"clip", options.clip}}) {
    if (value) apply_setting(architecture, fmt::format("train.{}={}", name, *value));
  }
  if (options.decay) apply_setting(architecture, "train.schedule=" + *options.decay);
  return architecture;
}

// The steady clock needs every step to do the same work, so all pairs are padded to one length.
void give_one_shape(RunSetup& setup, const TrainOptions& options, TrainObserver& observer) {
  constexpr size_t kPercentKept = 90;
  const auto length = [](const TokenPair& pair) {
    return std::max(std::ssize(pair.source), std::ssize(pair.target));
  };
  PairCorpus pairs{setup.pairs->train, setup.pairs->valid, {}};
  std::vector<int64_t> lengths(pairs.train.size());
  std::ranges::transform(pairs.train, lengths.begin(), length);
  std::ranges::sort(lengths);
  const int64_t context = setup.model.context =
      options.context.value_or(padded_length(lengths[lengths.size() * kPercentKept / 100]));
  for (std::vector<TokenPair>* const some : {&pairs.train, &pairs.valid})
    std::erase_if(*some, [&](const TokenPair& pair) { return length(pair) > context; });

  if (pairs.valid.size() < 2) {
    refuse(
        "a search needs 2 validation pairs of at most {} tokens a side, and has {}; give more, or "
        "raise --context",
        context, pairs.valid.size());
  }

  Recipe& recipe = setup.recipe;
  if (recipe.batch_tokens > 0) {
    const int64_t rows =
        round_up(std::max<int64_t>(recipe.batch_tokens / context, 1), recipe.micro_batches);
    recipe.batch = recipe.batch > 0 ? std::min(recipe.batch, rows) : rows;
  }
  recipe.batch_tokens = 0;
  observer.note("shape", fmt::format("{} pairs have at most {} tokens a side (--context); a search "
                                     "uses only those, {} in a step",
                                     pairs.train.size(), context, recipe.batch));
  setup.pairs = std::make_shared<PairCorpus>(std::move(pairs));
}

void measure_seed(Runner& runner) {
  constexpr double kLongestWait = 1800;
  Terms& terms = runner.search.terms;
  const RunSetup& seed = runner.seed;
  const Trial trial{.architecture = to_string(seed.model.architecture),
                    .seed = seed.recipe.seed,
                    .rate = terms.rate,
                    .seconds = std::min(1.0, terms.seconds / 60),
                    .deadline = kLongestWait,
                    .scored_tokens = 4 * seed.recipe.batch * seed.model.context};
  std::vector<double> yardsticks;
  std::vector<double> steps;
  std::vector<double> tokens;
  for (const Outcome& outcome : runner.run_all(std::vector(runner.workers(), trial))) {
    if (!outcome.failure.empty())
      refuse("the seed {} cannot be trained ({})", terms.seed, outcome.failure);
    yardsticks.push_back(outcome.yardstick);
    steps.push_back(outcome.step_seconds);
    tokens.push_back(outcome.token_seconds);
  }
  terms.yardstick = median_of(yardsticks);
  terms.step_seconds = median_of(steps);
  terms.token_seconds = median_of(tokens);
}

}  // namespace

Terms terms_of(const SearchOptions& options, int workers) {
  const TrainOptions& train = options.train;
  if (train.steps || train.epochs)
    refuse("a search judges by the clock; leave out --steps and --epochs, and give --time");
  if (!train.from.empty()) refuse("a search trains every candidate from scratch; leave out --from");
  Terms terms;
  terms.method = options.method;
  terms.seconds = train.seconds.value_or(kDefaultSearchSeconds);
  terms.seeds = options.seeds;
  terms.random_start = options.random_start;
  terms.tunes_rate = !train.rate;
  if (options.method == "par")
    terms.penalties = options.penalties.empty() ? std::vector{0.0, 0.1, 0.3} : options.penalties;
  for (const double penalty : terms.penalties) {
    if (!(penalty >= 0 && penalty <= 1000))
      refuse("--latency-penalty must be from 0 to 1000, not {}", penalty);
  }
  terms.proxy_seconds = options.proxy_seconds.value_or(
      options.method == "par" ? par_proxy(terms, terms.seconds, workers)
                              : usual_proxy(terms.seconds, workers));
  return terms;
}

RunSetup set_up_seed(const SearchOptions& options, const Terms& terms, const Backend& backend,
                     TrainObserver& observer) {
  TrainOptions train = options.train;
  train.seconds = 2 * terms.proxy_seconds;
  train.epochs = 0;
  if (kind_wanted(train) == ModelKind::encoder)
    refuse("a search does not take an encoder alone; race its variants with 'headway compare'");
  if (train.architecture.empty() && options.method == "par" &&
      kind_wanted(train) == ModelKind::language)
    train.architecture = "transformer-xl";
  RunSetup setup = set_up(train, backend, observer);
  if (setup.pairs) give_one_shape(setup, train, observer);
  if (!setup.pairs && setup.corpus.valid.size() < 2)
    refuse("a search splits the validation text in two, and it has only one token; give more");
  // The optimiser is written out, as a preset's own choice may follow the width.
  setup.model.architecture = with_recipe_flags(
      with_optimizer(setup.model.architecture, setup.recipe.optimizer.name), train);
  return setup;
}

double par_proxy(const Terms& terms, double seconds, int workers) {
  constexpr double kRunsInARow = 12;
  constexpr double kOverhead = 1.3;  // scoring, idle workers, and a machine that slows
  return seconds / kOverhead / std::max(par_cost(terms) / workers, kRunsInARow);
}

void calibrate(Runner& runner, const SearchOptions& options) {
  runner.enter("timing the seed");
  measure_seed(runner);
  Terms& terms = runner.search.terms;
  const int workers = runner.workers();
  const double all = terms.seconds * workers;
  const bool par = terms.method == "par";
  if (!options.proxy_seconds) {
    terms.proxy_seconds =
        par ? par_proxy(terms, std::max(terms.seconds - runner.search.seconds, terms.seconds / 10),
                        workers)
            : std::max(terms.proxy_seconds, std::min({kFewestUsefulSteps * terms.step_seconds,
                                                      all / 150, terms.seconds / 50}));
  }
  terms.confirmation_runs = confirmation_runs(terms, all);
  const double run = cost_of(terms, terms.proxy_seconds);
  const double needed = par ? par_cost(terms) * run / workers
                            : confirmation_seconds(terms, workers) + 10 * run / workers;
  if (needed > 1.1 * terms.seconds) {
    refuse(
        "runs of {} and steps of {:.3g} s need a search of about {}; give more --time, a smaller "
        "model or batch, or a shorter --proxy",
        format_duration(terms.proxy_seconds), terms.step_seconds, format_duration(2 * needed));
  }
  if (par) return;

  const double steps = terms.proxy_seconds / terms.step_seconds;
  const auto affordable = static_cast<int>(std::log2(steps / kStepsToFirstHurdle + 1)) - 1;
  terms.hurdles = options.hurdles.value_or(std::clamp(affordable, 1, kPapersHurdles));
  const double mean_run = run * (terms.hurdles + 1) / (std::ldexp(2, terms.hurdles) - 1);
  const auto usual = static_cast<int>(std::sqrt(all / mean_run) / 2);
  terms.population = options.population.value_or(std::clamp(usual, 16, kPapersPopulation));
  terms.tournament = std::min(options.tournament.value_or(kPapersTournament), terms.population);
}

void describe_terms(const Terms& terms, int workers, TrainObserver& observer) {
  const double steps = terms.proxy_seconds / terms.step_seconds;
  observer.note("search", fmt::format("{} from {}, for {} on {}", terms.method, terms.seed,
                                      format_duration(terms.seconds), plural(workers, "worker")));
  observer.note("proxy",
                fmt::format("{}, or about {:.0f} of the seed's steps; races have twice that",
                            format_duration(terms.proxy_seconds), steps));
  if (terms.method != "par") {
    observer.note("evolution",
                  fmt::format("population {}, tournament {}, {}; {} to {} parameters",
                              terms.population, terms.tournament, plural(terms.hurdles, "hurdle"),
                              format_count(static_cast<double>(terms.fewest_parameters)),
                              format_count(static_cast<double>(terms.most_parameters))));
  }
  if (steps < 3 * kFewestUsefulSteps)
    observer.note("warning",
                  "runs of so few steps say little; give more --time, or a smaller model or batch");
}

}  // namespace headway::search
