#include "tasks/labelled/labelled_dataset.h"

#include "base/fail.h"
#include "base/words.h"
#include "tasks/bucketed.h"
#include "tasks/labelled/breakdown.h"
#include "tasks/labelled/calibration.h"
#include "tasks/labelled/linear_probe.h"
#include "tasks/labelled/naive_bayes.h"
#include "tasks/labelled/predictor.h"

namespace headway::labelled {
namespace {

constexpr double kUsualEpochs = 3;
constexpr int64_t kFewestUsualSteps = 100;
constexpr int64_t kUsualRows = 16;
constexpr int64_t kMostTokensInAStep = 4096;

constexpr int64_t kStepsThatSpareAnEpoch = 300;

bool freezes_layers(const Recipe& recipe) {
  return std::ranges::any_of(recipe.group, [](const std::string& group) {
    return group.ends_with(":0") && !group.starts_with("embedding=");
  });
}

// An imported model with few layers bears more than a deep one. One that
// was trained here is far from having settled, and does best near the rate that it had.
double fine_tuning_rate(const Model& model, const Recipe& recipe) {
  constexpr double kUsualDepth = 12;
  constexpr double kShareOfOwnRate = 0.75;
  if (model.tokenizer.imported() == nullptr)
    return std::max(
        kShareOfOwnRate * number_of(model.architecture, "train.lr", model.sizes(1)).value_or(0),
        gentle_rate(model));
  if (recipe.lora > 0) return gentle_rate(model);
  return gentle_rate(model) *
         std::clamp(
             kUsualDepth /
                 number_of(model.architecture, "depth", model.sizes(1)).value_or(kUsualDepth),
             1.0, 2.0);
}

// Each step would move every row of it, for the sake of a few that it could hardly improve.
bool has_large_embedding(const Model& model) {
  const std::vector<Input> parameters = model.parameters(Mode::training);
  const auto table = std::ranges::find(parameters, "embedding", &Input::name);
  return model.tokenizer.imported() != nullptr && table != parameters.end() &&
         table->shape.size() > 1'000'000;
}

// Of the latest validation.
struct Verdict {
  Score score;
  Calibration calibration;
};

class LabelledScorer final : public Scorer {
 public:
  LabelledScorer(const Model& model, Workspace& workspace, const Examples& examples,
                 Verdict& verdict)
      : model_(model),
        workspace_(workspace),
        examples_(examples),
        verdict_(verdict),
        reader_(model, workspace) {
    if (!names_in(model, kLabels).empty()) head_ = head_parameters(model);
  }

  std::optional<Score> score(const ScoreOptions& options) override {
    if (examples_.valid.items.empty()) return verdict_.score;
    if (options.share == 1) return score_items(examples_.valid, examples_.valid_sequences, options);
    const LabelledData sample = sample_of(examples_.valid, options.spacing());
    return score_items(sample, encode_task(model_, sample), options);
  }
  void keep(const std::function<void()>& save) override {
    with_calibration(verdict_.calibration, head_, workspace_, save);
  }
  void cache_frozen(const std::set<std::string>& changing, int64_t most_bytes) override {
    reader_.cache_frozen(changing, most_bytes);
  }
  [[nodiscard]] double targets_between(double /*training_flops_per_target*/) const override {
    return 3 * static_cast<double>(count_targets(examples_.valid_sequences.pairs));
  }

 private:
  std::optional<Score> score_items(const LabelledData& data, const Sequences& sequences,
                                   const ScoreOptions& options) {
    std::vector<Readout> readouts = reader_.read(sequences, options.keep_going);
    if (readouts.empty()) return std::nullopt;
    verdict_ = {};
    Score& score = verdict_.score = score_truths(model_, data, sequences, readouts);
    if (!std::isfinite(score.nats)) return score;
    if (options.calibrates && !head_.empty()) {
      verdict_.calibration = fit_calibration(
          data.columns.output, readouts, Truths(model_, data, false), examples_.truths.leanings());
      for (Readout& readout : readouts) verdict_.calibration.apply(readout.first);
      score = score_truths(model_, data, sequences, readouts);
    }
    const std::vector<Prediction> predictions = predictions_of(model_, data, sequences, readouts);
    score.metric = examples_.metric;
    score.quality = score_of(data, predictions, score.metric);
    score.breakdown = to_json(break_down(data, predictions, score.metric));
    score.share =
        static_cast<double>(data.items.size()) / static_cast<double>(examples_.valid.items.size());
    return score;
  }

