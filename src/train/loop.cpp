#include "train/loop.h"

#include <algorithm>
#include <cmath>

#include "model/tensor_file.h"
#include "support/fail.h"
#include "support/numbers.h"
#include "support/words.h"

namespace headway {
namespace {

constexpr int64_t kStepsPerMetric = 10;

// Such that validating costs about a tenth of training. A sampled softmax makes it dearer.
int64_t validation_gap(const RunSetup& setup, const RunPlans& plans) {
  const Graph& scoring = plans.scoring.score.graph;
  const double scored =
      count_flops(scoring) / static_cast<double>(scoring[scoring.output(kLossOutput)].shape.size());
  const double trained =
      plans.step.flops() / static_cast<double>(setup.recipe.batch * setup.model.context);
  return std::max<int64_t>(std::llround(9 * scored / std::max(trained, 1.0)), 3) *
         std::min(kValidationSampleTokens, setup.corpus.valid.size());
}

}  // namespace

RunPlans plan_run(const RunSetup& setup, const Workspace& workspace) {
  const Recipe& recipe = setup.recipe;
  const Model& model = setup.model;
  RunPlans plans{plan_step(model.architecture,
                           {model.sizes(recipe.batch), recipe.micro_batches, recipe.optimizer,
                            recipe.seed, recipe.precision},
                           workspace),
                 plan_scoring(model, workspace, recipe.batch / recipe.micro_batches)};
  for (const Input& parameter : plans.scoring.parameters) {
    if (std::ranges::count(plans.step.parameters, parameter.name, &Input::name) == 0) {
      refuse("the parameter {} exists only when 'training' is false, so it would never be trained",
             parameter.name);
    }
  }
  std::vector<const Plan*> all = plans.step.all();
  all.insert(all.end(), {&plans.scoring.prepare, &plans.scoring.score});
  workspace.check_memory(all);
  plans.bytes = workspace.bytes_needed(all);
  return plans;
}

TrainingLoop::TrainingLoop(const RunSetup& setup, RunState state, Workspace& workspace,
                           RunFolder& folder, TrainObserver& observer)
    : setup_(setup),
      recipe_(setup.recipe),
      state_(std::move(state)),
      workspace_(workspace),
      folder_(folder),
      observer_(observer),
      plans_(plan_run(setup, workspace)),
      validation_gap_(validation_gap(setup, plans_)),
      stepper_(plans_.step, workspace),
      scorer_(setup.model, workspace, plans_.scoring),
      fill_([&setup](int64_t first, Batch& batch) {
        const Recipe& recipe = setup.recipe;
        fill_batch(setup.corpus.train,
                   {setup.model.context, recipe.batch, recipe.passage, recipe.seed}, first, batch);
      }) {}

void TrainingLoop::start() {
  charge(state_.times.train);
  observer_.started();
  folder_.start(setup_.model, to_json(recipe_), workspace_, parameters(), state_);
  charge(state_.times.save);
}

void TrainingLoop::restore() {
  charge(state_.times.train);
  folder_.load_checkpoint(workspace_, checkpoint_tensors());
  charge(state_.times.save);
  observer_.started();
}

std::vector<Input> TrainingLoop::checkpoint_tensors() const {
  std::vector<Input> tensors = state_.step == 0 ? std::vector<Input>() : plans_.step.state();
  tensors.insert(tensors.end(), parameters().begin(), parameters().end());
  return tensors;
}

int64_t TrainingLoop::most_steps() const {
  const double steps = std::ceil(recipe_.epochs * static_cast<double>(setup_.corpus.train.size()) /
                                 static_cast<double>(step_tokens()));
  const auto for_epochs = static_cast<int64_t>(std::min(steps, 1e18));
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
  const int64_t steps = state_.step - std::max<int64_t>(state_.validated_step, 0);
  const int64_t tokens = steps * step_tokens();
  if (steps < 20 || tokens < validation_gap_) return false;
  return steps >= 1000 || tokens >= setup_.corpus.train.size() ||
         progress() >= state_.validated_progress + 0.1 - 1e-9;
}

void TrainingLoop::take_step() {
  const double start = progress();
  const double length =
      std::max(most_steps() > 0 ? 1 / static_cast<double>(most_steps()) : 0,
               recipe_.steps > 0 ? 0 : std::max(step_seconds_, 1e-6) / recipe_.seconds);
  const double rate = rate_at(recipe_.schedule, state_.step, start, start + length);
  const StepResult result = stepper_.run(state_.step, rate, fill_);
  if (!std::isfinite(result.loss)) stop_diverged("the loss", state_.step + 1);
  if (!std::isfinite(result.gradient_norm))
    stop_diverged("the gradient of the loss", state_.step + 1);

  const double seconds = clock_.lap();
  state_.times.train += seconds;
  step_seconds_ += (seconds - step_seconds_) * (step_seconds_ == 0 ? 1 : 0.05);
  state_.smoothed_loss += (result.loss - state_.smoothed_loss) *
                          std::max(0.05, 1 / static_cast<double>(state_.step + 1));
  latest_loss_ = result.loss;
  ++state_.step;
  if (state_.step % kStepsPerMetric == 0) log_step(result, rate);
  const double left = std::min(
      most_steps() > 0 ? static_cast<double>(most_steps() - state_.step) * step_seconds_ : HUGE_VAL,
      recipe_.steps > 0 ? HUGE_VAL : std::max(recipe_.seconds - state_.times.train, 0.0));
  observer_.stepped({state_.step, std::min(progress(), 1.0), state_.smoothed_loss,
                     static_cast<double>(step_tokens()) / step_seconds_, left, state_.times.train});
}

void TrainingLoop::log_step(const StepResult& result, double rate) {
  std::vector<std::string> gauges;
  for (const auto& [name, value] : stepper_.gauges()) {
    if (std::isfinite(value)) gauges.push_back(fmt::format(R"("{}":{:.5g})", name, value));
  }
  folder_.add_metrics(fmt::format(
      R"({{"step":{},"tokens":{},"train_seconds":{:.3f},"loss":{:.5f},"lr":{:.5g},"gradient_norm":{:.5g}{}}})",
      state_.step, state_.step * step_tokens(), state_.times.train, result.loss, rate,
      result.gradient_norm, gauges.empty() ? "" : R"(,"gauges":{)" + join(gauges, ",") + "}"));
}

Score TrainingLoop::score_sample() {
  charge(state_.times.train);
  // A run that validates once would only score the same weights twice.
  const int64_t most =
      recipe_.validations == 1 ? setup_.corpus.valid.size() : kValidationSampleTokens;
  const Score score = scorer_.score(setup_.corpus.valid, {.most_tokens = most});
  charge(state_.times.validate);
  return score;
}

void TrainingLoop::validate() {
  const Score score = score_sample();
  if (!std::isfinite(score.nats)) stop_diverged("the validation loss", state_.step);
  const bool is_best = state_.best_step < 0 || score.nats < state_.best.nats;
  state_.validated_step = state_.step;
  if (step_seconds_ > 0) state_.gauges = stepper_.gauges();
  std::erase_if(state_.gauges, [](const auto& gauge) { return !std::isfinite(gauge.second); });
  state_.validated_progress = progress();
  state_.worse_validations = is_best ? 0 : state_.worse_validations + 1;
  folder_.add_metrics(fmt::format(
      R"({{"step":{},"tokens":{},"train_seconds":{:.3f},"valid_loss":{:.6f},"valid_bits_per_byte":{:.6f}}})",
      state_.step, state_.step * step_tokens(), state_.times.train, score.loss(),
      score.bits_per_byte()));
  if (is_best) {
    folder_.save_weights(workspace_, parameters());
    state_.best = score;
    state_.best_step = state_.step;
  }
  const bool text_used_up = state_.step * step_tokens() >= setup_.corpus.train.size();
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
  charge(state_.times.save);
  since_checkpoint_.lap();
}

// The update leaves the weights alone when it meets such a value, so they may yet be the best.
void TrainingLoop::stop_diverged(std::string_view what, int64_t step) {
  const double loss = score_sample().loss();
  const double guessing = std::log(static_cast<double>(setup_.model.tokenizer.size()));
  if (loss < (state_.best_step < 0 ? std::min(guessing, lowest_saved_loss_) : state_.best.loss()))
    folder_.save_weights(workspace_, parameters());
  throw Diverged(fmt::format(
      "{} is not finite at step {}, so training has stopped. The last good weights are kept in {}; "
      "try a lower --lr than {:.3g}",
      what, step, folder_.path().string(), recipe_.schedule.peak));
}

// Scores the best weights on all of the validation text.
void TrainingLoop::finish() {
  if (state_.best.tokens < setup_.corpus.valid.size()) {
    const TensorFile best(folder_.path() / kWeightsFile);
    for (const Input& parameter : parameters()) best.load(workspace_, parameter);
    const Score score = scorer_.score(
        setup_.corpus.valid, {.keep_going = [&](double) { return !observer_.interrupted(); }});
    charge(state_.times.validate);
    if (score.tokens < setup_.corpus.valid.size()) return;
    if (!std::isfinite(score.nats)) stop_diverged("the validation loss", state_.best_step);
    state_.best = score;
  }
  // Nothing is left to resume, so the optimiser's state, twice the model's size, is dropped.
  state_.finished = true;
  folder_.save_checkpoint(workspace_, {}, state_);
}

RunState TrainingLoop::run() {
  while (state_.stop_reason.empty()) {
    if (budget_spent()) {
      const bool by_epochs = state_.step == most_steps() && state_.step != recipe_.steps;
      state_.stop_reason = by_epochs ? "epochs" : "budget";
      if (state_.validated_step != state_.step) validate();
    } else if (observer_.interrupted()) {
      save_checkpoint();
      return state_;
    } else if (validation_due()) {
      validate();
    } else {
      take_step();
      if (since_checkpoint_.seconds() >= setup_.checkpoint_seconds) save_checkpoint();
    }
  }
  finish();
  return state_;
}

}  // namespace headway
