// Classifiers, choosers and answerers: a language model or an encoder, fine-tuned with a new head.
#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/hash.h"
#include "base/words.h"
#include "tasks/bucketed.h"
#include "tasks/labelled/label_checks.h"
#include "tasks/labelled/predictor.h"
#include "tasks/labelled/scores.h"
#include "tasks/list.h"

namespace headway::labelled {
namespace {

constexpr double kUsualEpochs = 3;
constexpr int64_t kFewestUsualSteps = 100;
constexpr int64_t kUsualRows = 16;
constexpr int64_t kMostTokensInAStep = 4096;

class LabelledScorer final : public Scorer {
 public:
  LabelledScorer(const Model& model, Workspace& workspace, const LabelledData& data,
                 const Sequences& sequences, std::string metric)
      : model_(model),
        workspace_(workspace),
        data_(data),
        sequences_(sequences),
        metric_(std::move(metric)) {}

  std::optional<Score> score(const ScoreOptions& options) override {
    if (options.share == 1) return score_items(data_, sequences_, options);
    const LabelledData sample = sample_of(data_, options.spacing());
    return score_items(sample, encode_task(model_, sample), options);
  }
  [[nodiscard]] double targets_between(double /*training_flops_per_target*/) const override {
    return 3 * static_cast<double>(count_targets(sequences_.pairs));
  }

 private:
  std::optional<Score> score_items(const LabelledData& data, const Sequences& sequences,
                                   const ScoreOptions& options) {
    std::optional<Predicted> predicted =
        predict(model_, workspace_, data, sequences, options.keep_going);
    if (!predicted) return std::nullopt;
    predicted->score.quality = score_of(data, predicted->predictions, metric_);
    predicted->score.share =
        static_cast<double>(data.items.size()) / static_cast<double>(data_.items.size());
    return predicted->score;
  }

  const Model& model_;
  Workspace& workspace_;
  const LabelledData& data_;
  const Sequences& sequences_;
  std::string metric_;
};

class LabelledDataset final : public Dataset {
 public:
  LabelledDataset(std::vector<TokenPair> train, LabelledData valid, Sequences valid_sequences,
                  std::string metric)
      : train_(std::move(train)),
        valid_(std::move(valid)),
        sequences_(std::move(valid_sequences)),
        metric_(std::move(metric)) {}

