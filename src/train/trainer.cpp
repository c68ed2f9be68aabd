#include "train/trainer.h"

#include <algorithm>

#include "base/fail.h"
#include "cluster/agreement.h"
#include "model/counts.h"
#include "train/averaging.h"
#include "train/schedule.h"
#include "train/sizing.h"

namespace headway {
namespace {

void check_all_trained(const std::vector<Input>& evaluated, const std::vector<Input>& trained) {
  for (const Input& parameter : evaluated) {
    if (std::ranges::count(trained, parameter.name, &Input::name) == 0) {
      refuse("the parameter {} exists only when 'training' is false, so it would never be trained",
             parameter.name);
    }
  }
}

double tokens_in(const Sizes& sizes) {
  return static_cast<double>(sizes.batch * (sizes.context + sizes.source));
}

int64_t arena_of(const StepPlans& plans) {
  return (plans.accumulate ? *plans.accumulate : plans.update).arena_bytes;
}

}  // namespace

Trainer::Trainer(const RunPlan& plan, Workspace& workspace, TrainerOptions options)
    : plan_(plan),
      recipe_(plan.recipe),
      workspace_(workspace),
      options_(std::move(options)),
      batches_(plan.dataset->batches(plan.model, recipe_, options_.ranks->size())),
      steppers_(options_.updates.size()) {
  std::vector<const Plan*> all = plan_largest_steps();
  most_arena_ =
      workspace.backend().free_bytes() - (workspace.bytes_needed(all) - arena_of(first_[0]));
  if (arena_of(first_[0]) > most_arena_) all = plan_largest_steps();
  std::optional<StepPlans> usual;
  if (first_[0].settings.recomputes && !batches_->one_shape) {
    usual = plan_for(batches_->usual, 0);
    std::ranges::copy(usual->all(), std::back_inserter(all));
  }
  const StepPlans& typical = usual ? *usual : first_[0];
  recomputes_ = typical.settings.recomputes;
  parameters_ = first_[0].parameters;
  check_all_trained(
      parameters_of(lower(plan.model.architecture, plan.model.sizes(1), Mode::inference)),
      parameters_);
  if (plan.model.architecture.adapter)
    std::erase_if(parameters_, [](const Input& one) { return !learns_in_adapter(one.name); });
  if (mixes_counts(plan.model)) parameters_.push_back(gate_parameter());
  scorer_ = plan.dataset->scorer(plan.model, workspace, recipe_.batch / first_[0].settings.parts(),
                                 options_.split);
  std::ranges::copy(scorer_->plans(), std::back_inserter(all));
  workspace.check_memory(all);
  bytes_ = workspace.bytes_needed(all);
  bytes_ += averaging_bytes(parameters(), recipe_.average, bytes_, workspace.backend());
  if (first_[0].frozen) {
    const int64_t spare = std::min(workspace.backend().free_bytes() - bytes_, available_memory());
    frozen_cache_ = FrozenCache(spare / 3);
    scorer_->cache_frozen(first_[0].changing, spare / 12);
  }
  if (recipe_.steps > 0) return;
  const RunFacts machine =
      measure_machine(workspace.backend(), precision_of(recipe_), {}, *options_.ranks);
  estimated_step_seconds_ = typical.flops() / machine.flops * tokens_in(batches_->usual) /
                            tokens_in(typical.settings.sizes);
}

std::vector<const Plan*> Trainer::plan_largest_steps() {
  first_.clear();
  for (size_t update = 0; update < steppers_.size(); ++update)
    first_.push_back(plan_for(batches_->largest, update));
  std::vector<const Plan*> all;
  for (const StepPlans& plans : first_) std::ranges::copy(plans.all(), std::back_inserter(all));
  return all;
}

StepPlans Trainer::plan_for(const Sizes& sizes, size_t update) const {
  StepSettings settings{sizes, recipe_, options_.ranks->size(), options_.ranks->rank()};
  settings.splits_frozen = batches_->repeats_sources;
  std::ranges::copy(options_.updates[update], std::back_inserter(settings.recipe.group));
  StepPlans plans = plan_step(plan_.model.architecture, settings, workspace_);
  // A few long examples should not set the peak of the whole run.
  constexpr int64_t kLargeArena = 750'000'000;
  const bool is_outlier =
      tokens_in(sizes) > 1.25 * tokens_in(batches_->usual) && arena_of(plans) > kLargeArena;
  settings.recomputes = is_outlier || arena_of(plans) > most_arena_;
  return settings.recomputes ? plan_step(plan_.model.architecture, settings, workspace_)
                             : std::move(plans);
}

// A shape is compiled when it is first met.
Stepper& Trainer::stepper_for(size_t update) {
  const Sizes sizes = batches_->sizes_at(state.step);
  const PairShape shape{sizes.batch, sizes.source, sizes.context};
  std::map<PairShape, Stepper>& known = steppers_[update].by_shape;
  if (const auto found = known.find(shape); found != known.end()) return found->second;
  const StepPlans plans = batches_->one_shape ? first_[update] : plan_for(sizes, update);
  if (arena_of(plans) > most_arena_) workspace_.check_memory(plans.all());
  Stepper& stepper = known.try_emplace(shape, plans, workspace_, &frozen_cache_).first->second;
  charge(batches_->one_shape && !options_.pace ? state.times.train : state.times.prepare);
  return stepper;
}

StepRecord Trainer::take_step(const NextStep& next) {
  const double start = progress();
  const double length =
      std::max(most_steps() > 0 ? 1 / static_cast<double>(most_steps()) : 0,
               recipe_.steps > 0 ? 0 : std::max(step_seconds_, 1e-6) / stepping_seconds());
  StepRecord record{
      {},
      next.learning_rate.value_or(learning_rate_at(recipe_, state.step, start, start + length))};
  Stepper& stepper = stepper_for(next.update);
  latest_ = &stepper;
  // Each kind of update counts its own steps, and the data follows those of all.
  const bool alone = steppers_.size() == 1;
  const int64_t own_step = alone ? state.step : steppers_[next.update].steps++;
  const int64_t rows = batches_->sizes_at(state.step).batch;
  const auto fill = [&](int64_t first, Batch& batch) {
    batches_->fill(state.step - own_step + first / rows, first % rows, batch);
  };
  record.result = stepper.run(own_step, record.learning_rate, fill, alone && batches_->one_shape);
  const auto [loss, norm] = record.result;
  if (!std::isfinite(loss) || !std::isfinite(norm)) {
    throw Diverged(fmt::format("the {}loss is not finite at step {}",
                               std::isfinite(loss) ? "gradient of the " : "", state.step + 1));
  }

  charge(record.seconds);
  const auto steps = static_cast<double>(++state.step);
  if (options_.pace) {
    if (paced_steps_ == 0) unpaced_seconds_ = state.times.train;
    step_seconds_ = options_.pace(record.seconds);
    state.times.train = unpaced_seconds_ + static_cast<double>(++paced_steps_) * step_seconds_;
    clock_.lap();
  } else {
    step_seconds_ += (record.seconds - step_seconds_) * (step_seconds_ == 0 ? 1 : 0.05);
    state.times.train += record.seconds;
  }
  state.smoothed_loss += (loss - state.smoothed_loss) * std::max(0.05, 1 / steps);
  state.tokens = std::llround(steps * batches_->step_tokens);
  return record;
}

bool Trainer::train_until(double share, const StepHooks& hooks) {
  while (!has_spent(share)) {
    const std::optional<NextStep> next = hooks.before();
    if (!next) return false;
    hooks.after(take_step(*next));
  }
  return true;
}

void Trainer::show_example(bool before, Logger& logger) {
  scorer_->show_example(before, logger);
  charge(state.times.prepare);
}

void Trainer::fit(const ScoreOptions& options, bool is_last) {
  scorer_->fit(options);
  charge(is_last ? state.times.train : state.times.validate);
}

double Trainer::stepping_seconds() const {
  return std::max(recipe_.time - state.count_seconds - state.fit_seconds, recipe_.time / 4);
}

std::optional<Score> Trainer::score(ScoreOptions options) {
  options.ranks = options_.ranks;
  options.decodes = plan_.decodes;
  const std::optional<Score> score = scorer_->score(options);
  charge(state.times.validate);
  return score;
}

double Trainer::validation_gap() const {
  const double targets = batches_->step_targets;
  return scorer_->targets_between(first_[0].flops() / targets) / targets;
}

int64_t Trainer::steps_for_epochs() const {
  const double steps = std::ceil(recipe_.epochs * batches_->epoch_steps * (1 - 1e-14));
  return static_cast<int64_t>(std::min(steps, 1e18));
}

int64_t Trainer::most_steps() const {
  const int64_t for_epochs = steps_for_epochs();
  return for_epochs > 0 && recipe_.steps > 0 ? std::min(for_epochs, recipe_.steps)
                                             : std::max(for_epochs, recipe_.steps);
}

bool Trainer::has_spent(double share) const {
  if (most_steps() > 0 &&
      static_cast<double>(state.step) >= share * static_cast<double>(most_steps()))
    return true;
  // The first step also touches new memory, so a pace is not known until the second.
  return recipe_.steps == 0 && (options_.pace ? paced_steps_ >= 2 : state.step >= 1) &&
         stepped_seconds() + step_seconds_ / 2 >= share * stepping_seconds();
}

bool Trainer::has_read_its_epochs() const {
  return recipe_.epochs > 0 && state.step >= steps_for_epochs();
}

double Trainer::progress() const {
  const auto steps = static_cast<double>(most_steps());
  return std::max(steps > 0 ? static_cast<double>(state.step) / steps : 0,
                  recipe_.steps > 0 ? 0 : stepped_seconds() / stepping_seconds());
}

double Trainer::seconds_left() const {
  return std::min(
      most_steps() > 0 ? static_cast<double>(most_steps() - state.step) * step_seconds_ : HUGE_VAL,
      recipe_.steps > 0 ? HUGE_VAL : std::max(recipe_.time - state.times.train, 0.0));
}

Progress Trainer::progress_so_far() const {
  return {state.step,          std::min(progress(), 1.0),
          state.smoothed_loss, batches_->step_tokens / step_seconds(),
          seconds_left(),      state.times.train};
}

std::optional<Gauges> Trainer::gauges() const {
  if (latest_ == nullptr) return std::nullopt;
  Gauges finite = latest_->gauges();
  std::erase_if(finite, [](const auto& gauge) { return !std::isfinite(gauge.second); });
  return finite;
}

void Trainer::charge(double& part) { part += first_of(*options_.ranks, clock_.lap()); }

}  // namespace headway
