// What a race learns from and is scored on, encoded once for each tokenizer that it needs.
#pragma once

#include "experiment/compare/compare.h"
#include "train/setup.h"

namespace headway {

class Material {
 public:
  // Of an entrant's data. The counts are of tokens that are predicted.
  struct Amounts {
    Sizes usual_batch;
    int64_t valid = 0;
    int64_t test = 0;  // 0 if there is no test data
  };

  virtual ~Material() = default;

  [[nodiscard]] virtual std::string fingerprint() const = 0;
  [[nodiscard]] virtual std::string test_fingerprint() const = 0;
  // That follow from the data, for the architectures that have them.
  [[nodiscard]] virtual std::vector<std::string> settings() const { return {}; }

  virtual int64_t context_for(const Entrant& entrant, const TrainOptions& own) = 0;
  // All but the recipe.
  virtual RunSetup setup_for(const Entrant& entrant, Architecture architecture) = 0;
  // With the names of the files.
  virtual Recipe recipe_for(const RunSetup& setup, const TrainOptions& own) = 0;
  virtual Amounts amounts(const Entrant& entrant) = 0;
  // Of the model that a run left in `folder`.
  virtual Score test(const Entrant& entrant, const RunSetup& setup, const fs::path& folder,
                     Workspace& workspace) = 0;
};

// For a race that has entrants, files that the options do not name are those that it began with.
// Each keeps a reference to `observer`.
std::unique_ptr<Material> read_race_text(const Race& race, const CompareOptions& options,
                                         TrainObserver& observer);
std::unique_ptr<Material> read_race_pairs(const Race& race, const CompareOptions& options,
                                          TrainObserver& observer);

// What an entrant asks of its tokenizer.
inline TrainOptions tokenizer_options(const Entrant& entrant) {
  TrainOptions options;
  options.tokenizer = entrant.tokenizer;
  if (entrant.vocab > 0) options.vocab = entrant.vocab;
  return options;
}

}  // namespace headway
