#include "base/fail.h"
#include "experiment/compare/material.h"
#include "tasks/tree_sequences.h"
#include "train/pair_setup.h"

namespace headway {
namespace {

class PairMaterial final : public Material {
 public:
  PairMaterial(const Race& race, const PairFiles& files, const std::vector<std::string>& test_files,
               TrainObserver& observer)
      : kind_(race.kind),
        composes_(race.composes),
        fields_(race.text_fields),
        files_(files),
        data_(read_pair_data(kind_, files, fields_, observer)),
        observer_(observer) {
    if (!composes_) check_normal_form(data_, observer);
    if (test_files.empty()) return;
    if (test_files.size() > (kind_ == ModelKind::parser ? 1 : 2))
      refuse("give --test once, or for two parallel files twice: the source, then the target");
    test_ = read_pair_side(kind_, test_files, fields_, observer);
    const std::string own = fingerprint_of(test_);
    if (own == fingerprint_of(data_.train) || own == fingerprint_of(data_.valid))
      refuse("the --test pairs are the training or validation pairs; they have to be untouched");
  }

  [[nodiscard]] std::string fingerprint() const override { return data_.fingerprint; }
  [[nodiscard]] std::string test_fingerprint() const override {
    return test_.pairs.empty() ? "" : fingerprint_of(test_);
  }
  [[nodiscard]] std::vector<std::string> settings() const override {
    return {pairs_setting(data_)};
  }

  int64_t context_for(const Entrant& /*entrant*/, const TrainOptions& own) override {
    return own.context.value_or(usual_pair_context(kind_));
  }

  RunSetup setup_for(const Entrant& entrant, Architecture architecture) override {
    const Encoded& known = encoded(entrant);
    RunSetup setup{.model = known.model, .recipe = {}, .corpus = {}, .pairs = known.corpus};
    setup.model.architecture = std::move(architecture);
    return setup;
  }

  Recipe recipe_for(const RunSetup& setup, const TrainOptions& own) override {
    TrainObserver quiet;
    return pair_recipe(own, files_, setup.model, *setup.pairs, quiet);
  }

  Amounts amounts(const Entrant& entrant) override {
    const Encoded& known = encoded(entrant);
    const PairBatches batches(known.corpus->train, batch_limit(entrant.recipe));
    return {known.model.sizes(batches.in_order(batches.size() / 2).shape),
            count_targets(known.corpus->valid), count_targets(known.test.valid)};
  }

  Score test(const Entrant& entrant, const RunSetup& setup, const fs::path& folder,
             Workspace& workspace) override {
    const Model& model = setup.model;
    open_model(folder).load_weights(
        workspace, parameters_of(lower(model.architecture, model.sizes(1), Mode::inference)));
    return PairScorer(model, encoded(entrant).test, workspace).score({});
  }

 private:
  struct Encoded {
    Model model;  // without an architecture
    std::shared_ptr<const PairCorpus> corpus;
    PairCorpus test;
  };

  const Encoded& encoded(const Entrant& entrant) {
    const std::tuple key(entrant.tokenizer, entrant.vocab, entrant.context);
    if (const auto known = encoded_.find(key); known != encoded_.end()) return known->second;
    TrainOptions options = tokenizer_options(entrant);
    options.normalize = composes_ ? "nfc" : "none";
    Model model = new_pair_model(kind_, options, data_, observer_);
    model.context = entrant.context;
    model.text_fields = fields_;
    add_symbols(test_.trees, model.symbols);
    std::shared_ptr<const PairCorpus> corpus = adopt_pairs(model, data_, observer_);
    PairCorpus test = encode_for_scoring(model, test_);
    return encoded_.emplace(key, Encoded{std::move(model), std::move(corpus), std::move(test)})
        .first->second;
  }

  ModelKind kind_;
  bool composes_;
  std::vector<std::string> fields_;
  PairFiles files_;
  PairData data_;
  PairSide test_;
  TrainObserver& observer_;
  std::map<std::tuple<std::string, int64_t, int64_t>, Encoded> encoded_;
};

}  // namespace

std::unique_ptr<Material> read_race_pairs(const Race& race, const CompareOptions& options,
                                          TrainObserver& observer) {
  if (race.entrants.empty()) {
    return std::make_unique<PairMaterial>(race, pair_files(options.train), options.test_files,
                                          observer);
  }
  return std::make_unique<PairMaterial>(race,
                                        pair_files_again(options.train, race.entrants[0].recipe),
                                        files_again(options.test_files, race.test_files), observer);
}

}  // namespace headway
