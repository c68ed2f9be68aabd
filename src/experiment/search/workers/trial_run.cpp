#include "experiment/search/workers/trial_run.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"
#include "decode/probe.h"
#include "experiment/search/record.h"
#include "model/counts.h"
#include "model/weights.h"
#include "train/trainer.h"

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

// What a trial is scored on.
struct Scoring {
  double tokens = 0;
  std::unique_ptr<Scorer> fitter{};  // of the gate, if that has a text of its own
};

// On that `share` of the tokens, and with its gate fitted to half as many.
Score score_now(Trainer& trainer, const Scoring& scoring, double share, Outcome& outcome) {
  const double tokens = share * scoring.tokens;
  const Stopwatch watch;
  const ScoreOptions fitted{.most_tokens =
                                std::min<int64_t>(std::llround(tokens / 2), kFittedTokens)};
  scoring.fitter ? scoring.fitter->fit(fitted) : trainer.fit(fitted, false);
  const Score score = trainer.score({.most_tokens = std::llround(tokens)}).value_or(Score());
  outcome.busy_seconds += watch.seconds();
  if (!std::isfinite(score.bits_per_byte())) throw Diverged("the validation loss is not finite");
  outcome.token_seconds = watch.seconds() / static_cast<double>(score.tokens);
  return score;
}

// False if it missed a hurdle. As `train` would, it keeps the best score of a run that reads its
// text again and again, and stops one that has lost its `patience`.
bool train_over_hurdles(Trainer& trainer, const Trial& trial, const Scoring& scoring,
                        int64_t patience, StepHooks& hooks, Outcome& outcome) {
  constexpr double kFirstCheckedEpoch = 3;
  constexpr double kCheckSpacing = 1.5;
  double next_check = kFirstCheckedEpoch * trainer.batches().epoch_steps;
  std::optional<Score> best;
  int64_t worse = 0;
  const auto check = [&] {
    const Score score = score_now(trainer, scoring, 1, outcome);
    worse = best && best->nats <= score.nats ? worse + 1 : 0;
    if (worse == 0) best = score;
    return best.value_or(score);
  };
  hooks.before = [&]() -> std::optional<NextStep> {
    if (const auto step = static_cast<double>(trainer.state.step); step >= next_check) {
      next_check = kCheckSpacing * step;
      check();
    }
    return patience > 0 && worse >= patience ? std::nullopt : std::optional(NextStep());
  };
  for (const Hurdle& hurdle : trial.hurdles) {
    trainer.train_until(hurdle.share, hooks);
    const Score score = score_now(trainer, scoring, std::max(hurdle.share, 0.25), outcome);
    if (outcome.scores.emplace_back(score.bits_per_byte()) > hurdle.bar) return false;
  }
  trainer.train_until(1, hooks);
  const Score score = check();
  outcome.scores.push_back(score.bits_per_byte());
  outcome.loss = score.loss();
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

// What `work` throws, as an outcome has it. Empty if it throws nothing.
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

}  // namespace

TrialMaker::TrialMaker(fs::path folder, int64_t most_bytes, BackendMaker make_backend)
    : folder_(std::move(folder)),
      most_bytes_(most_bytes),
      make_backend_(std::move(make_backend)),
      seed_(open_seed(folder_).plan) {}

const OpenSeed& TrialMaker::text_for(int64_t vocab, bool unseen) {
  const std::pair key(vocab, unseen);
  if (!texts_.contains(key)) texts_.emplace(key, open_seed(folder_, vocab, unseen));
  return texts_.at(key);
}

OpenSeed TrialMaker::plan_for(const Trial& trial) {
  Architecture architecture = parse_architecture(trial.architecture, seed_.model.architecture.name);
  const Sizes sizes = sizes_for(seed_, architecture);
  OpenSeed own = text_for(sizes.vocab, trial.unseen);
  RunPlan& plan = own.plan;
  plan.recipe =
      overlay(recipe_for(seed_, architecture),
              {.time = trial.seconds, .seed = static_cast<int64_t>(trial.seed), .average = 1});
  if (trial.rate > 0) plan.recipe.lr = trial.rate;
  // A supernet's two updates would give the sums over parts of a batch the same names.
  if (trial.supernet) plan.recipe.accumulate = 1;
  if (can_vary_tokens(plan.model)) plan.model.context = sizes.context;
  plan.model.architecture = std::move(architecture);
  return own;
}

