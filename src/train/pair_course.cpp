#include <algorithm>

#include "train/course.h"
#include "train/pair_setup.h"

namespace headway {
namespace {

int64_t count_targets(const std::vector<TokenPair>& pairs) {
  int64_t tokens = 0;
  for (const TokenPair& pair : pairs) tokens += std::ssize(pair.target);
  return tokens;
}

class PairCourse final : public Course {
 public:
  PairCourse(const RunSetup& setup, Workspace& workspace)
      : setup_(setup),
        workspace_(workspace),
        batches_(setup.pairs->train, batch_limit(setup.recipe)),
        scorer_(setup.model, *setup.pairs, workspace) {
    PairShape largest;
    const auto size = [](const PairShape& shape) {
      return shape.rows * (shape.source + shape.target);
    };
    for (int64_t i = 0; i < batches_.size(); ++i)
      largest = std::ranges::max(largest, batches_.in_order(i).shape, {}, size);
    const StepPlans plans = plan(largest);
    check_all_trained(
        parameters_of(lower(setup.model.architecture, setup.model.sizes(1), Mode::inference)),
        plans.parameters);

    const auto steps = static_cast<double>(batches_.size());
    const double tokens = static_cast<double>(count_targets(setup.pairs->train)) / steps;
    const int64_t valid = count_targets(setup.pairs->valid);
    // Scoring costs a third of training, and the sample that is decoded about as much again.
    constexpr double kTrainedForAValidated = 6;
    settle({plans.parameters, plans.state(), workspace.bytes_needed(plans.all()), tokens, steps,
            valid, kTrainedForAValidated * static_cast<double>(valid) / tokens},
           setup.recipe, workspace.backend());
  }

  // A shape is compiled when it is first met.
  void load() override {}

  StepResult step(int64_t step, double rate) override {
    const PairBatch chosen = batches_.at(step, setup_.recipe.seed);
    auto found = steppers_.find(chosen.shape);
    if (found == steppers_.end())
      found = steppers_.try_emplace(chosen.shape, plan(chosen.shape), workspace_).first;
    latest_ = &found->second;
    return latest_->run(step, rate, [&](int64_t first, Batch& batch) {
      const size_t done = std::min<size_t>(first % chosen.shape.rows, chosen.members.size());
      fill_pairs(setup_.pairs->train, chosen.members.subspan(done), layout_of(setup_.model), batch);
    });
  }

  [[nodiscard]] Gauges gauges() const override { return latest_->gauges(); }

  std::optional<Score> score(const ScoreOptions& options) override {
    const Score score = scorer_.score(options);
    return std::isfinite(score.nats) && std::isnan(score.quality) ? std::nullopt
                                                                  : std::optional(score);
  }

  [[nodiscard]] bool is_whole(const Score& /*score*/) const override { return false; }

 private:
  [[nodiscard]] StepPlans plan(const PairShape& shape) const {
    const Recipe& recipe = setup_.recipe;
    StepPlans plans = plan_step(setup_.model.architecture,
                                {setup_.model.sizes(shape), recipe.micro_batches, recipe.optimizer,
                                 recipe.seed, recipe.precision},
                                workspace_);
    workspace_.check_memory(plans.all());
    return plans;
  }

  const RunSetup& setup_;
  Workspace& workspace_;
  PairBatches batches_;
  PairScorer scorer_;
  std::map<PairShape, Stepper> steppers_;
  Stepper* latest_ = nullptr;
};

}  // namespace

std::unique_ptr<Course> make_pair_course(const RunSetup& setup, Workspace& workspace) {
  return std::make_unique<PairCourse>(setup, workspace);
}

}  // namespace headway
