#include "experiment/search/learner.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"
#include "decode/probe.h"
#include "experiment/search/record.h"
#include "model/weights.h"
#include "tasks/examples.h"

namespace headway::search {
namespace {

// PAR's figures: the choices are frozen at first, then learn in a fifth of each cycle, and are
// settled once they have stood for three quarters of the rest.
constexpr double kFrozenShare = 0.25;
constexpr int64_t kCycleSteps = 10;
constexpr int64_t kChoiceSteps = 2;
constexpr double kSettledShare = 0.75 * (1 - kFrozenShare);
constexpr double kChoiceRate = 0.01;
// A short run takes a higher rate, at which a choice could still move this far.
constexpr double kLeastTravel = 4;
constexpr int kSnapshots = 50;
constexpr const char* kChoices = "*.preference";

Snapshot snapshot_of(Workspace& workspace, const std::vector<Input>& parameters, double done) {
  Snapshot snapshot{done};
  for (const Input& parameter : parameters) {
    if (!parameter.name.ends_with(kChoices + 1)) continue;
    std::array<float, 3> logits{};
    workspace.buffer(parameter).read(logits);
    BlockShares& shares = snapshot.blocks.emplace_back();
    for (size_t i = 0; i < shares.size(); ++i) {
      for (const float other : logits) shares[i] += std::exp(other - logits[i]);
      shares[i] = std::round(1e4 / shares[i]) / 1e4;
    }
  }
  return snapshot;
}

}  // namespace

void save_seed(const fs::path& folder, const RunSetup& setup) {
  const fs::path own = folder / kSeedFolder;
  create_folder(own);
  if (setup.pairs) {
    write_packed_pairs(own / kTrainTokensFile, setup.model, setup.pairs->train);
    write_packed_pairs(own / kValidTokensFile, setup.model, setup.pairs->valid);
  } else {
    write_file(own / kTrainTokensFile, setup.corpus.train.stored());
    write_file(own / kValidTokensFile, setup.corpus.valid.stored());
  }
  save_description(own, setup.model, to_json(setup.recipe));
}

RunSetup open_seed(const fs::path& folder) {
  const StoredModel stored = open_model(folder / kSeedFolder);
  const Model& model = stored.model;
  const int64_t ids = learns_from_pairs(model.kind) ? model.vocab() : model.tokenizer.size();
  const auto tokens = [&](const char* name) {
    const fs::path path = stored.folder / name;
    const std::optional<TokenFile> file = TokenFile::open(path, ids);
    if (!file) refuse("{} is missing or damaged; restore it from a copy", path.string());
    return *file;
  };
  return {stored.model,
          parse_recipe(stored.training),
          {tokens(kTrainTokensFile), tokens(kValidTokensFile)}};
}

Learner::Learner(const RunSetup& seed, const Trial& trial, std::shared_ptr<Backend> backend,
                 int64_t most_bytes, SteadyClock& clock)
    : seed_(seed),
      trial_(trial),
      model_(seed.model),
      workspace_(std::move(backend)),
      most_bytes_(most_bytes),
      clock_(clock) {
  model_.architecture = parse_architecture(trial.architecture, seed.model.architecture.name);
  clock.restart(trial.yardstick);
}

StepPlans Learner::plan(const std::vector<std::string>& groups) const {
  const Recipe& recipe = seed_.recipe;
  Optimizer optimizer = recipe.optimizer;
  optimizer.groups.insert(optimizer.groups.end(), groups.begin(), groups.end());
  // A supernet's two plans would give the sums over parts of a batch the same names.
  return plan_step(model_.architecture,
                   {model_.sizes(recipe.batch), trial_.supernet ? 1 : recipe.micro_batches,
                    optimizer, trial_.seed, recipe.precision},
                   workspace_);
}

void Learner::check_memory(const std::vector<const Plan*>& plans) const {
  const int64_t needed = workspace_.bytes_needed(plans);
  if (needed > most_bytes_) {
    refuse("it needs {} of memory, and a worker has {}", format_bytes(static_cast<double>(needed)),
           format_bytes(static_cast<double>(most_bytes_)));
  }
}

double Learner::done(double more_steps) const {
  return (static_cast<double>(outcome_.steps) + more_steps) * clock_.step_seconds() /
         trial_.seconds;
}

double Learner::scheduled_rate() const {
  Schedule schedule = seed_.recipe.schedule;
  schedule.peak = trial_.rate;
  return rate_at(schedule, outcome_.steps, done(0), std::max(done(1), 1e-9));
}

void Learner::take_step(Stepper& stepper, int64_t own_step, double rate) {
  const Recipe& recipe = seed_.recipe;
  const Stopwatch watch;
  const StepResult result = stepper.run(own_step, rate, [&](int64_t first, Batch& batch) {
    fill_examples(model_, seed_.corpus.train,
                  {model_.context, recipe.batch, recipe.passage, trial_.seed},
                  first + (outcome_.steps - own_step) * recipe.batch, batch);
  });
  const double seconds = watch.seconds();
  outcome_.busy_seconds += seconds;
  ++outcome_.steps;
  if (!std::isfinite(result.loss + result.gradient_norm))
    throw Diverged(
        fmt::format("the loss or its gradient is not finite at step {}", outcome_.steps));
  clock_.add_step(seconds);
  outcome_.step_seconds = clock_.step_seconds();
}

double Learner::score(Scorer& scorer, int64_t most_tokens) {
  const Stopwatch watch;
  const Score score = scorer.score(half_of(model_, seed_.corpus.valid, trial_.unseen),
                                   {.most_tokens = most_tokens});
  outcome_.busy_seconds += watch.seconds();
  if (!std::isfinite(score.bits_per_byte())) throw Diverged("the validation loss is not finite");
  outcome_.token_seconds = watch.seconds() / static_cast<double>(score.tokens);
  outcome_.yardstick = clock_.yardstick();
  outcome_.loss = score.loss();
  return outcome_.scores.emplace_back(score.bits_per_byte());
}

void Learner::train() {
  const StepPlans plans = plan({});
  const ScoringPlans scoring =
      plan_scoring(model_, workspace_, seed_.recipe.batch / seed_.recipe.micro_batches);
  std::vector<const Plan*> all = plans.all();
  all.insert(all.end(), {&scoring.prepare, &scoring.score});
  check_memory(all);
  Stepper stepper(plans, workspace_);
  Scorer scorer(model_, workspace_, scoring);
  initialise(workspace_, plans.parameters, trial_.seed);

  const auto train_until = [&](double share) {
    while (outcome_.steps < 2 || done(0.5) < share)
      take_step(stepper, outcome_.steps, scheduled_rate());
  };
  for (const Hurdle& hurdle : trial_.hurdles) {
    train_until(hurdle.share);
    const double tokens = static_cast<double>(trial_.scored_tokens) * std::max(hurdle.share, 0.25);
    if (score(scorer, std::llround(tokens)) > hurdle.bar) return;
  }
  train_until(1);
  score(scorer, trial_.scored_tokens);

  // Lowering has proved it causal. Trained weights test that proof where a leak would have paid.
  if (!trial_.probe) return;
  Sizes sizes = model_.sizes(2);
  sizes.source = sizes.context;
  const Probe probe =
      probe_causality(lower(model_.architecture, sizes, Mode::inference), workspace_);
  if (probe.from_padding > 0) refuse("a logit changes with the padding of the source");
  if (probe.from_later_tokens > 0 || probe.from_other_rows > 0)
    refuse("a logit changes with a later token, or with another row of the batch");
}

void Learner::train_supernet(const std::function<void(const Outcome&)>& news) {
  const StepPlans for_weights = plan({fmt::format("{}=adamw:0", kChoices)});
  const StepPlans for_choices = plan({"*=adamw:0", fmt::format("{}=adamw", kChoices)});
  check_memory({&for_weights.update, &for_choices.update});
  Stepper weights(for_weights, workspace_);
  Stepper choices(for_choices, workspace_);
  const std::vector<Input>& parameters = for_weights.parameters;
  initialise(workspace_, parameters, trial_.seed);
  Buffer& progress =
      workspace_.buffer(*std::ranges::find(parameters, "search_progress", &Input::name));

  int64_t choice_steps = 0;
  std::string pattern;
  double changed = kFrozenShare;
  for (bool over = false; !over;) {
    progress.write(std::array{static_cast<float>(std::min(done(0), 1.0))});
    if (done(0) >= kFrozenShare && outcome_.steps % kCycleSteps < kChoiceSteps) {
      const double planned =
          (1 - kFrozenShare) * kChoiceSteps / kCycleSteps * trial_.seconds / clock_.step_seconds();
      take_step(choices, choice_steps++, std::max(kChoiceRate, kLeastTravel / planned));
    } else {
      take_step(weights, outcome_.steps - choice_steps, scheduled_rate());
    }
    const Snapshot snapshot = snapshot_of(workspace_, parameters, std::min(done(0), 1.0));
    if (pattern_of(snapshot) != pattern || choice_steps == 0)
      changed = std::max(done(0), kFrozenShare);
    pattern = pattern_of(snapshot);
    over = choice_steps > 0 && (done(0.5) >= 1 || done(0) - changed >= kSettledShare);
    if (over || snapshot.done * kSnapshots > static_cast<double>(outcome_.history.size())) {
      outcome_.history.push_back(snapshot);
      news({.history = {snapshot}, .ended = false});
    }
  }
}

}  // namespace headway::search