// Most candidates have the same counts, so they are kept, and charged at the usual speed.
double TrialMaker::count(RunPlan& plan, int threads) {
  constexpr size_t kKeptCounts = 3;
  const CountSettings wanted = counts_wanted(plan.model).table;
  if (wanted.order == 0) return 0;
  const std::unique_ptr<Batches> batches = plan.dataset->batches(plan.model, plan.recipe, 1);
  const int64_t tokens =
      std::min<int64_t>({counted_tokens(plan.recipe, threads), wanted.tokens,
                         std::llround(batches->step_tokens * batches->epoch_steps)});
  const CountKey key{plan.model.vocab(), wanted.order, wanted.least, tokens};
  const auto known = std::ranges::find(counts_, key, &decltype(counts_)::value_type::first);
  if (known != counts_.end()) {
    plan.model.tables = known->second;
  } else {
    if (counts_.size() == kKeptCounts) counts_.pop_front();
    plan.dataset->count(plan.model, tokens, 1);
    counts_.emplace_back(key, plan.model.tables);
  }
  return static_cast<double>(tokens * wanted.order) / kHighestOrder / threads /
         kCountedTokensPerThreadSecond;
}

void TrialMaker::run(const Trial& trial, const std::function<void(const Outcome&)>& news,
                     Outcome& outcome) {
  if (std::exchange(clock_threads_, trial.yardstick_threads) != trial.yardstick_threads)
    clock_.reset();
  SteadyClock& clock = clock_ ? *clock_ : clock_.emplace(seed_, make_backend_(clock_threads_));
  clock.restart(trial.yardstick, trial.only_times);
  const OpenSeed planned = plan_for(trial);
  RunPlan plan = planned.plan;
  if (!trial.only_times) outcome.count_seconds = count(plan, trial.threads);
  TrainerOptions options{.split = planned.split, .pace = [&](double seconds) {
                           outcome.step_seconds = trial.charge.of(clock.add_step(seconds));
                           return outcome.step_seconds;
                         }};
  if (trial.supernet) {
    options.updates = {{fmt::format("{}=adamw:0", kChoices)},
                       {"*=adamw:0", fmt::format("{}=adamw", kChoices)}};
  }
  StepHooks hooks{.after = [&](const StepRecord& step) {
    ++outcome.steps;
    outcome.busy_seconds += step.seconds;
  }};
  Workspace workspace(make_backend_(trial.only_times ? trial.threads : 1));
  Trainer trainer(plan, workspace, options);
  if (const int64_t most = most_bytes_ - clock.bytes(); trainer.bytes() > most) {
    refuse("it needs {} of memory, and a worker has {}",
           format_bytes(static_cast<double>(trainer.bytes())),
           format_bytes(static_cast<double>(most)));
  }
  trainer.state.times.train = trainer.state.count_seconds = outcome.count_seconds;
  initialise(workspace, trainer.parameters(), trial.seed);
  Scoring scoring{static_cast<double>(planned.split == Split::valid
                                          ? plan.dataset->scored_tokens(plan.model, Split::valid)
                                          : trial.scored_tokens)};
  if (planned.fitting && mixes_counts(plan.model) && !trial.only_times)
    scoring.fitter =
        planned.fitting->scorer(plan.model, workspace, plan.recipe.batch / plan.recipe.accumulate);
  if (trial.only_times) {
    trainer.train_until(1, hooks);
  } else if (trial.supernet) {
    train_supernet(trainer, workspace, trial, hooks, outcome, news);
  } else if (train_over_hurdles(trainer, trial, scoring, plan.recipe.patience, hooks, outcome) &&
             trial.probe) {
    // Lowering has proved it causal. Trained weights test that proof where a leak would have paid.
    check_causality(plan.model, workspace);
  }
}

Outcome TrialMaker::make(const Trial& trial, const std::function<void(const Outcome&)>& news) {
  Outcome outcome;
  outcome.failure = failure_of([&] { run(trial, news, outcome); });
  if (clock_) outcome.yardstick = clock_->yardstick();
  return outcome;
}

}  // namespace headway::search
