#include "tasks/text/token_dataset.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "cluster/agreement.h"
#include "compile/hoisting.h"
#include "tasks/task.h"

namespace headway {
namespace {

// For a model with a memory. Longer passages would leave a short run with few parts of the text.
constexpr int64_t kMemoryPassage = 8;

class TokenBatches final : public Batches {
 public:
  TokenBatches(const TokenDataset& dataset, const Model& model, const Recipe& recipe,
               int64_t text_tokens)
      : dataset_(dataset),
        model_(model),
        order_{model.context, recipe.batch, recipe.passage, static_cast<uint64_t>(recipe.seed)} {
    largest = usual = task_of(model).sizes(model, recipe.batch);
    one_shape = true;
    step_tokens = static_cast<double>(recipe.batch * model.context);
    step_targets = static_cast<double>(recipe.batch * usual.context);
    epoch_steps = static_cast<double>(text_tokens) / step_tokens;
  }

  Sizes sizes_at(int64_t /*step*/) override { return usual; }
  void fill(int64_t step, int64_t first_row, Batch& batch) override {
    dataset_.fill(model_, order_, step * order_.lanes + first_row, batch);
  }

 private:
  const TokenDataset& dataset_;
  const Model& model_;
  DataOrder order_;
};

class ExampleScorer final : public TokenScorer {
 public:
  ExampleScorer(const Model& model, Workspace& workspace, int64_t rows, Examples examples)
      : TokenScorer(model, workspace, rows, examples.tokens), examples_(std::move(examples)) {}

  std::optional<Score> score(const ScoreOptions& options) override {
    if (options.stride > 0) refuse("--stride is for language models; leave it out");
    const int64_t count = examples_.count;
    if (count == 0) refuse("a span cannot be hidden in a text of one token; give more");
    Program& program = start();
    Score score;
    const int64_t rows = sizes_.batch;
    Batch batch(rows, sizes_.context, sizes_.source_steps());
    const int64_t wanted =
        options.share == 1 ? options.most_tokens : options.tokens_of(examples_.tokens);
    const int64_t most_tokens = std::max<int64_t>(wanted / options.ranks->size(), 1);
    bool stopped = false;
    for (int64_t first = 0; first < count && score.tokens < most_tokens; first += rows) {
      if (!options.takes(first / rows)) continue;
      stopped = options.stops_at(first, count);
      if (stopped) break;
      std::vector<TokenPair> pairs;
      // Shuffled, so that the first are a fair sample.
      for (int64_t i = first; i < std::min(first + rows, count); ++i) {
        const TokenPair& pair = pairs.emplace_back(examples_.at(sequence_start(count, 1, 0, i)));
        score.bytes +=
            bytes_of(model_.tokenizer, examples_.counts_source ? pair.source : pair.target);
      }
      fill_pairs(pairs, examples_.layout, batch);
      add_losses(program, batch, score);
    }
    return pooled(score, examples_.tokens, stopped, options);
  }

