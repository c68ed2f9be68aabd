#include "experiment/search/trial_run.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"
#include "decode/probe.h"
#include "experiment/search/record.h"
#include "model/weights.h"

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

void check_causality(const Model& model, Workspace& workspace) {
  Sizes sizes = task_of(model).sizes(model, 2);
  sizes.source = sizes.context;
  const Probe probe = probe_causality(lower(model.architecture, sizes, Mode::inference), workspace);
  if (probe.from_padding > 0) refuse("a logit changes with the padding of the source");
  if (probe.from_later_tokens > 0 || probe.from_other_rows > 0)
    refuse("a logit changes with a later token, or with another row of the batch");
}

// False if it missed a hurdle.
bool train_over_hurdles(Trainer& trainer, const Trial& trial, StepHooks& hooks, Outcome& outcome) {
  std::vector<Hurdle> hurdles = trial.hurdles;
  hurdles.push_back({1, HUGE_VAL});
  for (const Hurdle& hurdle : hurdles) {
    trainer.train_until(hurdle.share, hooks);
    const double tokens = static_cast<double>(trial.scored_tokens) * std::max(hurdle.share, 0.25);
    const Stopwatch watch;
    trainer.fit({.most_tokens = std::min<int64_t>(std::llround(tokens / 2), kFittedTokens)}, false);
    const Score score = trainer.score({.most_tokens = std::llround(tokens)}).value_or(Score());
    outcome.busy_seconds += watch.seconds();
    if (!std::isfinite(score.bits_per_byte())) throw Diverged("the validation loss is not finite");
    outcome.token_seconds = watch.seconds() / static_cast<double>(score.tokens);
    outcome.loss = score.loss();
    if (outcome.scores.emplace_back(score.bits_per_byte()) > hurdle.bar) return false;
  }
  return true;
}

// The trainer's first update is of the weights, and its second of the choices.
void train_supernet(Trainer& trainer, Workspace& workspace, const Trial& trial, StepHooks& hooks,
                    Outcome& outcome, const std::function<void(const Outcome&)>& news) {
  const std::vector<Input>& parameters = trainer.parameters();
  Buffer& progress =
      workspace.buffer(*std::ranges::find(parameters, "search_progress", &Input::name));
  bool has_chosen = false;
  std::string pattern;
  double changed = kFrozenShare;
  hooks.before = [&]() -> std::optional<NextStep> {
    const double done = trainer.progress();
    const Snapshot snapshot = snapshot_of(workspace, parameters, std::min(done, 1.0));
    if (pattern_of(snapshot) != pattern || !has_chosen) changed = std::max(done, kFrozenShare);
    pattern = pattern_of(snapshot);
    const bool over = has_chosen && (trainer.has_spent(1) || done - changed >= kSettledShare);
    if (over || snapshot.done * kSnapshots > static_cast<double>(outcome.history.size())) {
      outcome.history.push_back(snapshot);
      if (news) news({.history = {snapshot}, .ended = false});
    }
    if (over) return std::nullopt;
    progress.write(std::array{static_cast<float>(snapshot.done)});
    if (done < kFrozenShare || trainer.state.step % kCycleSteps >= kChoiceSteps) return NextStep();
    has_chosen = true;
    const double planned =
        (1 - kFrozenShare) * kChoiceSteps / kCycleSteps * trial.seconds / trainer.step_seconds();
    return NextStep{1, std::max(kChoiceRate, kLeastTravel / planned)};
  };
  trainer.train_until(HUGE_VAL, hooks);
}

RunPlan plan_trial(RunPlan plan, const Trial& trial) {
  plan.model.architecture = parse_architecture(trial.architecture, plan.model.architecture.name);
  plan.recipe = overlay(plan.recipe, {.time = trial.seconds,
                                      .seed = static_cast<int64_t>(trial.seed),
                                      .lr = trial.rate,
                                      .average = 1});
  // A supernet's two updates would give the sums over parts of a batch the same names.
  if (trial.supernet) plan.recipe.accumulate = 1;
  return plan;
}

}  // namespace

void save_seed(const fs::path& folder, const RunPlan& plan, const Dataset::Writer& write_tokens) {
  const fs::path own = folder / kSeedFolder;
  create_folder(own);
  write_tokens(own / kTrainTokensFile, own / kValidTokensFile);
  save_description(own, plan.model, headway::to_json(Training{plan.recipe, plan.provenance}));
}

RunPlan open_seed(const fs::path& folder) {
  const StoredModel stored = open_model(folder / kSeedFolder);
  const Task& task = task_of(stored.model);
  const auto tokens = [&](const char* name) {
    const fs::path path = stored.folder / name;
    const std::optional<TokenFile> file = TokenFile::open(path, task.ids_in_files(stored.model));
    if (!file) refuse("{} is missing or damaged; restore it from a copy", path.string());
    return *file;
  };
  const auto [recipe, provenance] = parse_training(stored.training);
  RunPlan plan{stored.model, recipe, provenance,
               task.over_tokens(tokens(kTrainTokensFile), tokens(kValidTokensFile))};
  add_counts(plan, 1);  // once, as they are the same for every candidate
  return plan;
}

Outcome run_trial(const RunPlan& seed, const Trial& trial, const std::shared_ptr<Backend>& backend,
                  int64_t most_bytes, SteadyClock& clock,
                  const std::function<void(const Outcome&)>& news) {
  Outcome outcome;
  clock.restart(trial.yardstick);
  TrainerOptions options{.split = trial.unseen ? Split::second_half : Split::first_half,
                         .pace = [&](double seconds) { return clock.add_step(seconds); }};
  if (trial.supernet) {
    options.updates = {{fmt::format("{}=adamw:0", kChoices)},
                       {"*=adamw:0", fmt::format("{}=adamw", kChoices)}};
  }
  StepHooks hooks{.after = [&](const StepRecord& step) {
    ++outcome.steps;
    outcome.busy_seconds += step.seconds;
  }};
  outcome.failure = failure_of([&] {
    const RunPlan plan = plan_trial(seed, trial);
    Workspace workspace(backend);
    Trainer trainer(plan, workspace, options);
    if (trainer.bytes() > most_bytes) {
      refuse("it needs {} of memory, and a worker has {}",
             format_bytes(static_cast<double>(trainer.bytes())),
             format_bytes(static_cast<double>(most_bytes)));
    }
    initialise(workspace, trainer.parameters(), trial.seed);
    if (trial.supernet) return train_supernet(trainer, workspace, trial, hooks, outcome, news);
    // Lowering has proved it causal. Trained weights test that proof where a leak would have paid.
    if (train_over_hurdles(trainer, trial, hooks, outcome) && trial.probe)
      check_causality(plan.model, workspace);
  });
  outcome.step_seconds = clock.step_seconds();
  outcome.yardstick = clock.yardstick();
  return outcome;
}

std::string failure_of(const std::function<void()>& work) {
  try {
    work();
    return "";
  } catch (const Diverged& error) {
    return std::string("diverged: ") + error.what();
  } catch (const DeviceLost&) {
    throw;  // only a new process can use the device again, and the search starts one
  } catch (const Error& error) {
    return std::string("refused: ") + error.what();
  } catch (const std::bad_alloc&) {
    return "out of memory";
  }
}

}  // namespace headway::search
