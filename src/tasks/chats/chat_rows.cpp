#include "tasks/chats/chat_rows.h"

#include <algorithm>

#include "base/numbers.h"
#include "compile/packing.h"

namespace headway {
namespace {

class ChatBatches final : public Batches {
 public:
  ChatBatches(const std::vector<TokenPair>& examples, const Model& model, const Recipe& recipe,
              int ranks)
      : shapes_(model, recipe.batch_tokens > 0 ? recipe.batch_tokens : kUsualRowTokens),
        packer_(examples, shapes_.size()),
        seed_(recipe.seed),
        rows_(recipe.batch),
        // Empty rows make up the number, so that the batches do not depend on how many ranks there
        // are.
        padded_rows_(round_up(recipe.batch, recipe.accumulate * ranks)) {
    deal(0, 0);
    int64_t longest = 0;
    epoch_steps = static_cast<double>(steps_.size());
    for (const auto& [source, target] : examples) {
      longest = std::max(longest, std::ssize(source));
      step_tokens += static_cast<double>(source.size()) / epoch_steps;
      step_targets +=
          static_cast<double>(std::ssize(target) - std::ranges::count(target, -1)) / epoch_steps;
    }
    largest = shapes_.sizes(padded_rows_, shapes_.size().room(longest));
    int64_t widths = 0;
    for (const std::vector<PackedRow>& step : steps_) widths += step[0].tokens;
    usual = shapes_.sizes(padded_rows_, widths / std::ssize(steps_));
  }

  Sizes sizes_at(int64_t step) override {
    return shapes_.sizes(padded_rows_, rows_at(step)[0].tokens);
  }

  void fill(int64_t step, int64_t first_row, Batch& batch) override {
    const std::span<const PackedRow> rows = rows_at(step);
    packer_.fill(rows.subspan(std::min<size_t>(first_row, rows.size())), batch);
  }

 private:
  // A step's rows are of like length, and the longest is first.
  void deal(int64_t epoch, int64_t first_step) {
    const uint64_t key = fold_in(fold_in(seed_, 1), epoch);
    std::vector<PackedRow> rows = packer_.deal(key);
    std::ranges::stable_sort(rows, std::greater(), &PackedRow::tokens);
    steps_.assign(ceil_div(std::ssize(rows), rows_), {});
    for (size_t i = 0; i < rows.size(); ++i) steps_[i / rows_].push_back(std::move(rows[i]));
    std::ranges::sort(steps_, {},
                      [&](const auto& step) { return fold_in(key + 2, step[0].members[0]); });
    epoch_ = epoch;
    first_step_ = first_step;
  }

  // Epochs differ a little in their number of steps, so each is found from the one before.
  const std::vector<PackedRow>& rows_at(int64_t step) {
    if (step < first_step_) deal(0, 0);
    while (step >= first_step_ + std::ssize(steps_))
      deal(epoch_ + 1, first_step_ + std::ssize(steps_));
    return steps_[step - first_step_];
  }

  RowShapes shapes_;
  RowPacker packer_;
  uint64_t seed_;
  int64_t rows_;
  int64_t padded_rows_;
  int64_t epoch_ = 0;
  int64_t first_step_ = 0;
  std::vector<std::vector<PackedRow>> steps_;  // of that epoch
};

}  // namespace

RowShapes::RowShapes(const Model& model, int64_t row_tokens)
    : model_(model), size_{0, model.context} {
  const auto can_pack = [&] {
    return std::ranges::all_of(std::array{Mode::training, Mode::inference}, [&](Mode mode) {
      return for_packed_rows(lower(model.architecture, sizes(2, 1), mode)).has_value();
    });
  };
  try {
    if (can_pack()) size_.usual = std::min(row_tokens, model.context);
  } catch (const InputError&) {
    shortens_ = false;
  }
}

Sizes RowShapes::sizes(int64_t rows, int64_t tokens) const {
  Sizes made = model_.sizes(rows);
  if (shortens_) made.longest = std::exchange(made.context, size_.padded(tokens));
  made.packed = packs();
  return made;
}

int64_t count_tokens(std::span<const PackedRow> rows) {
  int64_t tokens = 0;
  for (const PackedRow& row : rows) tokens += row.tokens;
  return tokens;
}

std::unique_ptr<Batches> make_chat_batches(const std::vector<TokenPair>& examples,
                                           const Model& model, const Recipe& recipe, int ranks) {
  return std::make_unique<ChatBatches>(examples, model, recipe, ranks);
}

}  // namespace headway
