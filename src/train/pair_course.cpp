#include <algorithm>

#include "base/numbers.h"
#include "train/course.h"
#include "train/pair_setup.h"

namespace headway {
namespace {

class PairCourse final : public Course {
 public:
  PairCourse(const RunSetup& setup, Workspace& workspace, const Cluster& ranks)
      : setup_(setup),
        workspace_(workspace),
        ranks_(ranks),
        batches_(setup.pairs->train, batch_limit(setup.recipe)),
        scorer_(setup.model, *setup.pairs, workspace) {
    PairShape largest;
    const auto size = [](const PairShape& shape) {
      return shape.rows * (shape.source + shape.target);
    };
    for (int64_t i = 0; i < batches_.size(); ++i)
      largest = std::ranges::max(largest, split_evenly(batches_.in_order(i).shape), {}, size);
    const StepPlans plans = plan(largest);
    check_all_trained(
        parameters_of(lower(setup.model.architecture, setup.model.sizes(1), Mode::inference)),
        plans.parameters);

    const auto steps = static_cast<double>(batches_.size());
    const double tokens = static_cast<double>(count_targets(setup.pairs->train)) / steps;
    const int64_t valid = count_targets(setup.pairs->valid);
    // Scoring costs a third of training, and the sample that is decoded about as much again.
    const double trained_for_a_validated = setup_.examine ? 3 : 6;
    settle({plans.parameters, plans.state(), workspace.bytes_needed(plans.all()), tokens, steps,
            valid, trained_for_a_validated * static_cast<double>(valid) / tokens},
           setup.recipe, workspace.backend());
  }

  void load() override {}

  // A shape is compiled when it is first met.
  bool prepare(int64_t step) override {
    const PairShape shape = split_evenly(batches_.at(step, setup_.recipe.seed).shape);
    return !steppers_.contains(shape) &&
           steppers_.try_emplace(shape, plan(shape), workspace_).second;
  }

  StepResult step(int64_t step, double rate) override {
    const PairBatch chosen = batches_.at(step, setup_.recipe.seed);
    const PairShape shape = split_evenly(chosen.shape);
    latest_ = &steppers_.at(shape);
    return latest_->run(step, rate, [&](int64_t first, Batch& batch) {
      const size_t done = std::min<size_t>(first % shape.rows, chosen.members.size());
      fill_pairs(setup_.pairs->train, chosen.members.subspan(done), layout_of(setup_.model), batch);
    });
  }

  [[nodiscard]] Gauges gauges() const override { return latest_->gauges(); }

  std::optional<Score> score(const ScoreOptions& options) override {
    if (setup_.examine) return setup_.examine(workspace_);
    ScoreOptions own = options;
    own.decodes = setup_.decodes;
    const Score score = scorer_.score(own);
    const bool stopped = own.decodes && std::isfinite(score.nats) && std::isnan(score.quality);
    return stopped ? std::nullopt : std::optional(score);
  }

  [[nodiscard]] bool is_whole(const Score& /*score*/) const override {
    return !setup_.decodes || setup_.examine;
  }

 private:
  // Empty rows make up the number, so that the batches do not depend on how many ranks there are.
  [[nodiscard]] PairShape split_evenly(PairShape shape) const {
    shape.rows = round_up(shape.rows, setup_.recipe.micro_batches * ranks_.size());
    return shape;
  }

  [[nodiscard]] StepPlans plan(const PairShape& shape) const {
    StepPlans plans =
        plan_step(setup_.model.architecture,
                  step_settings(setup_.recipe, setup_.model.sizes(shape), ranks_), workspace_);
    workspace_.check_memory(plans.all());
    return plans;
  }

  const RunSetup& setup_;
  Workspace& workspace_;
  const Cluster& ranks_;
  PairBatches batches_;
  PairScorer scorer_;
  std::map<PairShape, Stepper> steppers_;
  Stepper* latest_ = nullptr;
};

}  // namespace

std::unique_ptr<Course> make_pair_course(const RunSetup& setup, Workspace& workspace,
                                         const Cluster& ranks) {
  return std::make_unique<PairCourse>(setup, workspace, ranks);
}

}  // namespace headway
