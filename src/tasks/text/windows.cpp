#include "tasks/text/windows.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"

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

}  // namespace

template <typename Tokens>
std::optional<Score> WindowScorer::score_windows(const Tokens& text, const ScoreOptions& options) {
  const int64_t context = sizes_.context;
  const int64_t rows = sizes_.batch;
  const int64_t stride = options.stride == 0 ? context : options.stride;
  if (stride > context)
    refuse("a stride of {} would skip text; the most is the context, {}", stride, context);
  if (remembers_ && stride < context)
    refuse(
        "this model has a memory, which does the work of --stride; leave that out, or lower "
        "--context");
  const int64_t windows = 1 + ceil_div(std::max<int64_t>(std::ssize(text) - context, 0), stride);
  const int64_t wanted = options.tokens_of(std::ssize(text));
  const int64_t chosen =
      wanted == std::ssize(text) ? windows : std::clamp<int64_t>(wanted / stride, 1, windows);
  // A sample is runs of windows, so that a memory is of use in it.
  const int64_t run = chosen == windows ? windows : std::min<int64_t>(chosen, 8);
  const int64_t gap = (windows - chosen) / ceil_div(chosen, run);
  const TokenId start_token = model_.start_token();

  Program& program = start();
  Score score;
  Batch batch(rows, context);
  for (int64_t first = 0; first < chosen; first += rows) {
    if (!options.takes(first / (remembers_ ? run : rows))) continue;
    if (options.stops_at(first, chosen)) return pooled(score, std::ssize(text), true, options);
    std::ranges::fill(batch.targets, -1);
    for (int64_t row = 0; row < std::min(rows, chosen - first); ++row) {
      const int64_t window = first + row + (first + row) / run * gap;
      batch.past[row] = past_input((first + row) % run * context);
      fill_window(text, start_token, window * stride, window == 0 ? 0 : context - stride,
                  std::span(batch.tokens).subspan(row * context, context),
                  std::span(batch.targets).subspan(row * context, context));
    }
    add_losses(program, batch, score);
    score.bytes += bytes_of(model_.tokenizer, batch.targets);
  }
  return pooled(score, std::ssize(text), false, options);
}

std::optional<Score> WindowScorer::score(const ScoreOptions& options) {
  constexpr int64_t kShortestWindow = 128;
  const int64_t wanted = std::max(options.tokens_of(text_.size()), kShortestWindow);
  if (options.share == 1 || remembers_ || 2 * wanted > sizes_.batch * sizes_.context)
    return score_windows(text_, options);
  if (!small_)
    small_ = std::make_unique<WindowScorer>(model_, workspace_, 1, text_,
                                            std::min(wanted, sizes_.context));
  return small_->score_windows(text_, options);
}

std::optional<Score> WindowScorer::score(std::span<const TokenId> text,
                                         const ScoreOptions& options) {
  return score_windows(text, options);
}

}  // namespace headway
