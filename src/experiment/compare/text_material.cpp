#include "base/fail.h"
#include "base/machine.h"
#include "experiment/compare/material.h"
#include "tasks/examples.h"
#include "train/defaults.h"

namespace headway {
namespace {

class TextMaterial final : public Material {
 public:
  TextMaterial(ModelKind kind, const CompareOptions& options, const TextFormat& format,
               const Holdout* holdout, TrainObserver& observer)
      : kind_(kind),
        cache_(options.train.cache_folder),
        text_(read_text_files(options.train.files, options.train.valid_files, format, cache_,
                              options.train)),
        observer_(observer) {
    if (holdout != nullptr) text_.holdout = *holdout;
    if (options.test_files.empty()) return;
    test_ = scan_text(open_text(options.test_files, format, cache_.folder(), options.train.out));
    if (test_->fingerprint == text_.train.fingerprint ||
        (text_.valid && test_->fingerprint == text_.valid->fingerprint))
      refuse(
          "the --test text is the same as the training or validation text; it has to be untouched");
  }

  [[nodiscard]] std::string fingerprint() const override { return text_.fingerprint(); }
  [[nodiscard]] std::string test_fingerprint() const override {
    return test_ ? test_->fingerprint : "";
  }

  int64_t context_for(const Entrant& entrant, const TrainOptions& own) override {
    return choose_context(own, encoded(entrant).corpus.train.size(), observer_);
  }

  RunSetup setup_for(const Entrant& entrant, Architecture architecture) override {
    const Encoded& text = encoded(entrant);
    Model model{std::move(architecture), text.tokenizer, entrant.context, text_.train.records > 0,
                text_.train.text.format.fields};
    set_kind(model, kind_);
    return {std::move(model), {}, text.corpus};
  }

  Recipe recipe_for(const RunSetup& setup, const TrainOptions& own) override {
    Recipe recipe = choose_recipe(setup.model.architecture, setup.model.sizes(1), own);
    recipe.files = absolute_paths(own.files);
    recipe.valid_files = absolute_paths(own.valid_files);
    recipe.expect_records = text_.train.text.format.expect_records;
    recipe.holdout = text_.holdout;
    recipe.batch_tokens = 0;
    return recipe;
  }

  Amounts amounts(const Entrant& entrant) override {
    const Encoded& text = encoded(entrant);
    const Model model = setup_for(entrant, {}).model;
    return {model.sizes(entrant.recipe.batch), count_scored(model, text.corpus.valid),
            text.test ? count_scored(model, *text.test) : 0};
  }

  Score test(const Entrant& entrant, const RunSetup& setup, const fs::path& folder,
             Workspace& workspace) override {
    const std::optional<TokenFile>& text = encoded(entrant).test;
    const ScoringPlans plans =
        plan_scoring(setup.model, workspace, setup.recipe.batch / setup.recipe.micro_batches);
    open_model(folder).load_weights(workspace, plans.parameters);
    return text ? Scorer(setup.model, workspace, plans).score(*text) : Score{};
  }

 private:
  struct Encoded {
    Tokenizer tokenizer;
    Corpus corpus;
    std::optional<TokenFile> test;
  };

  const Encoded& encoded(const Entrant& entrant) {
    const std::pair key(entrant.tokenizer, entrant.vocab);
    if (const auto known = encoded_.find(key); known != encoded_.end()) return known->second;
    Tokenizer tokenizer =
        choose_tokenizer(tokenizer_options(entrant), default_vocabulary(text_.train.bytes), text_,
                         cache_, observer_);
    Corpus corpus = encode_corpus(text_, tokenizer, cache_, available_threads());
    describe_data(text_, corpus, tokenizer, observer_);
    Encoded made{std::move(tokenizer), std::move(corpus), {}};
    if (test_) made.test = encode_text(*test_, made.tokenizer, cache_);
    return encoded_.emplace(key, std::move(made)).first->second;
  }

  ModelKind kind_;
  Cache cache_;
  SplitText text_;
  std::optional<ScannedText> test_;
  TrainObserver& observer_;
  std::map<std::pair<std::string, int64_t>, Encoded> encoded_;
};

}  // namespace

std::unique_ptr<Material> read_race_text(const Race& race, const CompareOptions& options,
                                         TrainObserver& observer) {
  if (race.entrants.empty()) {
    return std::make_unique<TextMaterial>(race.kind, options,
                                          TextFormat{race.text_fields, !race.text_fields.empty()},
                                          nullptr, observer);
  }
  const Recipe& recipe = race.entrants[0].recipe;
  CompareOptions again = options;
  again.train.files = files_again(options.train.files, recipe.files);
  again.train.valid_files = files_again(options.train.valid_files, recipe.valid_files);
  again.test_files = files_again(options.test_files, race.test_files);
  return std::make_unique<TextMaterial>(race.kind, again,
                                        TextFormat{race.text_fields, recipe.expect_records},
                                        &recipe.holdout, observer);
}

}  // namespace headway
