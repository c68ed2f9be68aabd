// What the tasks that learn from a source and a target have in common.
#pragma once

#include "data/pair_file.h"
#include "data/pairs.h"
#include "data/reader.h"
#include "metrics/tally.h"
#include "tasks/task.h"

namespace headway {

// In config.json: the most tokens, with the end, of any source that the model has learned from.
constexpr const char* kLongestSource = "longest_source";

// And the targets' tokens, for a hundred of the sources'.
constexpr const char* kTargetPercent = "target_percent";

// Goes through some pairs.
using EachPair = std::function<void(const TakePair&)>;
using EncodePair = std::function<TokenPair(const TextPair&)>;

class PairTask : public Task {
 public:
  using Task::Task;

  [[nodiscard]] std::unique_ptr<Records> read(const Provenance& named, const DataRequest& request,
                                              const ReadContext& context,
                                              Logger& logger) const override;
  // Each pair is a source and then a target, both filled up to the context with end tokens.
  [[nodiscard]] std::shared_ptr<const Dataset> over_tokens(TokenFile train,
                                                           TokenFile valid) const override;
  [[nodiscard]] int64_t ids_in_files(const Model& model) const override { return model.vocab(); }

  // Says what it has left out, and gives the name of the file. A parser's target is a tree on one
  // line.
  virtual std::string read_list(const std::vector<std::string>& files, const TextFormat& format,
                                const fs::path& scratch_folder, const TakePair& take,
                                Logger& logger) const = 0;
  // Gives the model its usual context and its symbols. `is_new` if it has no parent. `lists` are
  // the pairs for training, validation and testing, and the `sample` is of the first.
  virtual void fit_model(Model& model, bool is_new, std::span<const EachPair> lists,
                         std::span<const TextPair> sample) const = 0;
  // Keeps a reference to `model`. Given a `sample` of the training pairs, it encodes for training.
  [[nodiscard]] virtual EncodePair encoder(const Model& model,
                                           std::span<const TextPair> sample = {}) const = 0;
  [[nodiscard]] virtual PairLayout layout(const Model& model) const = 0;
  // If not, a tokenizer does not learn from it, and bits per byte are those of the source.
  [[nodiscard]] virtual bool target_is_text() const = 0;
  // The counts behind its quality, which add up over parts of the data.
  [[nodiscard]] virtual metrics::Counts count_matches(const Lines& outputs,
                                                      const Lines& references) const = 0;
  [[nodiscard]] virtual double quality_of(const metrics::Counts& counts) const = 0;
};

// Pairs to score, with their text.
struct ScoredPairs {
  std::vector<TokenPair> tokens{};
  std::vector<TextPair> text{};
};

inline ScoredPairs scored_pairs(const PairTask& task, const Model& model,
                                std::vector<TextPair> text) {
  ScoredPairs pairs{std::vector<TokenPair>(text.size()), std::move(text)};
  std::ranges::transform(pairs.text, pairs.tokens.begin(), task.encoder(model));
  return pairs;
}

std::shared_ptr<const Dataset> make_pair_dataset(const PairTask& task, PairFile train,
                                                 ScoredPairs valid, ScoredPairs test);
// Keeps references.
std::unique_ptr<Scorer> make_pair_scorer(const PairTask& task, const Model& model,
                                         const ScoredPairs& pairs, Workspace& workspace);

// The loss of each pair's target, without a quality.
std::vector<Score> score_each_pair(const PairTask& task, const Model& model,
                                   const ScoredPairs& pairs, Workspace& workspace);

// `reason` is such as "an empty side".
void note_dropped(const std::string& file, const Dropped& dropped, std::string_view reason,
                  Logger& logger);

}  // namespace headway
