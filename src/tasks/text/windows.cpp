#include "tasks/text/windows.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "base/numbers.h"

namespace headway {
namespace {

// A sample is runs of windows, so that a memory or a cache is of use in it.
constexpr int64_t kSampledRun = 8;

// The window that predicts the tokens from `start` on, leaving the first `unscored` of them out.
template <typename Tokens>
void fill_window(const Tokens& text, const Model& model, TokenId start_token, int64_t start,
                 int64_t unscored, int64_t row, int64_t context, Batch& batch) {
  // A model that has always seen its start token is lost without it.
  const bool starts = start == 0 || model.tokenizer.start_of_text() >= 0;
  for (int64_t i = 0; i < std::min(context, std::ssize(text) - start); ++i) {
    batch.tokens[row * context + i] = i == 0 && starts ? start_token : text[start + i - 1];
    batch.targets[row * context + i] = i < unscored ? -1 : text[start + i];
  }
}

}  // namespace

// Is given the network's losses at some places of a text, in order.
template <typename Tokens>
class WindowScorer::Tally {
 public:
  Tally(WindowScorer& scorer, const Tokens& text) : scorer_(scorer), text_(text) {
    if (!scorer.mixture_) return;
    scorer.mixture_->reset();
    scorer.mixture_->add(scorer.model_.start_token());
  }

  // Comes first at each place, and alone at one that is not scored.
  void reach(int64_t place, std::span<const float> state) {
    if (!scorer_.mixture_) return;
    while (read_ < place) scorer_.mixture_->add(text_[read_++]);
    scorer_.mixture_->observe(state);
  }

  GateExample example_at(int64_t place, float loss) {
    return scorer_.mixture_->example(text_[place], std::exp(-loss));
  }

  void add(int64_t place, float loss) {
    score.nats +=
        scorer_.mixture_ ? mixed_loss(scorer_.mixture_->gate, example_at(place, loss)) : loss;
    score.bytes += bytes_of(scorer_.model_.tokenizer, std::array{text_[place]});
    ++score.tokens;
  }

  Score score;

