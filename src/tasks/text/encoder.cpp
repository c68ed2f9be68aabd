// An encoder sees a whole text at once, and learns by restoring masked tokens.
#include "base/fail.h"
#include "data/masks.h"
#include "tasks/list.h"
#include "tasks/text/text_task.h"

namespace headway {
namespace {

TokenPair mask_window(const Model& model, std::span<const TokenId> window, uint64_t key) {
  const Tokenizer& tokenizer = model.tokenizer;
  const TokenId mask = model.symbols.empty() && tokenizer.imported() != nullptr
                           ? tokenizer.imported()->mask
                           : static_cast<TokenId>(tokenizer.size() + 1);
  return mask_tokens(
      window, {model.start_token(), tokenizer.end_of_document(), mask, tokenizer.size()}, key);
}

// The text has a token before it and one after.
constexpr Corruption kMasks{
    .margin = 2, .shortest_window = 1, .corrupt = mask_window, .count_targets = count_masked};

class EncoderTask final : public TextTask {
 public:
  EncoderTask()
      : TextTask({.kind = "encoder",
                  .noun = "an encoder",
                  .advice = "'headway finetune', or 'headway eval' on plain text",
                  .example = "headway finetune {} --train FILE --out DIR",
                  .uses = {Use::score_text, Use::finetune},
                  .usual_architecture = "bert",
                  .is_searchable = false}) {}

  void check_architecture(const Architecture& architecture, const Sizes& sizes) const override {
    const Graph graph = lower(architecture, sizes, Mode::training);
    if (!is_encoder(graph)) {
      refuse(
          "the logits of {} do not run along source(), so it cannot restore masked tokens; use "
          "--arch bert, or extend that",
          architecture.name);
    }
    check_no_memory(architecture, graph);
  }
  void adopt(Model& model, const std::vector<std::string>& /*labels*/) const override {
    model.kind = kind;
    model.bidirectional = true;
    const Vocabulary* const imported = model.tokenizer.imported();
    if (imported == nullptr || imported->start < 0 || imported->mask < 0)
      model.symbols = {"<start>", "<mask>"};
  }
  [[nodiscard]] Sizes sizes(const Model& model, int64_t rows) const override {
    if (model.context < 3) refuse("masking needs a --context of 3 or more");
    return model.sizes(rows);
  }
  [[nodiscard]] std::shared_ptr<const Dataset> dataset(TokenFiles files) const override {
    return make_corrupted_dataset(std::move(files), kMasks);
  }
};

}  // namespace

const Task& encoder_task() {
  static const EncoderTask task;
  return task;
}

}  // namespace headway
