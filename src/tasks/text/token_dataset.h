// A dataset over files of tokens, whose batches all have one shape.
#pragma once

#include "data/pair_batches.h"
#include "data/token_file.h"
#include "tasks/dataset.h"

namespace headway {

class TokenScorer : public Scorer {
 public:
  [[nodiscard]] std::vector<const Plan*> plans() const override { return {&prepare_, &score_}; }
  [[nodiscard]] bool is_whole(const Score& score) const override { return score.tokens >= tokens_; }
  [[nodiscard]] double whole_checks() const override {
    return std::max(static_cast<double>(tokens_) / kValidationSampleTokens, 1.0);
  }
  [[nodiscard]] double targets_between(double training_flops_per_target) const override;

 protected:
  // A whole score covers so many `tokens`. A `window` other than 0 is shorter than the context.
  TokenScorer(const Model& model, Workspace& workspace, int64_t rows, int64_t tokens,
              int64_t window = 0);

  // Does what depends on the weights alone, and gives the program for the loss of each token.
  Program& start();
  // Nothing if any rank was `stopped`.
  static std::optional<Score> pooled(const Score& own, int64_t all_tokens, bool stopped,
                                     const ScoreOptions& options);

  const Model& model_;
  Workspace& workspace_;
  Sizes sizes_;
  bool remembers_ = false;

 private:
  int64_t tokens_;
  Plan prepare_;
  Plan score_;
  std::optional<std::pair<Program, Program>> programs_;
};

struct TokenFiles {
  TokenFile train;
  TokenFile valid;
  TokenFile test{};
};

// As it stands, for windows of a text.
class TokenDataset : public Dataset {
 public:
  explicit TokenDataset(TokenFiles files) : files_(std::move(files)) {}

  void complete(Recipe& recipe, const TrainSettings& chosen, const Model& model, int ranks,
                Logger& logger) const override;
  [[nodiscard]] std::unique_ptr<Batches> batches(const Model& model, const Recipe& recipe,
                                                 int ranks) const override;
  Writer fix_shape(Model& model, Recipe& recipe, const TrainSettings& chosen,
                   Logger& logger) const override;

  // Fills a training batch with the sequences from number `first` on.
  virtual void fill(const Model& model, const DataOrder& order, int64_t first,
                    Batch& batch) const = 0;

 protected:
  // A half ends at a multiple of `unit`.
  [[nodiscard]] TokenFile file_of(Split split, int64_t unit = 1) const;

  TokenFiles files_;
};

// The examples that a model with an encoder is scored on, the same every time.
struct Examples {
  int64_t count = 0;
  int64_t tokens = 0;  // that are scored
  std::function<TokenPair(int64_t)> at{};
  PairLayout layout{};
  bool counts_source = false;  // for its bits per byte, in place of the target
};

std::unique_ptr<Scorer> make_example_scorer(const Model& model, Workspace& workspace, int64_t rows,
                                            Examples examples);

// The first rows of a batch get the pairs, and the rest are left empty.
void fill_pairs(const std::vector<TokenPair>& pairs, const PairLayout& layout, Batch& batch);

std::vector<TokenId> tokens_from(const TokenFile& file, int64_t first, int64_t most);
int64_t bytes_of(const Tokenizer& tokenizer, std::span<const TokenId> tokens);

}  // namespace headway
