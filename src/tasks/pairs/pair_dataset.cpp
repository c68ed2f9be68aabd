// Pairs in batches of like length, and for a search, packed to one length in files of tokens.
#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "tasks/bucketed.h"
#include "tasks/pairs/pair_task.h"
#include "tasks/text/token_dataset.h"

namespace headway {
namespace {

constexpr int64_t kPairBatchTokens = 1024;
// A run without a budget goes on until validation stops improving, or for so many epochs.
constexpr double kOpenEndedEpochs = 100;
constexpr int64_t kOpenEndedAverage = 5;

int64_t longer_side(const PairLengths& pair) { return std::max(pair.source, pair.target); }

int64_t count_within(const std::vector<PairLengths>& pairs, int64_t context) {
  return std::ranges::count_if(
      pairs, [&](const PairLengths& pair) { return longer_side(pair) <= context; });
}

void write_packed(const fs::path& path, const Model& model, int64_t count,
                  const std::function<TokenPair(int64_t)>& pair_at) {
  TokenFileWriter writer(path, model.vocab());
  for (int64_t number = 0; number < count; ++number) {
    const TokenPair pair = pair_at(number);
    if (std::max(std::ssize(pair.source), std::ssize(pair.target)) > model.context) continue;
    for (std::vector<TokenId> side : {pair.source, pair.target}) {
      side.resize(model.context, model.tokenizer.end_of_document());
      writer.add(side);
    }
  }
  writer.finish();
}

TokenPair unpack(const Model& model, const TokenFile& file, int64_t number) {
  const auto side = [&](int64_t which) {
    std::vector<TokenId> tokens =
        tokens_from(file, (2 * number + which) * model.context, model.context);
    const auto end = std::find(tokens.begin(), tokens.end() - 1, model.tokenizer.end_of_document());
    tokens.erase(end + 1, tokens.end());
    return tokens;
  };
  return {side(0), side(1)};
}

class PairDataset final : public Dataset {
 public:
  PairDataset(const PairTask& task, PairFile train, ScoredPairs valid, ScoredPairs test)
      : task_(task), train_(std::move(train)), valid_(std::move(valid)), test_(std::move(test)) {}

  void complete(Recipe& recipe, const TrainSettings& chosen, const Model& /*model*/, int /*ranks*/,
                Logger& logger) const override {
    if (recipe.batch == 0 && recipe.batch_tokens == 0) recipe.batch_tokens = kPairBatchTokens;
    const PairBatches epoch(train_.lengths(), batch_limit(recipe));
    describe(epoch, logger);
    if (chosen.steps || chosen.time) return;
    recipe.steps = steps_for(recipe.epochs > 0 ? recipe.epochs : kOpenEndedEpochs, epoch);
    if (recipe.epochs > 0) return;
    // With no end to decay towards, averaging takes the noise out of the weights.
    if (!chosen.schedule && recipe.schedule == "linear") recipe.schedule = "inverse-root";
    if (recipe.warmup < 0) recipe.warmup = std::clamp<int64_t>(2 * epoch.size(), 100, 4000);
    if (!chosen.average) recipe.average = kOpenEndedAverage;
    logger.note("note",
                "with no --time, --steps or --epochs, it stops when validation does not improve");
  }

  [[nodiscard]] std::unique_ptr<Batches> batches(const Model& model, const Recipe& recipe,
                                                 int ranks) const override {
    return make_bucketed_batches(
        train_.lengths(), recipe, ranks,
        [&model](const PairShape& shape) { return model.sizes(shape); },
        [this, layout = task_.layout(model)](std::span<const int64_t> members, Batch& batch) {
          fill_pairs(train_.read(members.first(std::min(members.size(), batch.past.size()))),
                     layout, batch);
        });
  }

  std::unique_ptr<Scorer> scorer(const Model& model, Workspace& workspace, int64_t /*rows*/,
                                 Split split) const override {
    return make_pair_scorer(task_, model, split == Split::test ? test_ : valid_, workspace);
  }

  [[nodiscard]] int64_t scored_tokens(const Model& /*model*/, Split split) const override {
    return count_targets((split == Split::test ? test_ : valid_).tokens);
  }

