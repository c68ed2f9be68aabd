#include "tasks/evaluation.h"

#include <algorithm>

#include "compile/hoisting.h"
#include "model/batch_input.h"
#include "support/fail.h"
#include "support/numbers.h"
#include "text/batches.h"

namespace headway {
namespace {

// The window that predicts the tokens from `start` on, leaving the first `unscored` of them out.
void fill_window(const TokenFile& text, TokenId start_token, int64_t start, int64_t unscored,
                 std::span<TokenId> tokens, std::span<TokenId> targets) {
  for (int64_t i = 0; i < std::min(std::ssize(tokens), text.size() - start); ++i) {
    tokens[i] = start + i == 0 ? start_token : text[start + i - 1];
    targets[i] = i < unscored ? -1 : text[start + i];
  }
}

}  // namespace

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

Score Scorer::score(const TokenFile& text, const ScoreOptions& options) {
  const int64_t context = model_.context;
  const int64_t stride = options.stride == 0 ? context : options.stride;
  if (stride > context)
    refuse("a stride of {} would skip text; the most is the context, {}", stride, context);
  if (remembers_ && stride < context)
    refuse(
        "this model has a memory, which does the work of --stride; leave that out, or lower "
        "--context");
  const int64_t windows = 1 + ceil_div(std::max<int64_t>(text.size() - context, 0), stride);
  const int64_t chosen = text.size() <= options.most_tokens
                             ? windows
                             : std::clamp<int64_t>(options.most_tokens / stride, 1, windows);
  // A sample is runs of windows, so that a memory is of use in it.
  const int64_t run = chosen == windows ? windows : std::min<int64_t>(chosen, 8);
  const int64_t gap = (windows - chosen) / ceil_div(chosen, run);
  const TokenId start_token = model_.start_token();

  prepare_.run();
  Score score;
  Batch batch(rows_, context);
  std::vector<float> losses(batch.targets.size());
  for (int64_t first = 0; first < chosen; first += rows_) {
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
    write_batch(program_, batch);
    program_.run();
    program_.read(kLossOutput, losses);
    for (size_t i = 0; i < losses.size(); ++i) {
      if (batch.targets[i] < 0) continue;
      score.nats += losses[i];
      score.bytes += std::ssize(model_.tokenizer.piece(batch.targets[i]));
      ++score.tokens;
    }
  }
  return score;
}

}  // namespace headway
