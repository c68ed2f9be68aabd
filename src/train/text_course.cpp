#include <algorithm>

#include "base/fail.h"
#include "tasks/examples.h"
#include "train/course.h"

namespace headway {
namespace {

class TextCourse final : public Course {
 public:
  TextCourse(const RunSetup& setup, Workspace& workspace, const Cluster& ranks)
      : setup_(setup),
        recipe_(setup.recipe),
        workspace_(workspace),
        step_(plan_step(setup.model.architecture,
                        step_settings(recipe_, setup.model.sizes(recipe_.batch), ranks),
                        workspace)),
        scoring_(plan_scoring(setup.model, workspace, recipe_.batch / step_.settings.parts())) {
    check_all_trained(scoring_.parameters, step_.parameters);
    std::vector<const Plan*> all = step_.all();
    all.insert(all.end(), {&scoring_.prepare, &scoring_.score});
    workspace.check_memory(all);

    const auto tokens = static_cast<double>(recipe_.batch * setup.model.context);
    // Validating should cost about a tenth of training. A sampled softmax makes it dearer.
    const Graph& graph = scoring_.score.graph;
    const double scored =
        count_flops(graph) / static_cast<double>(graph[graph.output(kLossOutput)].shape.size());
    const auto predicted = static_cast<double>(recipe_.batch * step_.settings.sizes.context);
    const int64_t valid = count_scored(setup.model, setup.corpus.valid);
    const double gap =
        std::max(std::round(9 * scored / std::max(step_.flops() / predicted, 1.0)), 3.0) *
        static_cast<double>(std::min(kValidationSampleTokens, valid));
    settle({step_.parameters, step_.state(), workspace.bytes_needed(all), tokens,
            static_cast<double>(setup.corpus.train.size()) / tokens, valid, gap / predicted},
           recipe_, workspace.backend());
  }

  void load() override {
    stepper_ = std::make_unique<Stepper>(step_, workspace_);
    scorer_ = std::make_unique<Scorer>(setup_.model, workspace_, scoring_);
  }

  StepResult step(int64_t step, double rate) override {
    const auto fill = [this](int64_t first, Batch& batch) {
      fill_examples(setup_.model, setup_.corpus.train,
                    {setup_.model.context, recipe_.batch, recipe_.passage, recipe_.seed}, first,
                    batch);
    };
    return stepper_->run(step, rate, fill, true);
  }

  [[nodiscard]] Gauges gauges() const override { return stepper_->gauges(); }

  std::optional<Score> score(const ScoreOptions& options) override {
    const Score score = scorer_->score(setup_.corpus.valid, options);
    return options.keep_going && !is_whole(score) ? std::nullopt : std::optional(score);
  }

  [[nodiscard]] bool is_whole(const Score& score) const override {
    return score.tokens >= syllabus().valid_tokens;
  }

 private:
  const RunSetup& setup_;
  const Recipe& recipe_;
  Workspace& workspace_;
  StepPlans step_;
  ScoringPlans scoring_;
  std::unique_ptr<Stepper> stepper_;
  std::unique_ptr<Scorer> scorer_;
};

}  // namespace

std::unique_ptr<Course> make_text_course(const RunSetup& setup, Workspace& workspace,
                                         const Cluster& ranks) {
  return std::make_unique<TextCourse>(setup, workspace, ranks);
}

void check_all_trained(const std::vector<Input>& evaluated, const std::vector<Input>& trained) {
  for (const Input& parameter : evaluated) {
    if (std::ranges::count(trained, parameter.name, &Input::name) == 0) {
      refuse("the parameter {} exists only when 'training' is false, so it would never be trained",
             parameter.name);
    }
  }
}

}  // namespace headway