  Writer fix_shape(Model& model, Recipe& recipe, const TrainSettings& chosen,
                   Logger& logger) const override {
    constexpr size_t kPercentKept = 90;
    std::vector<int64_t> lengths(train_.size());
    std::ranges::transform(train_.lengths(), lengths.begin(), longer_side);
    std::ranges::sort(lengths);
    const int64_t context = model.context =
        chosen.context.value_or(padded_length(lengths[lengths.size() * kPercentKept / 100]));
    if (const int64_t valid = count_within(lengths_of(valid_.tokens), context); valid < 2) {
      refuse(
          "a search needs 2 validation pairs of at most {} tokens a side, and has {}; give more, "
          "or raise --context",
          context, valid);
    }
    if (recipe.batch_tokens > 0) {
      const int64_t rows =
          round_up(std::max<int64_t>(recipe.batch_tokens / context, 1), recipe.accumulate);
      recipe.batch = recipe.batch > 0 ? std::min(recipe.batch, rows) : rows;
    }
    recipe.batch_tokens = 0;
    logger.note("shape",
                fmt::format("{} pairs have at most {} tokens a side (--context); a search "
                            "uses only those, {} in a step",
                            count_within(train_.lengths(), context), context, recipe.batch));
    return [this, model](const fs::path& train, const fs::path& valid) {
      write_packed(train, model, train_.size(), [&](int64_t number) {
        return train_.read({&number, 1})[0];
      });
      write_packed(valid, model, std::ssize(valid_.tokens),
                   [&](int64_t number) { return valid_.tokens[number]; });
    };
  }

 private:
  void describe(const PairBatches& epoch, Logger& logger) const {
    double padded = 0;
    double real = 0;
    for (int64_t i = 0; i < epoch.size(); ++i) {
      const PairShape shape = epoch.in_order(i).shape;
      padded += static_cast<double>(shape.rows * (shape.source + shape.target));
    }
    for (const auto& [source, target] : train_.lengths()) real += source + target;
    logger.note("batches", fmt::format("{} in an epoch, with {:.0f}% padding", epoch.size(),
                                       100 * (1 - real / padded)));
  }

  const PairTask& task_;
  PairFile train_;
  ScoredPairs valid_;
  ScoredPairs test_;
};

class PackedDataset final : public TokenDataset {
 public:
  PackedDataset(const PairTask& task, TokenFiles files)
      : TokenDataset(std::move(files)), task_(task) {}

  void fill(const Model& model, const DataOrder& order, int64_t first,
            Batch& batch) const override {
    const int64_t count = files_.train.size() / (2 * model.context);
    std::vector<TokenPair> pairs(batch.past.size());
    for (int64_t row = 0; row < std::ssize(pairs); ++row)
      pairs[row] = unpack(model, files_.train, sequence_start(count, 1, order.seed, first + row));
    fill_pairs(pairs, task_.layout(model), batch);
  }

  std::unique_ptr<Scorer> scorer(const Model& model, Workspace& workspace, int64_t rows,
                                 Split split) const override {
    const TokenFile file = file_of(split, 2 * model.context);
    return make_example_scorer(
        model, workspace, rows,
        {file.size() / (2 * model.context), scored_tokens(model, split),
         [&model, file](int64_t number) { return unpack(model, file, number); },
         task_.layout(model), !task_.target_is_text()});
  }

  // At most, as it counts the padding.
  [[nodiscard]] int64_t scored_tokens(const Model& model, Split split) const override {
    return file_of(split, 2 * model.context).size() / 2;
  }

 private:
  const PairTask& task_;
};

}  // namespace

std::shared_ptr<const Dataset> make_pair_dataset(const PairTask& task, PairFile train,
                                                 ScoredPairs valid, ScoredPairs test) {
  return std::make_shared<PairDataset>(task, std::move(train), std::move(valid), std::move(test));
}

std::shared_ptr<const Dataset> PairTask::over_tokens(TokenFile train, TokenFile valid) const {
  return std::make_shared<PackedDataset>(*this, TokenFiles{std::move(train), std::move(valid)});
}

}  // namespace headway