  const Model& model_;
  Workspace& workspace_;
  const Examples& examples_;
  Verdict& verdict_;
  Reader reader_;
  std::vector<Input> head_;  // none if it cannot be calibrated
};

class LabelledDataset final : public Dataset {
 public:
  explicit LabelledDataset(Examples examples,
                           std::shared_ptr<const LabelledDataset> rehearsal = nullptr)
      : examples_(std::move(examples)),
        rehearsal_(std::move(rehearsal)),
        verdict_(rehearsal_ ? rehearsal_->verdict_ : std::make_shared<Verdict>()) {}

  [[nodiscard]] std::shared_ptr<const Dataset> rehearsal() const override { return rehearsal_; }

  // What suits a model that has already learned.
  void complete(Recipe& recipe, const TrainSettings& chosen, const Model& model, int /*ranks*/,
                Logger& /*logger*/) const override {
    const TrainSettings usual{.batch = kUsualRows,
                              .batch_tokens = kMostTokensInAStep,
                              .lr = fine_tuning_rate(model, recipe),
                              .schedule = "linear",
                              .warmup_share = 0.1,
                              .weight_decay = 0.01,
                              .patience = 0};
    recipe = overlay(recipe, overlay(usual, chosen));
    if (recipe.lora == 0 && !chosen.lora && !chosen.group && has_large_embedding(model))
      recipe.group.push_back(fmt::format("embedding={}:0", recipe.optimizer));
    if (chosen.steps || chosen.time) return;
    const PairBatches epoch(examples_.train.pairs, batch_limit(recipe));
    recipe.steps = recipe.epochs > 0 ? steps_for(recipe.epochs, epoch)
                                     : std::max(steps_for(kUsualEpochs, epoch), kFewestUsualSteps);
    if (const int64_t fewer = steps_for(kUsualEpochs - 1, epoch);
        recipe.epochs == 0 && model.tokenizer.imported() != nullptr && examples_.probes &&
        fewer >= kStepsThatSpareAnEpoch)
      recipe.steps = fewer;
  }

  void fit_head(const Model& model, const Recipe& recipe, Workspace& workspace,
                Logger& logger) const override {
    if (model.tokenizer.gives_ngrams())
      count_ngrams(model, examples_.train, examples_.truths, workspace);
    if (!examples_.probes) return;
    const int64_t count = fit_probe(model, examples_.train, examples_.truths, recipe, workspace);
    logger.note("head",
                fmt::format("fitted to {} before the first step", plural(count, "example")));
  }

  [[nodiscard]] std::unique_ptr<Batches> batches(const Model& model, const Recipe& recipe,
                                                 int ranks) const override {
    const auto fill = [this, layout = layout_for(model)](std::span<const int64_t> members,
                                                         Batch& batch) {
      fill_pairs(examples_.train.pairs, members, layout, batch);
      const size_t rows = batch.source_lengths.size();
      const size_t width = examples_.truths.width();
      batch.truths.assign(rows * width, 0);
      for (size_t row = 0; width > 0 && row < std::min(rows, members.size()); ++row)
        examples_.truths.write(members[row], std::span(batch.truths).subspan(row * width, width));
    };
    std::unique_ptr<Batches> made = make_bucketed_batches(
        lengths_of(examples_.train.pairs), recipe, ranks,
        [&model](const PairShape& shape) { return sizes_for(model, shape); }, fill,
        freezes_layers(recipe));
    made->repeats_sources = freezes_layers(recipe);
    return made;
  }
  std::unique_ptr<Scorer> scorer(const Model& model, Workspace& workspace, int64_t /*rows*/,
                                 Split /*split*/) const override {
    return std::make_unique<LabelledScorer>(model, workspace, examples_, *verdict_);
  }
  [[nodiscard]] int64_t scored_tokens(const Model& /*model*/, Split /*split*/) const override {
    return count_targets(examples_.valid_sequences.pairs);
  }
  Writer fix_shape(Model& /*model*/, Recipe& /*recipe*/, const TrainSettings& /*chosen*/,
                   Logger& /*logger*/) const override {
    refuse("a search does not take labelled data");
  }

 private:
  Examples examples_;
  std::shared_ptr<const LabelledDataset> rehearsal_;
  std::shared_ptr<Verdict> verdict_;
};

}  // namespace

std::shared_ptr<const Dataset> make_labelled_dataset(Examples examples) {
  return std::make_shared<LabelledDataset>(std::move(examples));
}

std::shared_ptr<const Dataset> make_rehearsed_dataset(Examples all, Examples split) {
  return std::make_shared<LabelledDataset>(std::move(all),
                                           std::make_shared<LabelledDataset>(std::move(split)));
}

}  // namespace headway::labelled
