#include "train/training_run.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "train/averaging.h"
#include "train/inheritance.h"
#include "train/replicas.h"

namespace headway {
namespace {

constexpr int64_t kStepsPerMetric = 10;

void check_finite(const Score& score, int64_t step) {
  if (!std::isfinite(score.nats))
    throw Diverged(fmt::format("the validation loss is not finite at step {}", step));
}

}  // namespace

void TrainingRun::start() {
  trainer_.charge(state_.times.train);
  const double checks = trainer_.scorer().fit_checks();
  if (checks > 0 && recipe_.steps == 0) {
    const double trained = recipe_.time / trainer_.step_seconds() * trainer_.batches().step_tokens;
    const double fits = static_cast<double>(last_fitted_tokens(trained)) /
                        static_cast<double>(last_fitted_tokens(0));
    state_.fit_seconds =
        std::min(fits * usual_check_seconds() * checks / (1 + checks), recipe_.time / 10);
  }
  observer_.started();
  folder_.start(plan_.model, to_json({recipe_, plan_.provenance}), workspace_, parameters_, state_,
                [&](const fs::path& file) { copy_weights(plan_.provenance.from, file); });
  is_new_ = true;
  trainer_.charge(state_.times.save);
}

void TrainingRun::restore() {
  trainer_.charge(state_.times.train);
  folder_.load_checkpoint(workspace_, checkpoint_tensors());
  trainer_.charge(state_.times.save);
  observer_.started();
}

void TrainingRun::run() {
  checkpoint_time_ = state_.times.total();
  try {
    const StepHooks hooks{[this] { return before_step(); },
                          [this](const StepRecord& step) { after_step(step); }};
    if (state_.stop_reason.empty() && trainer_.train_until(1, hooks)) {
      state_.stop_reason = trainer_.has_read_its_epochs() ? "epochs" : "budget";
      if (state_.validated_step != state_.step) validate();
    }
    state_.stop_reason.empty() ? save_checkpoint() : finish();
  } catch (const Diverged& error) {
    keep_last_good_weights(error);
  }
}

std::optional<NextStep> TrainingRun::before_step() {
  while (state_.stop_reason.empty() && !on_any(ranks_, observer_.interrupted())) {
    if (!validation_due()) return NextStep();
    validate();
  }
  return std::nullopt;
}

void TrainingRun::after_step(const StepRecord& step) {
  latest_loss_ = step.result.loss;
  if (state_.step % kStepsPerMetric == 0) {
    std::vector<std::string> gauges;
    for (const auto& [name, value] : trainer_.gauges().value_or(Gauges()))
      gauges.push_back(fmt::format(R"("{}":{:.5g})", name, value));
    log_metrics(fmt::format(R"("loss":{:.5f},"lr":{:.5g},"gradient_norm":{:.5g}{})",
                            step.result.loss, step.learning_rate, step.result.gradient_norm,
                            gauges.empty() ? "" : R"(,"gauges":{)" + join(gauges, ",") + "}"));
  }
  observer_.stepped(trainer_.progress_so_far());
  if (state_.times.total() - checkpoint_time_ >= recipe_.checkpoint_every) save_checkpoint();
}

void TrainingRun::log_metrics(const std::string& figures) {
  folder_.add_metrics(fmt::format(R"({{"step":{},"tokens":{},"train_seconds":{:.3f},{}}})",
                                  state_.step, state_.tokens, state_.times.train, figures));
}

std::vector<Input> TrainingRun::checkpoint_tensors() const {
  if (!state_.stop_reason.empty()) return {};  // only the final score is left, of the best weights
  std::vector<Input> tensors = state_.step == 0 ? std::vector<Input>() : trainer_.optimizer_state();
  std::ranges::copy(averaged_copies(parameters_, recipe_.average, state_.validations),
                    std::back_inserter(tensors));
  tensors.insert(tensors.end(), parameters_.begin(), parameters_.end());
  return tensors;
}

// Each tenth of the budget, each epoch and each thousand steps, but never so often that validation
// costs more than about a tenth of training. Under a budget of steps, no clock has a say.
bool TrainingRun::validation_due() const {
  if (state_.step == state_.validated_step) return false;
  if (state_.step == 0) return plan_.provenance.from_competes;
  if (recipe_.valid_every > 0) return state_.step % recipe_.valid_every == 0;
  const double progress = trainer_.progress();
  if (recipe_.validations > 0) {
    const auto mark = [&](double done) {
      return std::floor(done * static_cast<double>(recipe_.validations) + 1e-9);
    };
    return mark(progress) > mark(state_.validated_progress);
  }
  const auto steps = static_cast<double>(state_.step - std::max<int64_t>(state_.validated_step, 0));
  if (steps < 20 || steps < validation_gap_) return false;
  return (steps >= 1000 || steps >= trainer_.batches().epoch_steps ||
          progress >= state_.validated_progress + 0.1 - 1e-9) &&
         budget_.allows_check(progress, usual_check_seconds());
}

// The gap is as many steps as nine checks take.
double TrainingRun::usual_check_seconds() const {
  return validation_gap_ / 9 * trainer_.step_seconds();
}

// A longer run can spare the time for a better fit.
int64_t TrainingRun::last_fitted_tokens(double trained) const {
  return std::min<int64_t>(
      std::llround(std::clamp<double>(trained / 400, kFittedTokens, 8 * kFittedTokens)),
      plan_.dataset->scored_tokens(plan_.model, Split::valid) / 2 + 1);
}

// A run that validates once would only score the same weights twice.
Score TrainingRun::score_sample() {
  const int64_t most = recipe_.validations == 1
                           ? plan_.dataset->scored_tokens(plan_.model, Split::valid)
                           : kValidationSampleTokens;
  budget_.size_checks(usual_check_seconds());
  if (trainer_.scorer().fit_checks() > 0) {
    const bool is_last = !state_.stop_reason.empty();
    trainer_.fit({.most_tokens = is_last ? last_fitted_tokens(static_cast<double>(state_.tokens))
                                         : kFittedTokens,
                  .share = state_.check_share},
                 is_last);
  }
  return trainer_.score({.most_tokens = most, .share = state_.check_share, .calibrates = true})
      .value_or(Score());
}

void TrainingRun::validate() {
  trainer_.charge(state_.times.train);
  swap_in_average(workspace_, parameters_, recipe_.average, state_.validations);
  const Score score = score_sample();
  check_finite(score, state_.step);
  // Not the totals, as a sample of spans may be a few longer on another number of ranks.
  const bool lower = score.loss() < state_.best.loss();
  // On labels the loss rises with overconfidence, while the answers may still be improving.
  const bool by_quality = !task_.models_text && score.quality != state_.best.quality;
  const bool is_best =
      state_.best_step < 0 || (by_quality ? score.quality > state_.best.quality : lower);
  state_.validated_step = state_.step;
  state_.gauges = trainer_.gauges().value_or(state_.gauges);
  state_.validated_progress = trainer_.progress();
  state_.worse_validations = is_best ? 0 : state_.worse_validations + 1;
  log_metrics(fmt::format(
      R"("valid_loss":{:.6f}{}{})", score.loss(),
      task_.models_text ? fmt::format(R"(,"valid_bits_per_byte":{:.6f})", score.bits_per_byte())
                        : "",
      std::isnan(score.quality)
          ? ""
          : fmt::format(R"(,"{}":{:.2f})", task_.quality_key, score.quality)));
  const bool is_saved =
      is_new_ && state_.step == 0 && task_.models_text && trainer_.scorer().fit_checks() == 0;
  if (is_best) {
    if (!is_saved) save_scored_weights();
    state_.best = score;
    state_.best_step = state_.step;
    state_.loss_after = score.loss();
    if (state_.step == 0 && plan_.fresh_prefix.empty()) state_.loss_before = score.loss();
  }
  swap_out_average(workspace_, parameters_, recipe_.average, state_.validations++);
  const bool text_used_up = static_cast<double>(state_.step) >= trainer_.batches().epoch_steps;
  if (text_used_up && recipe_.patience > 0 && state_.worse_validations >= recipe_.patience &&
      !trainer_.has_spent(1)) {
    state_.stop_reason = "early";
  }
  trainer_.charge(state_.times.save);
  observer_.validated(task_, state_.step, score, is_best);
  if (state_.step == 0) trainer_.show_example(true, observer_);
  if (!is_saved) save_checkpoint();
}

void TrainingRun::save_scored_weights() {
  trainer_.scorer().keep([&] { folder_.save_weights(plan_.model, workspace_, parameters_); });
}

void TrainingRun::save_checkpoint() {
  trainer_.charge(state_.times.train);
  // Until some weights have been validated, the latest are the best guess, unless the loss climbs.
  if (state_.best_step < 0 && state_.step > 0 &&
      std::max(latest_loss_, state_.smoothed_loss) <= 1.1 * lowest_saved_loss_) {
    folder_.save_weights(plan_.model, workspace_, parameters_);
    lowest_saved_loss_ = std::min(lowest_saved_loss_, state_.smoothed_loss);
  }
  folder_.save_checkpoint(workspace_, checkpoint_tensors(), state_);
  // Unlike processors round the same update differently, and that must not add up for ever.
  copy_from_first_rank(ranks_, workspace_, parameters_);
  trainer_.charge(state_.times.save);
  checkpoint_time_ = state_.times.total();
}

// The update leaves the weights alone when it meets such a value, so they may yet be the best.
void TrainingRun::keep_last_good_weights(const Diverged& error) {
  const double loss = score_sample().loss();
  const double guessing = std::log(static_cast<double>(plan_.model.vocab()));
  if (loss < (state_.best_step < 0 ? std::min(guessing, lowest_saved_loss_) : state_.best.loss()))
    save_scored_weights();
  throw Diverged(fmt::format(
      "{}, so training has stopped. The last good weights are kept in {}; try a lower --lr than "
      "{:.3g}",
      error.what(), folder_.path().string(), recipe_.lr));
}

// Scores the best weights on all of the validation text, or on what there is time for.
void TrainingRun::finish() {
  const double share = budget_.final_share();
  folder_.load_weights(plan_.model, workspace_, parameters_);
  if (!trainer_.scorer().is_whole(state_.best) && share > 0) {
    const std::optional<Score> score = trainer_.score(
        {.share = share, .keep_going = [&](double) { return !observer_.interrupted(); }});
    if (!score) return;
    check_finite(*score, state_.best_step);
    state_.best = *score;
  }
  trainer_.show_example(false, observer_);
  // Nothing is left to resume, so the optimiser's state, twice the model's size, is dropped.
  state_.finished = true;
  folder_.save_checkpoint(workspace_, {}, state_);
}

}  // namespace headway
