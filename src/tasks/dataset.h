// Encoded examples: batches to train on, and a scorer of those that are held out.
#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <set>

#include "base/logger.h"
#include "base/settings.h"
#include "cluster/cluster.h"
#include "data/batches.h"
#include "model/model.h"

namespace headway {

constexpr double kDefaultSeconds = 300;
// Validation during a run scores a fixed sample of this size.
constexpr int64_t kValidationSampleTokens = 32768;
constexpr int64_t kFittedTokens = 16384;  // as a rule, for Scorer::fit

struct Score {
  int64_t tokens = 0;
  int64_t bytes = 0;
  double nats = 0;
  double quality = NAN;  // see TaskTraits
  double share = 1;      // of the data that it covers, or that its quality does
  // Of a labelled file: the name of its quality, and as JSON, what tasks/labelled/breakdown.h has.
  std::string metric{};
  std::string breakdown{};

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
  // Only this share of what would otherwise be scored, evenly spread, and at least one example.
  double share = 1;
  // Told the share that is done. If it returns false, there is no score.
  std::function<bool(double)> keep_going{};
  bool decodes = true;      // pairs, to find their quality
  bool calibrates = false;  // scores the weights as `Scorer::keep` will then save them
  // They share the work, and each gets the whole score.
  const Cluster* ranks = &Cluster::alone();

  // Whether this rank does the piece of the work that has this number.
  [[nodiscard]] bool takes(int64_t piece) const { return piece % ranks->size() == ranks->rank(); }
  // How many of a text's tokens to score.
  [[nodiscard]] int64_t tokens_of(int64_t all) const {
    return std::llround(std::ceil(share * static_cast<double>(std::min(most_tokens, all))));
  }
  // For examples: one in so many is scored.
  [[nodiscard]] int64_t spacing() const { return std::llround(std::ceil(1 / share)); }
  [[nodiscard]] bool stops_at(size_t piece, size_t pieces) const {
    return keep_going && !keep_going(static_cast<double>(piece) / static_cast<double>(pieces));
  }
};

// Allocates nothing until it first scores.
class Scorer {
 public:
  virtual ~Scorer() = default;

  // Those that it has compiled already, for a check of memory.
  [[nodiscard]] virtual std::vector<const Plan*> plans() const { return {}; }
  virtual std::optional<Score> score(const ScoreOptions& options) = 0;
  // Calls `save` while the workspace has the weights that the latest score was of.
  virtual void keep(const std::function<void()>& save) { save(); }
  // Only these inputs will change (compile/frozen_part.h), so it may keep what the others give.
  virtual void cache_frozen(const std::set<std::string>& /*changing*/, int64_t /*most_bytes*/) {}
  // Notes what the model makes of one held-out example, `before` training or after it.
  virtual void show_example(bool /*before*/, Logger& /*logger*/) {}
  // Sets whatever a model learns from held-out data, for the weights as they are now.
  virtual void fit(const ScoreOptions& /*options*/) {}
  // What that costs on kFittedTokens, in checks of kValidationSampleTokens.
  [[nodiscard]] virtual double fit_checks() const { return 0; }
  // Whether a score without a limit on tokens would say no more than this one.
  [[nodiscard]] virtual bool is_whole(const Score& score) const { return score.share == 1; }
  // About how many checks of kValidationSampleTokens cost as much as a score without a limit.
  [[nodiscard]] virtual double whole_checks() const { return 1; }
  // How many targets to train on between validations, so that those take about a tenth of the time.
  [[nodiscard]] virtual double targets_between(double training_flops_per_target) const = 0;
};

// The batches of a run. They are a function of the seed and the step alone.
class Batches {
 public:
  virtual ~Batches() = default;

  virtual Sizes sizes_at(int64_t step) = 0;
  // Fills a micro-batch with that step's rows, from `first_row` on.
  virtual void fill(int64_t step, int64_t first_row, Batch& batch) = 0;

  Sizes largest;
  Sizes usual;
  bool one_shape = false;
  bool repeats_sources = false;  // alike, and they are all that some frozen layers read
  double step_tokens = 0;        // that are read, on average
  double step_targets = 0;
  double epoch_steps = 0;
};

// A search chooses on the first half of the validation data, and confirms on the second.
enum class Split : uint8_t { valid, test, first_half, second_half };

// What it gives keeps references to it, and to the model and the workspace.
class Dataset {
 public:
  using Writer = std::function<void(const fs::path& train, const fs::path& valid)>;

  virtual ~Dataset() = default;

  // Settles the batch, the budget, and whatever else depends on the data and was not `chosen`.
  virtual void complete(Recipe& recipe, const TrainSettings& chosen, const Model& model, int ranks,
                        Logger& logger) const = 0;
  // Gives the model whatever it learns by counting, from at most so many tokens.
  virtual void count(Model& model, int64_t /*most_tokens*/, int /*threads*/) const {
    model.tables.clear();
  }
  // If a run learns from all the examples: the same with some held out. A model has to be trained
  // and scored on that first, and this one's scorer then gives that score.
  [[nodiscard]] virtual std::shared_ptr<const Dataset> rehearsal() const { return nullptr; }
  // Gives a new head, or a new model, good first weights. The workspace has any inherited ones.
  virtual void fit_head(const Model& /*model*/, const Recipe& /*recipe*/, Workspace& /*workspace*/,
                        Logger& /*logger*/) const {}
  [[nodiscard]] virtual std::unique_ptr<Batches> batches(const Model& model, const Recipe& recipe,
                                                         int ranks) const = 0;
  // `rows` windows are scored at once, where that is left to choose.
  [[nodiscard]] virtual std::unique_ptr<Scorer> scorer(const Model& model, Workspace& workspace,
                                                       int64_t rows,
                                                       Split split = Split::valid) const = 0;
  [[nodiscard]] virtual int64_t scored_tokens(const Model& model, Split split) const = 0;
  // For a search, whose clock needs every step to do the same work: settles one shape for all
  // batches. The result writes the examples as files of tokens, and refers to this dataset.
  virtual Writer fix_shape(Model& model, Recipe& recipe, const TrainSettings& chosen,
                           Logger& logger) const = 0;
};

// About the same number of tokens whatever the context, and a multiple of `parts`.
int64_t default_batch(int64_t context, int64_t parts);

// The learning rate of AdamW that suits a model which has already learned.
double gentle_rate(const Model& model);

// Of what all the ranks have scored, without its quality.
Score pool_scores(const Cluster& ranks, const Score& own);
// Runs a program that gives each token's loss.
std::vector<float> losses_of(Program& program, const Batch& batch);
// Adds those that are scored to `score`.
void add_losses(Program& program, const Batch& batch, Score& score);

}  // namespace headway
