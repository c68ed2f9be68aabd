// Scoring a model on a file of tokens (see examples.h).
#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "cluster/cluster.h"
#include "data/token_file.h"
#include "model/model.h"

namespace headway {

struct Score {
  int64_t tokens = 0;
  int64_t bytes = 0;
  double nats = 0;
  double quality =
      NAN;  // of its own outputs: a translator's BLEU, a parser's F1, or a task's first metric

  [[nodiscard]] double loss() const { return nats / static_cast<double>(tokens); }
  [[nodiscard]] double perplexity() const { return std::exp(loss()); }
  [[nodiscard]] double bits_per_byte() const {
    return nats / std::numbers::ln2 / static_cast<double>(bytes);
  }
};

struct ScoreOptions {
  // How many tokens each window after the first scores, with the rest of the context before them.
  // 0: the whole context, so that windows do not overlap.
  int64_t stride = 0;
  // A longer text is sampled, in evenly spaced runs of windows.
  int64_t most_tokens = std::numeric_limits<int64_t>::max();
  // Told the share that is done. If it returns false, the score covers only that share.
  std::function<bool(double)> keep_going{};
  bool decodes = true;  // pairs, to find their quality
  // They share the work, and each gets the whole score.
  const Cluster* ranks = &Cluster::alone();

  // Whether this rank does the piece of the work that has this number.
  [[nodiscard]] bool takes(int64_t piece) const { return piece % ranks->size() == ranks->rank(); }
};

// Of what all the ranks have scored, without its quality.
Score pool_scores(const Cluster& ranks, const Score& own);

struct ScoringPlans {
  std::vector<Input> parameters;
  Plan prepare;  // what depends on the weights alone
  Plan score;    // the loss of each token
};

// For `rows` windows at once. A model with a memory reads one at a time, in order.
ScoringPlans plan_scoring(const Model& model, const Workspace& workspace, int64_t rows);

// Runs a program that gives each token's loss, and adds those that are scored to `score`.
void add_losses(Program& program, const Batch& batch, Score& score);

class Scorer {
 public:
  // Keeps a reference to `model`.
  Scorer(const Model& model, Workspace& workspace, const ScoringPlans& plans);

  // A language model scores every token once; the first follows its start token.
  Score score(const TokenFile& text, const ScoreOptions& options = {});
  // Of a language model only.
  Score score(std::span<const TokenId> text, const ScoreOptions& options = {});

 private:
  template <typename Tokens>
  Score score_windows(const Tokens& text, const ScoreOptions& options);
  Score score_examples(const TokenFile& file, const ScoreOptions& options);

  const Model& model_;
  Program prepare_;
  Program program_;
  int64_t rows_;
  bool remembers_;
};

}  // namespace headway
