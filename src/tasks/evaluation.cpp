#include "tasks/evaluation.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "cluster/agreement.h"
#include "compile/hoisting.h"
#include "data/batches.h"
#include "model/batch_input.h"
#include "tasks/examples.h"

namespace headway {
namespace {

// The window that predicts the tokens from `start` on, leaving the first `unscored` of them out.
template <typename Tokens>
void fill_window(const Tokens& text, TokenId start_token, int64_t start, int64_t unscored,
                 std::span<TokenId> tokens, std::span<TokenId> targets) {
  for (int64_t i = 0; i < std::min(std::ssize(tokens), std::ssize(text) - start); ++i) {
    tokens[i] = start + i == 0 ? start_token : text[start + i - 1];
    targets[i] = i < unscored ? -1 : text[start + i];
  }
}

int64_t bytes_of(const Tokenizer& tokenizer, std::span<const TokenId> tokens) {
  int64_t bytes = 0;
  for (const TokenId token : tokens)
    bytes += token < 0 || token >= tokenizer.size() ? 0 : std::ssize(tokenizer.piece(token));
  return bytes;
}

}  // namespace

Score pool_scores(const Cluster& ranks, const Score& own) {
  const auto total = [&](int64_t count) {
    return std::llround(sum_of(ranks, static_cast<double>(count)));
  };
  return {total(own.tokens), total(own.bytes), sum_of(ranks, own.nats)};
}

void add_losses(Program& program, const Batch& batch, Score& score) {
  write_batch(program, batch);
  program.run();
  std::vector<float> losses(batch.targets.size());
  program.read(kLossOutput, losses);
  for (size_t i = 0; i < losses.size(); ++i) {
    score.nats += batch.targets[i] < 0 ? 0 : losses[i];
    score.tokens += batch.targets[i] < 0 ? 0 : 1;
  }
}

ScoringPlans plan_scoring(const Model& model, const Workspace& workspace, int64_t rows) {
  const Graph graph =
      keep_output(lower(model.architecture, model.sizes(rows), Mode::inference), kLossOutput, true);
  if (has_memory(graph) && rows > 1) return plan_scoring(model, workspace, 1);
  const Hoisted hoisted = hoist(graph, "scorer/");
  return {parameters_of(graph), make_plan(hoisted.prepare),
          make_plan(workspace.tune(hoisted.rest))};
}

Scorer::Scorer(const Model& model, Workspace& workspace, const ScoringPlans& plans)
    : model_(model),
      prepare_(workspace.load(plans.prepare)),
      program_(workspace.load(plans.score)),
      rows_(plans.score.graph[plans.score.graph.output(kLossOutput)].shape[kBatch]),
      remembers_(has_memory(plans.score.graph)) {}

Score Scorer::score_examples(const TokenFile& file, const ScoreOptions& options) {
  if (options.stride > 0) refuse("--stride is for language models; leave it out");
  const int64_t count = count_examples(model_, file);
  if (count == 0) refuse("a span cannot be hidden in a text of one token; give more");
  prepare_.run();
  Score score;
  const Sizes sizes = model_.sizes(rows_);
  Batch batch(rows_, sizes.context, sizes.source_steps());
  const int64_t most_tokens = std::max<int64_t>(options.most_tokens / options.ranks->size(), 1);
  for (int64_t first = 0; first < count && score.tokens < most_tokens; first += rows_) {
    if (!options.takes(first / rows_)) continue;
    if (options.keep_going &&
        !options.keep_going(static_cast<double>(first) / static_cast<double>(count)))
      break;
    std::vector<TokenPair> pairs;
    // Shuffled, so that the first are a fair sample.
    for (int64_t i = first; i < std::min(first + rows_, count); ++i) {
      const auto& [source, target] =
          pairs.emplace_back(example_at(model_, file, sequence_start(count, 1, 0, i)));
      score.bytes += bytes_of(model_.tokenizer, model_.kind == ModelKind::parser ? source : target);
    }
    fill_pairs(model_, pairs, batch);
    add_losses(program_, batch, score);
  }
  return pool_scores(*options.ranks, score);
}

template <typename Tokens>
Score Scorer::score_windows(const Tokens& text, const ScoreOptions& options) {
  const int64_t context = model_.context;
  const int64_t stride = options.stride == 0 ? context : options.stride;
  if (stride > context)
    refuse("a stride of {} would skip text; the most is the context, {}", stride, context);
  if (remembers_ && stride < context)
    refuse(
        "this model has a memory, which does the work of --stride; leave that out, or lower "
        "--context");
  const int64_t windows = 1 + ceil_div(std::max<int64_t>(std::ssize(text) - context, 0), stride);
  const int64_t chosen = std::ssize(text) <= options.most_tokens
                             ? windows
                             : std::clamp<int64_t>(options.most_tokens / stride, 1, windows);
  // A sample is runs of windows, so that a memory is of use in it.
  const int64_t run = chosen == windows ? windows : std::min<int64_t>(chosen, 8);
  const int64_t gap = (windows - chosen) / ceil_div(chosen, run);
  const TokenId start_token = model_.start_token();

  prepare_.run();
  Score score;
  Batch batch(rows_, context);
  for (int64_t first = 0; first < chosen; first += rows_) {
    if (!options.takes(first / (remembers_ ? run : rows_))) continue;
    if (options.keep_going &&
        !options.keep_going(static_cast<double>(first) / static_cast<double>(chosen)))
      break;
    std::ranges::fill(batch.targets, -1);
    for (int64_t row = 0; row < std::min(rows_, chosen - first); ++row) {
      const int64_t window = first + row + (first + row) / run * gap;
      batch.past[row] = past_input((first + row) % run * context);
      fill_window(text, start_token, window * stride, window == 0 ? 0 : context - stride,
                  std::span(batch.tokens).subspan(row * context, context),
                  std::span(batch.targets).subspan(row * context, context));
    }
    add_losses(program_, batch, score);
    score.bytes += bytes_of(model_.tokenizer, batch.targets);
  }
  return pool_scores(*options.ranks, score);
}

Score Scorer::score(const TokenFile& text, const ScoreOptions& options) {
  return model_.kind == ModelKind::language ? score_windows(text, options)
                                            : score_examples(text, options);
}

Score Scorer::score(std::span<const TokenId> text, const ScoreOptions& options) {
  return score_windows(text, options);
}

}  // namespace headway
