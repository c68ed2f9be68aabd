#include "tasks/labelled/labelled_dataset.h"

#include "base/fail.h"
#include "tasks/bucketed.h"
#include "tasks/labelled/predictor.h"

namespace headway::labelled {
namespace {

constexpr double kUsualEpochs = 3;
constexpr int64_t kFewestUsualSteps = 100;
constexpr int64_t kUsualRows = 16;
constexpr int64_t kMostTokensInAStep = 4096;
constexpr double kRateTimesWidth = 0.04;

class LabelledScorer final : public Scorer {
 public:
  LabelledScorer(const Model& model, Workspace& workspace, const LabelledData& data,
                 const Sequences& sequences)
      : model_(model), workspace_(workspace), data_(data), sequences_(sequences) {}

  std::optional<Score> score(const ScoreOptions& options) override {
    std::optional<Predicted> predicted =
        predict(model_, workspace_, data_, sequences_, options.keep_going);
    if (!predicted) return std::nullopt;
    predicted->score.quality = score_of(data_, predicted->predictions, metric_names(data_)[0]);
    return predicted->score;
  }
  [[nodiscard]] bool is_whole(const Score& /*score*/) const override { return true; }
  [[nodiscard]] double targets_between(double /*training_flops_per_target*/) const override {
    return 3 * static_cast<double>(count_targets(sequences_.pairs));
  }

 private:
  const Model& model_;
  Workspace& workspace_;
  const LabelledData& data_;
  const Sequences& sequences_;
};

class LabelledDataset final : public Dataset {
 public:
  LabelledDataset(std::vector<TokenPair> train, LabelledData valid, Sequences valid_sequences)
      : train_(std::move(train)),
        valid_(std::move(valid)),
        sequences_(std::move(valid_sequences)) {}

  // What suits a model that has already learned.
  void complete(Recipe& recipe, const TrainSettings& chosen, const Model& model, int /*ranks*/,
                Logger& /*logger*/) const override {
    std::map<std::string, double> sizes = settings_of(model.architecture, model.sizes(1)).numbers;
    const TrainSettings usual{.batch = kUsualRows,
                              .batch_tokens = kMostTokensInAStep,
                              .lr = kRateTimesWidth / sizes.emplace("width", 256).first->second,
                              .schedule = "linear",
                              .warmup_share = 0.1,
                              .weight_decay = 0.01,
                              .patience = 0};
    recipe = overlay(recipe, overlay(usual, chosen));
    if (chosen.steps || chosen.time) return;
    const PairBatches epoch(train_, batch_limit(recipe));
    recipe.steps = recipe.epochs > 0 ? steps_for(recipe.epochs, epoch)
                                     : std::max(steps_for(kUsualEpochs, epoch), kFewestUsualSteps);
  }

  [[nodiscard]] std::unique_ptr<Batches> batches(const Model& model, const Recipe& recipe,
                                                 int ranks) const override {
    return make_bucketed_batches(
        train_, recipe, ranks, layout_for(model),
        [&model](const PairShape& shape) { return sizes_for(model, shape); });
  }
  std::unique_ptr<Scorer> scorer(const Model& model, Workspace& workspace, int64_t /*rows*/,
                                 Split /*split*/) const override {
    return std::make_unique<LabelledScorer>(model, workspace, valid_, sequences_);
  }
  [[nodiscard]] int64_t scored_tokens(const Model& /*model*/, Split /*split*/) const override {
    return count_targets(sequences_.pairs);
  }
  Writer fix_shape(Model& /*model*/, Recipe& /*recipe*/, const TrainSettings& /*chosen*/,
                   Logger& /*logger*/) const override {
    refuse("a search does not take labelled data");
  }

 private:
  std::vector<TokenPair> train_;
  LabelledData valid_;
  Sequences sequences_;
};

}  // namespace

std::shared_ptr<const Dataset> make_labelled_dataset(std::vector<TokenPair> train,
                                                     LabelledData valid,
                                                     Sequences valid_sequences) {
  return std::make_shared<LabelledDataset>(std::move(train), std::move(valid),
                                           std::move(valid_sequences));
}

}  // namespace headway::labelled
