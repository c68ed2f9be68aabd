// What the tasks that learn from a source and a target have in common.
#pragma once

#include "data/pair_batches.h"
#include "data/pairs.h"
#include "data/reader.h"
#include "metrics/tally.h"
#include "metrics/trees.h"
#include "tasks/task.h"

namespace headway {

// In config.json: the most tokens, with the end, of any source that the model has learned from.
constexpr const char* kLongestSource = "longest_source";

// The pairs of one file, or of two parallel ones.
struct PairList {
  std::string name{};
  std::vector<TextPair> pairs{};
  std::vector<Tree> trees{};  // for a parser, one for each pair, whose target is it on one line
};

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

  // Says what it has left out.
  [[nodiscard]] virtual PairList read_list(const std::vector<std::string>& files,
                                           const TextFormat& format, Logger& logger) const = 0;
  // Gives the model its usual context and its symbols. `is_new` if it has no parent.
  virtual void fit_model(Model& model, bool is_new,
                         std::span<const PairList* const> lists) const = 0;
  [[nodiscard]] virtual TokenPair encode(const Model& model, const PairList& list,
                                         size_t number) const = 0;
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

std::shared_ptr<const Dataset> make_pair_dataset(const PairTask& task, std::vector<TokenPair> train,
                                                 ScoredPairs valid, ScoredPairs test);
// Keeps references.
std::unique_ptr<Scorer> make_pair_scorer(const PairTask& task, const Model& model,
                                         const ScoredPairs& pairs, Workspace& workspace);

// `reason` is such as "an empty side".
void note_dropped(const std::string& file, const Dropped& dropped, std::string_view reason,
                  Logger& logger);

}  // namespace headway
