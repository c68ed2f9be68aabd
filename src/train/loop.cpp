#include "train/loop.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/words.h"
#include "train/averaging.h"
#include "train/replicas.h"

namespace headway {
namespace {

constexpr int64_t kStepsPerMetric = 10;

}  // namespace

TrainingLoop::TrainingLoop(const RunSetup& setup, RunState state, Workspace& workspace,
                           RunFolder& folder, TrainObserver& observer, const Cluster& ranks)
    : setup_(setup),
      recipe_(setup.recipe),
      state_(std::move(state)),
      workspace_(workspace),
      folder_(folder),
      observer_(observer),
      ranks_(ranks),
      course_(make_course(setup, workspace, ranks)) {
  course_->load();
}

void TrainingLoop::start() {
  charge(state_.times.train);
  observer_.started(setup_.model.kind);
  folder_.start(setup_.model, to_json(recipe_), workspace_, parameters(), state_);
  charge(state_.times.save);
}

void TrainingLoop::restore() {
  charge(state_.times.train);
  folder_.load_checkpoint(workspace_, checkpoint_tensors());
  charge(state_.times.save);
  observer_.started(setup_.model.kind);
}

std::vector<Input> TrainingLoop::checkpoint_tensors() const {
  std::vector<Input> tensors = state_.step == 0 ? std::vector<Input>() : syllabus().state;
  std::ranges::copy(averaged_copies(parameters(), recipe_.average, state_.validations),
                    std::back_inserter(tensors));
  tensors.insert(tensors.end(), parameters().begin(), parameters().end());
  return tensors;
}

int64_t TrainingLoop::steps_for_epochs() const {
  const double steps = std::ceil(recipe_.epochs * syllabus().epoch_steps * (1 - 1e-14));
  return static_cast<int64_t>(std::min(steps, 1e18));
}

int64_t TrainingLoop::most_steps() const {
  const int64_t for_epochs = steps_for_epochs();
  return for_epochs > 0 && recipe_.steps > 0 ? std::min(for_epochs, recipe_.steps)
                                             : std::max(for_epochs, recipe_.steps);
}

double TrainingLoop::progress() const {
  const auto steps = static_cast<double>(most_steps());
  return std::max(steps > 0 ? static_cast<double>(state_.step) / steps : 0,
                  recipe_.steps > 0 ? 0 : state_.times.train / recipe_.seconds);
}

bool TrainingLoop::budget_spent() const {
  if (most_steps() > 0 && state_.step >= most_steps()) return true;
  return recipe_.steps == 0 && state_.step > 0 &&
         state_.times.train + step_seconds_ / 2 >= recipe_.seconds;
}

// Each tenth of the budget, each epoch and each thousand steps, but never so often that validation
// costs more than about a tenth of training. Under a budget of steps, no clock has a say.
bool TrainingLoop::validation_due() const {
  if (state_.step == state_.validated_step) return false;
  if (state_.step == 0) return recipe_.from_competes;
  if (recipe_.validate_every > 0) return state_.step % recipe_.validate_every == 0;
  if (recipe_.validations > 0) {
    const auto mark = [&](double done) {
      return std::floor(done * static_cast<double>(recipe_.validations) + 1e-9);
    };
    return mark(progress()) > mark(state_.validated_progress);
  }
  const auto steps = static_cast<double>(state_.step - std::max<int64_t>(state_.validated_step, 0));
  if (steps < 20 || steps < syllabus().validation_gap) return false;
  return steps >= 1000 || steps >= syllabus().epoch_steps ||
         progress() >= state_.validated_progress + 0.1 - 1e-9;
}

void TrainingLoop::take_step() {
  const double start = progress();
  const double length =
      std::max(most_steps() > 0 ? 1 / static_cast<double>(most_steps()) : 0,
               recipe_.steps > 0 ? 0 : std::max(step_seconds_, 1e-6) / recipe_.seconds);
  const double rate = rate_at(recipe_.schedule, state_.step, start, start + length);
  if (course_->prepare(state_.step)) charge(state_.times.prepare);
  const StepResult result = course_->step(state_.step, rate);
  if (!std::isfinite(result.loss)) stop_diverged("the loss", state_.step + 1);
  if (!std::isfinite(result.gradient_norm))
    stop_diverged("the gradient of the loss", state_.step + 1);

  const double seconds = lap();
  state_.times.train += seconds;
  step_seconds_ += (seconds - step_seconds_) * (step_seconds_ == 0 ? 1 : 0.05);
  state_.smoothed_loss += (result.loss - state_.smoothed_loss) *
                          std::max(0.05, 1 / static_cast<double>(state_.step + 1));
  latest_loss_ = result.loss;
  state_.tokens = std::llround(static_cast<double>(++state_.step) * syllabus().step_tokens);
  if (state_.step % kStepsPerMetric == 0) log_step(result, rate);
  const double left = std::min(
      most_steps() > 0 ? static_cast<double>(most_steps() - state_.step) * step_seconds_ : HUGE_VAL,
      recipe_.steps > 0 ? HUGE_VAL : std::max(recipe_.seconds - state_.times.train, 0.0));
  observer_.stepped({state_.step, std::min(progress(), 1.0), state_.smoothed_loss,
                     syllabus().step_tokens / step_seconds_, left, state_.times.train});
}

void TrainingLoop::log_step(const StepResult& result, double rate) {
  std::vector<std::string> gauges;
  for (const auto& [name, value] : course_->gauges()) {
    if (std::isfinite(value)) gauges.push_back(fmt::format(R"("{}":{:.5g})", name, value));
  }
  folder_.add_metrics(fmt::format(
      R"({{"step":{},"tokens":{},"train_seconds":{:.3f},"loss":{:.5f},"lr":{:.5g},"gradient_norm":{:.5g}{}}})",
      state_.step, state_.tokens, state_.times.train, result.loss, rate, result.gradient_norm,
      gauges.empty() ? "" : R"(,"gauges":{)" + join(gauges, ",") + "}"));
}

Score TrainingLoop::score_sample() {
  charge(state_.times.train);
  // A run that validates once would only score the same weights twice.
  const int64_t most = recipe_.validations == 1 ? syllabus().valid_tokens : kValidationSampleTokens;
  const Score score = course_->score({.most_tokens = most, .ranks = &ranks_}).value_or(Score{});
  charge(state_.times.validate);
  return score;
}

void TrainingLoop::log_validation(const Score& score) {
  folder_.add_metrics(fmt::format(
      R"({{"step":{},"tokens":{},"train_seconds":{:.3f},"valid_loss":{:.6f}{}{}}})", state_.step,
      state_.tokens, state_.times.train, score.loss(),
      does_task(setup_.model.kind)
          ? ""
          : fmt::format(R"(,"valid_bits_per_byte":{:.6f})", score.bits_per_byte()),
      std::isnan(score.quality)
          ? ""
          : fmt::format(R"(,"{}":{:.2f})", quality_key(setup_.model.kind), score.quality)));
}

void TrainingLoop::validate() {
  charge(state_.times.train);
  swap_in_average(workspace_, parameters(), recipe_.average, state_.validations);
  charge(state_.times.validate);
  const Score score = score_sample();
  if (!std::isfinite(score.nats)) stop_diverged("the validation loss", state_.step);
  // Not the totals, as a sample of spans may be a few longer on another number of ranks.
  const bool lower = score.loss() < state_.best.loss();
  // On a task the loss rises with overconfidence, while the answers may still be improving.
  const bool by_quality = does_task(setup_.model.kind) && score.quality != state_.best.quality;
  const bool is_best =
      state_.best_step < 0 || (by_quality ? score.quality > state_.best.quality : lower);
  state_.validated_step = state_.step;
  if (step_seconds_ > 0) state_.gauges = course_->gauges();
  std::erase_if(state_.gauges, [](const auto& gauge) { return !std::isfinite(gauge.second); });
  state_.validated_progress = progress();
  state_.worse_validations = is_best ? 0 : state_.worse_validations + 1;
  log_validation(score);
  if (is_best) {
    folder_.save_weights(workspace_, parameters());
    state_.best = score;
    state_.best_step = state_.step;
  }
  swap_out_average(workspace_, parameters(), recipe_.average, state_.validations++);
  const bool text_used_up = static_cast<double>(state_.step) >= syllabus().epoch_steps;
  if (text_used_up && recipe_.patience > 0 && state_.worse_validations >= recipe_.patience &&
      !budget_spent()) {
    state_.stop_reason = "early";
  }
  charge(state_.times.save);
  observer_.validated(state_.step, score, is_best);
  save_checkpoint();
}

void TrainingLoop::save_checkpoint() {
  charge(state_.times.train);
  // Until some weights have been validated, the latest are the best guess, unless the loss climbs.
  if (state_.best_step < 0 && state_.step > 0 &&
      std::max(latest_loss_, state_.smoothed_loss) <= 1.1 * lowest_saved_loss_) {
    folder_.save_weights(workspace_, parameters());
    lowest_saved_loss_ = std::min(lowest_saved_loss_, state_.smoothed_loss);
  }
  folder_.save_checkpoint(workspace_, checkpoint_tensors(), state_);
  // Unlike processors round the same update differently, and that must not add up for ever.
  copy_from_first_rank(ranks_, workspace_, parameters());
  charge(state_.times.save);
  checkpoint_time_ = state_.times.total();
}

// The update leaves the weights alone when it meets such a value, so they may yet be the best.
void TrainingLoop::stop_diverged(std::string_view what, int64_t step) {
  const double loss = score_sample().loss();
  const double guessing = std::log(static_cast<double>(setup_.model.vocab()));
  if (loss < (state_.best_step < 0 ? std::min(guessing, lowest_saved_loss_) : state_.best.loss()))
    folder_.save_weights(workspace_, parameters());
  throw Diverged(fmt::format(
      "{} is not finite at step {}, so training has stopped. The last good weights are kept in {}; "
      "try a lower --lr than {:.3g}",
      what, step, folder_.path().string(), recipe_.schedule.peak));
}

// Scores the best weights on all of the validation text.
void TrainingLoop::finish() {
  if (!course_->is_whole(state_.best)) {
    folder_.load_weights(workspace_, parameters());
    const std::optional<Score> score = course_->score(
        {.keep_going = [&](double) { return !observer_.interrupted(); }, .ranks = &ranks_});
    charge(state_.times.validate);
    if (!score) return;
    if (!std::isfinite(score->nats)) stop_diverged("the validation loss", state_.best_step);
    state_.best = *score;
  }
  // Nothing is left to resume, so the optimiser's state, twice the model's size, is dropped.
  state_.finished = true;
  folder_.save_checkpoint(workspace_, {}, state_);
}

RunState TrainingLoop::run() {
  checkpoint_time_ = state_.times.total();
  while (state_.stop_reason.empty()) {
    if (budget_spent()) {
      const bool by_epochs = recipe_.epochs > 0 && state_.step >= steps_for_epochs();
      state_.stop_reason = by_epochs ? "epochs" : "budget";
      if (state_.validated_step != state_.step) validate();
    } else if (on_any(ranks_, observer_.interrupted())) {
      save_checkpoint();
      return state_;
    } else if (validation_due()) {
      validate();
    } else {
      take_step();
      if (state_.times.total() - checkpoint_time_ >= setup_.checkpoint_seconds) save_checkpoint();
    }
  }
  finish();
  return state_;
}

}  // namespace headway
