#include "base/numbers.h"
#include "tasks/text/text_task.h"

namespace headway {
namespace {

class CorruptedDataset final : public TokenDataset {
 public:
  CorruptedDataset(TokenFiles files, const Corruption& how)
      : TokenDataset(std::move(files)), how_(how) {}

  void fill(const Model& model, const DataOrder& order, int64_t first,
            Batch& batch) const override {
    const int64_t rows = std::ssize(batch.past);
    Batch windows(rows, model.context);
    fill_batch(files_.train, order, first, windows);
    std::vector<TokenPair> pairs(rows);
    for (int64_t row = 0; row < rows; ++row) {
      pairs[row] = how_.corrupt(
          model, std::span(windows.tokens).subspan(row * model.context, window_of(model)),
          fold_in(fold_in(order.seed, 2), first + row));
    }
    fill_pairs(pairs, layout_of(model), batch);
  }

  std::unique_ptr<Scorer> scorer(const Model& model, Workspace& workspace, int64_t rows,
                                 Split split) const override {
    const int64_t tokens = scored_tokens(model, split);
    const int64_t window = window_of(model);
    const TokenFile file = file_of(split);
    const auto at = [this, &model, file, window](int64_t number) {
      return how_.corrupt(model, tokens_from(file, number * window, window), number);
    };
    return make_example_scorer(
        model, workspace, rows,
        {ceil_div(file.size() + 1 - how_.shortest_window, window), tokens, at, layout_of(model)});
  }

  [[nodiscard]] int64_t scored_tokens(const Model& model, Split split) const override {
    static_cast<void>(task_of(model).sizes(model, 1));  // which refuses a context with no room
    const int64_t window = window_of(model);
    const int64_t tokens = file_of(split).size();
    const int64_t rest = tokens % window;
    return tokens / window * how_.count_targets(window) +
           (rest < how_.shortest_window ? 0 : how_.count_targets(rest));
  }

 private:
  [[nodiscard]] int64_t window_of(const Model& model) const { return model.context - how_.margin; }
  static PairLayout layout_of(const Model& model) {
    return {.end = model.tokenizer.end_of_document(), .aligned = model.bidirectional};
  }

  Corruption how_;
};

}  // namespace

std::shared_ptr<const Dataset> make_corrupted_dataset(TokenFiles files, const Corruption& how) {
  return std::make_shared<CorruptedDataset>(std::move(files), how);
}

}  // namespace headway
