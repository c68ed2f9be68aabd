#include "tasks/bucketed.h"

#include <algorithm>

#include "base/numbers.h"

namespace headway {
namespace {

class BucketedBatches final : public Batches {
 public:
  BucketedBatches(std::span<const PairLengths> pairs, const Recipe& recipe, int ranks,
                  SizesOf sizes_of, FillRows fill_rows, bool unmixed)
      : batches_(pairs, batch_limit(recipe, unmixed)),
        seed_(recipe.seed),
        parts_(recipe.accumulate * ranks),
        sizes_of_(std::move(sizes_of)),
        fill_rows_(std::move(fill_rows)) {
    PairShape most;
    const auto size = [](const PairShape& shape) {
      return shape.rows * (shape.source + shape.target);
    };
    for (int64_t i = 0; i < batches_.size(); ++i)
      most = std::ranges::max(most, split_evenly(batches_.in_order(i).shape), {}, size);
    largest = sizes_for(most);
    usual = sizes_for(batches_.in_order(batches_.size() / 2).shape);
    epoch_steps = static_cast<double>(batches_.size());
    for (const PairLengths& pair : pairs) step_targets += pair.target;
    step_tokens = step_targets /= epoch_steps;
  }

  Sizes sizes_at(int64_t step) override { return sizes_for(batches_.at(step, seed_).shape); }

  void fill(int64_t step, int64_t first_row, Batch& batch) override {
    const std::span members = batches_.at(step, seed_).members;
    fill_rows_(members.subspan(std::min<size_t>(first_row, members.size())), batch);
  }

 private:
  // Empty rows make up the number, so that the batches do not depend on how many ranks there are.
  [[nodiscard]] PairShape split_evenly(PairShape shape) const {
    shape.rows = round_up(shape.rows, parts_);
    return shape;
  }

  const Sizes& sizes_for(const PairShape& shape) {
    const auto [known, added] = sizes_.try_emplace(shape);
    if (added) known->second = sizes_of_(split_evenly(shape));
    return known->second;
  }

  PairBatches batches_;
  uint64_t seed_;
  int64_t parts_;

  SizesOf sizes_of_;
  FillRows fill_rows_;
  std::map<PairShape, Sizes> sizes_;
};

}  // namespace

std::unique_ptr<Batches> make_bucketed_batches(std::span<const PairLengths> pairs,
                                               const Recipe& recipe, int ranks, SizesOf sizes_of,
                                               FillRows fill_rows, bool unmixed) {
  return std::make_unique<BucketedBatches>(pairs, recipe, ranks, std::move(sizes_of),
                                           std::move(fill_rows), unmixed);
}

int64_t count_targets(const std::vector<TokenPair>& pairs) {
  int64_t tokens = 0;
  for (const TokenPair& pair : pairs) tokens += std::ssize(pair.target);
  return tokens;
}

Program load_output(const Graph& graph, const char* output, Workspace& workspace) {
  const Plan plan = make_plan(workspace.tune(keep_output(graph, output, false)));
  workspace.check_memory({&plan});
  return workspace.load(plan);
}

}  // namespace headway
