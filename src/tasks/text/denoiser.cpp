// A denoiser is an encoder and decoder that learns from plain text, by restoring hidden spans.
#include "base/fail.h"
#include "data/spans.h"
#include "tasks/list.h"
#include "tasks/text/text_task.h"

namespace headway {
namespace {

constexpr int64_t kUsualSentinels = 100;

// A window of one token has no span to hide.
constexpr Corruption kSpans{
    .margin = 0,
    .shortest_window = 2,
    .corrupt =
        [](const Model& model, std::span<const TokenId> window, uint64_t key) {
          return corrupt_spans(window, model.tokenizer.end_of_document(), model.vocab(), key);
        },
    .count_targets = [](int64_t window) { return corrupted_shape(1, window).target; }};

class DenoiserTask final : public TextTask {
 public:
  DenoiserTask()
      : TextTask({.kind = "denoiser",
                  .noun = "a denoiser of spans",
                  .advice = "'headway eval', or 'headway train --from' with pairs or with "
                            "--objective spans",
                  .example = "headway eval {} FILE",
                  .uses = {Use::score_text},
                  .data_flags = "--objective spans",
                  .usual_architecture = "transformer"}) {}

  void adopt(Model& model, const std::vector<std::string>& /*labels*/) const override {
    model.kind = kind;
    for (int64_t i = std::max(kUsualSentinels, count_spans(model.context)); i-- > 0;)
      model.symbols.push_back(fmt::format("<span {}>", i));
  }
  [[nodiscard]] Sizes sizes(const Model& model, int64_t rows) const override {
    if (model.context < 2) refuse("hiding spans needs a --context of 2 or more");
    if (count_spans(model.context) > std::ssize(model.symbols)) {
      refuse("a context of {} has {} spans, and the model only {} sentinels; lower --context",
             model.context, count_spans(model.context), model.symbols.size());
    }
    return model.sizes(corrupted_shape(rows, model.context));
  }
  [[nodiscard]] std::shared_ptr<const Dataset> dataset(TokenFiles files) const override {
    return make_corrupted_dataset(std::move(files), kSpans);
  }
};

}  // namespace

const Task& denoiser_task() {
  static const DenoiserTask task;
  return task;
}

}  // namespace headway
