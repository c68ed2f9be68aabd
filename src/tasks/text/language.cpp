// A language model predicts each token of a text from those before it.
#include "base/fail.h"
#include "model/counts.h"
#include "tasks/list.h"
#include "tasks/text/text_task.h"
#include "tasks/text/windows.h"

namespace headway {
namespace {

class LanguageDataset final : public TokenDataset {
 public:
  using TokenDataset::TokenDataset;

  void fill(const Model& /*model*/, const DataOrder& order, int64_t first,
            Batch& batch) const override {
    fill_batch(files_.train, order, first, batch);
  }
  void count(Model& model, int64_t most_tokens, int threads) const override {
    count_text(model, files_.train, most_tokens, threads);
  }
  std::unique_ptr<Scorer> scorer(const Model& model, Workspace& workspace, int64_t rows,
                                 Split split) const override {
    return std::make_unique<WindowScorer>(model, workspace, rows, file_of(split));
  }
  [[nodiscard]] int64_t scored_tokens(const Model& /*model*/, Split split) const override {
    return file_of(split).size();
  }
};

class LanguageTask final : public TextTask {
 public:
  LanguageTask()
      : TextTask({.kind = "language-model",
                  .noun = "a language model",
                  .advice = "'headway generate' or 'headway eval'",
                  .example = "headway generate {}",
                  .uses = {Use::generate, Use::score_text, Use::finetune},
                  .usual_architecture = kDefaultArchitecture,
                  .par_architecture = "transformer-xl"}) {}

  void check_architecture(const Architecture& architecture, const Sizes& sizes) const override {
    const Graph graph = lower(architecture, sizes, Mode::training);
    check_not_encoder(architecture, graph);
    if (reads_source(graph)) {
      refuse(
          "{} has an encoder, so it learns from pairs, with 'headway train --source FILE --target "
          "FILE', or from plain text with --objective spans",
          architecture.name);
    }
  }
  [[nodiscard]] std::shared_ptr<const Dataset> dataset(TokenFiles files) const override {
    return std::make_shared<LanguageDataset>(std::move(files));
  }
};

}  // namespace

const Task& language_task() {
  static const LanguageTask task;
  return task;
}

}  // namespace headway