 private:
  Examples examples_;
};

}  // namespace

TokenScorer::TokenScorer(const Model& model, Workspace& workspace, int64_t rows, int64_t tokens,
                         int64_t window)
    : model_(model), workspace_(workspace), tokens_(tokens) {
  const auto lower_for = [&](int64_t count) {
    sizes_ = task_of(model).sizes(model, count);
    if (window > 0) sizes_.longest = std::exchange(sizes_.context, window);
    return keep_with_final(lower(model.architecture, sizes_, Mode::inference), {kLossOutput});
  };
  Graph graph = lower_for(rows);
  remembers_ = has_memory(graph);
  if (remembers_ && rows > 1) graph = lower_for(1);
  const Hoisted hoisted = hoist(graph, "scorer/");
  prepare_ = make_plan(hoisted.prepare);
  score_ = make_plan(workspace.tune(hoisted.rest));
}

// Scoring a token costs a third of training on it, unless training samples its softmax.
double TokenScorer::targets_between(double training_flops_per_target) const {
  constexpr double kCacheFlops = 1.5e6;  // products that take as long as a token's mixture does
  const double flops =
      count_flops(score_.graph) / static_cast<double>(sizes_.batch * sizes_.context) +
      (has_final(score_.graph) ? kCacheFlops : 0);
  return (1 + fit_checks()) *
         std::max(std::round(9 * flops / std::max(training_flops_per_target, 1.0)), 3.0) *
         static_cast<double>(std::min(kValidationSampleTokens, tokens_));
}

Program& TokenScorer::start() {
  if (!programs_) programs_.emplace(workspace_.load(prepare_), workspace_.load(score_));
  programs_->first.run();
  return programs_->second;
}

std::optional<Score> TokenScorer::pooled(const Score& own, int64_t all_tokens, bool stopped,
                                         const ScoreOptions& options) {
  Score all = pool_scores(*options.ranks, own);
  all.share = std::min(static_cast<double>(all.tokens) / static_cast<double>(all_tokens), 1.0);
  return on_any(*options.ranks, stopped) ? std::nullopt : std::optional(all);
}

void TokenDataset::complete(Recipe& recipe, const TrainSettings& chosen, const Model& model,
                            int ranks, Logger& /*logger*/) const {
  if (!chosen.time && !chosen.steps) recipe.time = kDefaultSeconds;
  if (!chosen.batch) recipe.batch = default_batch(model.context, ranks * recipe.accumulate);
  if (!chosen.passage && has_memory(lower(model.architecture, model.sizes(1), Mode::training)))
    recipe.passage = kMemoryPassage;
}

std::unique_ptr<Batches> TokenDataset::batches(const Model& model, const Recipe& recipe,
                                               int /*ranks*/) const {
  return std::make_unique<TokenBatches>(*this, model, recipe, files_.train.size());
}

Dataset::Writer TokenDataset::fix_shape(Model& /*model*/, Recipe& /*recipe*/,
                                        const TrainSettings& /*chosen*/, Logger& /*logger*/) const {
  if (files_.valid.size() < 2)
    refuse("a search splits the validation text in two, and it has only one token; give more");
  return [this](const fs::path& train, const fs::path& valid) {
    write_file(train, files_.train.stored());
    write_file(valid, files_.valid.stored());
  };
}

TokenFile TokenDataset::file_of(Split split, int64_t unit) const {
  const TokenFile& valid = files_.valid;
  const int64_t half = valid.size() / unit / 2 * unit;
  return split == Split::first_half    ? valid.part(0, half)
         : split == Split::second_half ? valid.part(half, valid.size() - half)
         : split == Split::test        ? files_.test
                                       : valid;
}

std::unique_ptr<Scorer> make_example_scorer(const Model& model, Workspace& workspace, int64_t rows,
                                            Examples examples) {
  return std::make_unique<ExampleScorer>(model, workspace, rows, std::move(examples));
}

void fill_pairs(const std::vector<TokenPair>& pairs, const PairLayout& layout, Batch& batch) {
  std::vector<int64_t> all(pairs.size());
  std::iota(all.begin(), all.end(), 0);
  fill_pairs(pairs, all, layout, batch);
}

std::vector<TokenId> tokens_from(const TokenFile& file, int64_t first, int64_t most) {
  std::vector<TokenId> tokens(std::min(most, file.size() - first));
  for (int64_t i = 0; i < std::ssize(tokens); ++i) tokens[i] = file[first + i];
  return tokens;
}

int64_t bytes_of(const Tokenizer& tokenizer, std::span<const TokenId> tokens) {
  int64_t bytes = 0;
  const TokenId start = tokenizer.start_of_text();
  for (const TokenId token : tokens)
    bytes += token < 0 || token >= tokenizer.size() || token == start
                 ? 0
                 : std::ssize(tokenizer.piece(token));
  return bytes;
}

}  // namespace headway