  // What suits a model that has already learned.
  void complete(Recipe& recipe, const TrainSettings& chosen, const Model& model, int /*ranks*/,
                Logger& /*logger*/) const override {
    const TrainSettings usual{.batch = kUsualRows,
                              .batch_tokens = kMostTokensInAStep,
                              .lr = gentle_rate(model),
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
    return std::make_unique<LabelledScorer>(model, workspace, valid_, sequences_, metric_);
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
  std::string metric_;
};

std::string fingerprint_of(const Sequences& train, const Sequences& valid) {
  Hasher hasher;
  for (const Sequences* const sequences : {&train, &valid}) {
    for (const auto& [source, target] : sequences->pairs) {
      hasher.add(bytes_of(source));
      hasher.add(bytes_of(target));
    }
  }
  return hasher.hex();
}

void check_learnable(const LabelledData& data) {
  for (size_t i = 0; i < data.items.size(); ++i) {
    const Item& item = data.items[i];
    if (data.columns.output == Output::span && !item.answer_start)
      data.sheet.refuse_row(data.sheet.rows[i],
                            fmt::format("the answer '{}' is not in its passage", item.truths[0]));
  }
  if (data.columns.output == Output::label && data.labels.size() < 2)
    refuse("every row of {} has the label '{}', so there is nothing to learn", data.sheet.file,
           data.labels[0]);
}

// Whether the model's head was made for the same task.
bool suits(const Model& model, const LabelledData& data) {
  if (output_of(model) != data.columns.output) return false;
  try {
    match_labels(data, names_in(model, kLabels), "");
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void describe_task(const LabelledData& train, const LabelledData& valid, bool held_out,
                   Logger& logger) {
  logger.note("columns", describe(train.columns, train.sheet));
  note_unlabelled(train, logger);
  if (!held_out) note_unlabelled(valid, logger);
  logger.note("examples",
              fmt::format("{} to learn from, and {} {}", train.items.size(), valid.items.size(),
                          held_out ? "held out for validation" : "from --valid"));
  std::vector<std::string> counts;
  for (const std::string& label :
       std::span(train.labels).first(std::min<size_t>(train.labels.size(), 12)))
    counts.push_back(fmt::format(
        "{} ({})", label, std::ranges::count(train.items, std::vector{label}, &Item::truths)));
  if (!counts.empty())
    logger.note("labels", join(counts) + (counts.size() < train.labels.size()
                                              ? fmt::format(", of {} in all", train.labels.size())
                                              : ""));
  std::set<std::vector<std::string>> seen;
  for (const Item& item : train.items) seen.insert(item.texts);
  if (const auto both = std::ranges::count_if(
          valid.items, [&](const Item& item) { return seen.contains(item.texts); });
      both > 0)
    logger.note(
        "overlap",
        fmt::format(
            "{} of the validation examples are also in training, which will flatter the model",
            both));
}

// The examples are encoded as they are read, since the fingerprint is that of their tokens.
class LabelledRecords final : public Records {
 public:
  LabelledRecords(const Provenance& named, ColumnOptions columns, const Model& parent,
                  Logger& logger)
      : model_(parent) {
    // What an earlier head was for has no say in how this file is read.
    model_.kind.clear();
    model_.fields.clear();
    columns.encoding = named.encoding;
    LabelledData train = read_labelled(named.files.at(0), columns, model_, true);
    check_learnable(train);
    if (named.detects_format) check_one_class_each(train, columns);
    output_ = train.columns.output;
    keeps_head_ = suits(parent, train);
    if (!keeps_head_) fresh_prefix = kTaskLogits;
    add_head(model_, output_, keeps_head_ ? names_in(parent, kLabels) : train.labels);
    remember(train.columns, train.sheet, model_);

    // A run that was stored without `detects_format` has to be split and scored as it began.
    const bool is_classifier = output_ == Output::label && named.detects_format;
    const bool held_out = named.valid_files.empty();
    LabelledData valid = held_out ? hold_out(train, is_classifier)
                                  : read_labelled(named.valid_files[0], columns, model_, true);
    match_labels(valid, names_in(model_, kLabels), "in training");
    describe_task(train, valid, held_out, logger);
    Sequences learned = encode_and_note(model_, train, logger);
    Sequences scored = encode_and_note(model_, valid, logger);
    // Accuracy would hardly notice that a rare label is never given.
    const std::string metric = is_classifier && valid.benchmark == nullptr && has_rare_label(train)
                                   ? "macro_f1"
                                   : metric_names(valid)[0];
    logger.note("quality", replace_all(metric, "_", " ") + ", which chooses the weights to keep");
    provenance.fingerprint = fingerprint_of(learned, scored);
    dataset_ = std::make_shared<LabelledDataset>(std::move(learned.pairs), std::move(valid),
                                                 std::move(scored), metric);
  }

  [[nodiscard]] Tokenizer fit_tokenizer(const std::string& /*kind*/,
                                        int64_t /*vocab*/) const override {
    return model_.tokenizer;
  }
  void complete(Model& model, const TrainSettings& chosen, Logger& /*logger*/) override {
    apply_setting(model.architecture, fmt::format("{}={}", kOptimizerSetting,
                                                  chosen.optimizer.value_or(Recipe().optimizer)));
    model.fields = model_.fields;
    add_head(model, output_, names_in(model_, kLabels));
  }
  std::shared_ptr<const Dataset> encode(Model& /*model*/, Logger& /*logger*/) override {
    return dataset_;
  }
  bool lets_compete(const Provenance& /*of_parent*/, Logger& /*logger*/) const override {
    return keeps_head_;
  }

 private:
  Model model_;
  Output output_ = Output::label;
  bool keeps_head_ = false;
  std::shared_ptr<const Dataset> dataset_;
};

class LabelledTask final : public Task {
 public:
  LabelledTask(Output output, std::string_view own_noun)
      : Task({.kind = kind_of(output),
              .noun = own_noun,
              .advice = "'headway predict', or 'headway eval' on a labelled file",
              .example = "headway predict {} FILE",
              .uses = {Use::predict, Use::finetune},
              .form = kLabelled,
              .quality = "score",
              .quality_key = "valid_score",
              .models_text = false,
              .inherits_recipe = false}),
        output_(output) {}

  void check_parent(const StoredModel& parent) const override {
    require_use(parent, Use::finetune);
  }
  void check_architecture(const Architecture& /*architecture*/,
                          const Sizes& /*sizes*/) const override {}
  void adopt(Model& model, const std::vector<std::string>& labels) const override {
    add_head(model, output_, labels);
  }
  [[nodiscard]] std::unique_ptr<Records> read(const Provenance& named, const DataRequest& request,
                                              const ReadContext& context,
                                              Logger& logger) const override {
    if (context.model == nullptr) refuse("fine-tuning needs a model to start from");
    return std::make_unique<LabelledRecords>(named, request.columns, *context.model, logger);
  }
  [[nodiscard]] std::shared_ptr<const Dataset> over_tokens(TokenFile /*train*/,
                                                           TokenFile /*valid*/) const override {
    refuse("{} is scored on a labelled file, and not on plain text", noun);
  }

 private:
  Output output_;
};

}  // namespace

}  // namespace headway::labelled

const headway::Task& headway::labelled_task(labelled::Output output) {
  using labelled::Output;
  static const std::array<labelled::LabelledTask, 3> tasks = {
      {{Output::label, "a classifier"},
       {Output::choice, "a model for multiple choice"},
       {Output::span, "a model that answers questions"}}};
  return tasks.at(static_cast<size_t>(output));
}