 private:
  WindowScorer& scorer_;
  const Tokens& text_;
  int64_t read_ = 0;
};

void WindowScorer::load_mixture() {
  if (!mixture_) mixture_ = mixture_of(model_);
  if (mixture_) read_gate(workspace_, *mixture_);
}

WindowScorer::WindowScorer(const Model& model, Workspace& workspace, int64_t rows,
                           const TokenFile& text, int64_t window)
    : TokenScorer(model, workspace, rows, text.size(), window), text_(text) {}

template <typename Tokens, typename Take>
bool WindowScorer::for_each_loss(const Tokens& text, const ScoreOptions& options,
                                 Tally<Tokens>& tally, const Take& take) {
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
  const int64_t run = chosen == windows ? windows : std::min(chosen, kSampledRun);
  const int64_t gap = (windows - chosen) / ceil_div(chosen, run);
  const auto start_of = [&](int64_t number) { return (number + number / run * gap) * stride; };
  const TokenId start_token = model_.start_token();
  // Each rank has a stretch of the windows, and first reads those whose states it would remember.
  const int rank = options.ranks->rank();
  const auto owner_of = [&](int64_t number) { return number * options.ranks->size() / chosen; };
  const int64_t lead =
      has_final(plans().back()->graph) && !remembers_ ? ceil_div(kMostStates, stride) : 0;

  Program& program = start();
  Batch batch(rows, context);
  for (int64_t first = 0; first < chosen; first += rows) {
    const bool is_own = options.takes(remembers_ ? first / run : owner_of(first));
    const bool leads_up =
        lead > 0 && owner_of(first) < rank && owner_of(first + rows + lead) >= rank;
    if (!is_own && !leads_up) continue;
    if (options.stops_at(first, chosen)) return false;
    std::ranges::fill(batch.targets, -1);
    for (int64_t row = 0; row < std::min(rows, chosen - first); ++row) {
      const int64_t start = start_of(first + row);
      batch.past[row] = past_input((first + row) % run * context);
      fill_window(text, model_, start_token, start, start == 0 ? 0 : context - stride, row, context,
                  batch);
    }
    const std::vector<float> losses = losses_of(program, batch);
    states_.read(program, std::ssize(losses));
    for (int64_t i = 0; i < std::ssize(losses); ++i) {
      if (batch.targets[i] < 0) continue;
      const int64_t place = start_of(first + i / context) + i % context;
      tally.reach(place, states_[i]);
      if (is_own) take(place, losses[i]);
    }
  }
  return true;
}

template <typename Tokens>
std::optional<Score> WindowScorer::score_windows(const Tokens& text, const ScoreOptions& options) {
  load_mixture();
  Tally<Tokens> tally(*this, text);
  const bool ended = for_each_loss(text, options, tally,
                                   [&](int64_t place, float loss) { tally.add(place, loss); });
  return pooled(tally.score, std::ssize(text), !ended, options);
}

WindowScorer& WindowScorer::with_shape(int64_t rows, int64_t window) {
  std::unique_ptr<WindowScorer>& other = others_[{rows, window}];
  if (!other) other = std::make_unique<WindowScorer>(model_, workspace_, rows, text_, window);
  return *other;
}

WindowScorer& WindowScorer::sized_for(const ScoreOptions& options) {
  constexpr int64_t kShortestWindow = 128;
  const int64_t wanted = std::max(options.tokens_of(text_.size()), kShortestWindow);
  return options.share == 1 || remembers_ || 2 * wanted > sizes_.batch * sizes_.context
             ? *this
             : with_shape(1, std::min(wanted, sizes_.context));
}

std::optional<Score> WindowScorer::score(const ScoreOptions& options) {
  return sized_for(options).score_windows(text_, options);
}

std::optional<Score> WindowScorer::score(std::span<const TokenId> text,
                                         const ScoreOptions& options) {
  return score_windows(text, options);
}

double WindowScorer::fit_checks() const {
  return mixes_counts(model_) ? static_cast<double>(kFittedTokens) / kValidationSampleTokens : 0;
}

// Every rank does all of it, and so gets the same gate.
void WindowScorer::fit(const ScoreOptions& options) {
  load_mixture();
  if (!mixture_) return;
  const ScoreOptions sample{.most_tokens = std::min(options.most_tokens, ceil_div(text_.size(), 2)),
                            .share = options.share};
  Tally<TokenFile> tally(*this, text_);
  std::vector<GateExample> examples;
  sized_for(sample).for_each_loss(text_, sample, tally, [&](int64_t place, float loss) {
    examples.push_back(tally.example_at(place, loss));
  });
  workspace_.buffer(gate_parameter()).write(fit_gate(examples));
}

void WindowScorer::score_rows(std::span<const std::vector<TokenId>> texts,
                              std::span<const size_t> chosen, std::span<Score> scores) {
  load_mixture();
  const TokenId start_token = model_.start_token();
  const int64_t context = sizes_.context;
  Program& program = start();
  while (!chosen.empty()) {
    const int64_t rows = std::min(sizes_.batch, std::ssize(chosen));
    Batch batch(sizes_.batch, context);
    std::ranges::fill(batch.targets, -1);
    for (int64_t row = 0; row < rows; ++row)
      fill_window(texts[chosen[row]], model_, start_token, 0, 0, row, context, batch);
    const std::vector<float> losses = losses_of(program, batch);
    states_.read(program, std::ssize(losses));
    for (int64_t row = 0; row < rows; ++row) {
      const std::vector<TokenId>& text = texts[chosen[row]];
      Tally<std::vector<TokenId>> tally(*this, text);
      for (int64_t i = 0; i < std::ssize(text); ++i) {
        tally.reach(i, states_[row * context + i]);
        tally.add(i, losses[row * context + i]);
      }
      scores[chosen[row]] = tally.score;
    }
    chosen = chosen.subspan(rows);
  }
}

std::vector<Score> WindowScorer::score_each(std::span<const std::vector<TokenId>> texts) {
  constexpr size_t kShortestRow = 8;
  std::vector<Score> scores(texts.size());
  std::map<int64_t, std::vector<size_t>> by_window;
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::vector<TokenId>& text = texts[i];
    if (text.empty()) continue;
    if (remembers_ || std::ssize(text) > sizes_.context) {
      scores[i] = with_shape(1, 0).score(text, {}).value_or(Score());
    } else {
      by_window[std::min<int64_t>(std::bit_ceil(std::max(text.size(), kShortestRow)),
                                  sizes_.context)]
          .push_back(i);
    }
  }
  for (const auto& [window, chosen] : by_window)
    with_shape(sizes_.batch * sizes_.context / window, window).score_rows(texts, chosen, scores);
  return scores;
}

}  // namespace headway
