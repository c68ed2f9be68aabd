// What the tasks that learn from plain text have in common.
#pragma once

#include "tasks/task.h"
#include "tasks/text/token_dataset.h"

namespace headway {

constexpr const char* kDefaultArchitecture = "fast";
constexpr int64_t kDefaultContext = 128;
constexpr int64_t kDefaultVocabulary = 4096;
// For looking at an architecture before the data is known.
constexpr Sizes kNominalSizes{kDefaultVocabulary, kDefaultContext};

class TextTask : public Task {
 public:
  using Task::Task;

  [[nodiscard]] std::unique_ptr<Records> read(const Provenance& named, const DataRequest& request,
                                              const ReadContext& context,
                                              Logger& logger) const override;
  [[nodiscard]] std::shared_ptr<const Dataset> over_tokens(TokenFile train,
                                                           TokenFile valid) const override {
    return dataset({std::move(train), std::move(valid)});
  }
  [[nodiscard]] virtual std::shared_ptr<const Dataset> dataset(TokenFiles files) const = 0;
};

// How a window of text becomes an example, for a model that learns to restore it.
struct Corruption {
  int64_t margin;  // tokens of the context that are not text
  int64_t shortest_window;
  TokenPair (*corrupt)(const Model& model, std::span<const TokenId> window, uint64_t key);
  int64_t (*count_targets)(int64_t window);
};

std::shared_ptr<const Dataset> make_corrupted_dataset(TokenFiles files, const Corruption& how);

// The request's `files` as a dataset to score a model on, which must have Use::score_text.
std::shared_ptr<const Dataset> read_text_to_score(const Model& model, const DataRequest& request,
                                                  int threads, Logger& logger);

}  // namespace headway
