#include "decode/text_row.h"

#include <algorithm>
#include <utility>

#include "data/batches.h"
#include "decode/sampling.h"

namespace headway {

TextRow::TextRow(std::shared_ptr<Engine> engine)
    : row_(std::move(engine)),
      context_(row_.engine().sizes().context),
      chunk_(row_.engine().tokens_in(Pass::chunk)),
      logits_(row_.engine().sizes().vocab),
      states_(graph()) {}

void TextRow::use_counts(const Model& model) {
  mixture_ = mixture_of(model);
  if (mixture_) read_gate(row_.workspace(), *mixture_);
}

void TextRow::reset() {
  if (mixture_) mixture_->reset();
  window_.clear();
  cached_ = chunked_ = past_ = 0;
  prepared_ = false;
}

int64_t TextRow::known(std::span<const TokenId> prompt) const {
  // A mixture and a memory have state that cannot be wound back.
  if (mixture_ || has_memory(graph()) || prompt.empty() || std::ssize(prompt) > context_) return 0;
  const int64_t same =
      std::ranges::mismatch(window_, prompt.first(prompt.size() - 1)).in1 - window_.begin();
  return std::min(same, chunked_) / chunk_ * chunk_;
}

void TextRow::start(std::span<const TokenId> prompt) {
  const int64_t kept = known(prompt);
  if (kept == 0) reset();
  window_.resize(kept);
  cached_ = chunked_ = kept;
  take(prompt.subspan(kept));
}

void TextRow::give(Pass pass, std::span<const TokenId> tokens) {
  row_.give(pass, tokens, std::array{static_cast<int32_t>(cached_)});
  row_.program(pass).write(kPastInput, std::array{past_input(past_)});
}

void TextRow::run(Pass pass, std::span<const TokenId> tokens) {
  give(pass, tokens);
  row_.program(pass).run();
}

void TextRow::observe(Pass pass, int64_t tokens) {
  if (!mixture_) return;
  states_.read(row_.program(pass), row_.engine().tokens_in(pass));
  for (int64_t i = 0; i < tokens; ++i) mixture_->observe(states_[i], unread() + tokens - 1 - i);
}

void TextRow::drop(int64_t tokens) {
  // Every position changes, so the caches have to be filled again.
  window_.erase(window_.begin(), window_.begin() + tokens);
  cached_ = chunked_ = 0;
}

void TextRow::take(std::span<const TokenId> tokens) {
  if (mixture_) mixture_->add(tokens);
  window_.insert(window_.end(), tokens.begin(), tokens.end());
  if (std::ssize(window_) > context_ && !has_memory(graph()))
    drop(std::ssize(window_) - std::clamp(std::ssize(tokens), (context_ + 1) / 2, context_));
}

bool TextRow::get_ready() {
  if (std::ssize(window_) > context_) {
    run(Pass::remember, std::span(window_).first(context_));
    past_ += context_;
    prepared_ = false;
    drop(context_);
  }
  if (std::ssize(window_) > context_) return false;
  if (!std::exchange(prepared_, true)) run(Pass::prepare, {});
  return true;
}

Pass TextRow::next_pass() const {
  if (unread() == 1) return Pass::step;
  return 4 * (unread() - 1) > 3 * chunk_ ? Pass::chunk : Pass::tail;
}

void TextRow::read_together(Pass pass, std::span<TextRow* const> rows) {
  // A short last chunk leaves stale entries beyond it. They are masked until they are replaced.
  const auto count = [&](const TextRow& one) {
    return pass == Pass::step ? 1 : std::min(one.row_.engine().tokens_in(pass), one.unread() - 1);
  };
  std::vector<Rows*> running;
  for (TextRow* const one : rows) {
    one->give(pass, std::span(one->window_).subspan(one->cached_, count(*one)));
    running.push_back(&one->row_);
  }
  Rows::run(pass, running);
  for (TextRow* const one : rows) {
    const int64_t tokens = count(*one);
    if (pass == Pass::chunk && tokens == one->chunk_ && one->cached_ == one->chunked_)
      one->chunked_ += tokens;
    one->cached_ += tokens;
    if (pass == Pass::step) one->row_.program(pass).read(kLogitsOutput, one->logits_);
    one->observe(pass, tokens);
  }
}

void TextRow::advance(std::span<TextRow* const> all) {
  std::vector<TextRow*> ready;
  std::ranges::copy_if(all, std::back_inserter(ready), &TextRow::get_ready);
  for (const Pass pass : {Pass::chunk, Pass::tail, Pass::step}) {
    std::vector<TextRow*> rows;
    std::ranges::copy_if(ready, std::back_inserter(rows), [&](const TextRow* one) {
      return one->unread() > 0 && one->next_pass() == pass;
    });
    read_together(pass, rows);
  }
}

std::span<const float> TextRow::logits(int64_t ignored) {
  if (!has_logits()) return {};
  if (!mixture_) return logits_;
  mixed_ = logits_;
  mixture_->mix(mixed_, ignored);
  return mixed_;
}

std::span<const float> TextRow::feed(std::span<const TokenId> tokens) {
  take(tokens);
  while (unread() > 0) advance(std::array{this});
  return logits();
}

std::vector<float> TextRow::likelihoods(std::span<const TokenId> prompt,
                                        const std::vector<std::vector<TokenId>>& continuations) {
  reset();
  const std::span<const float> first = feed(prompt);
  const double first_total = log_sum_exp(first);
  const size_t chunk = row_.engine().tokens_in(Pass::score);
  std::vector<float> logits(chunk * first.size());
  std::vector<float> results;
  for (const std::span<const TokenId> tokens : continuations) {
    double sum = tokens.empty() ? 0 : first[tokens[0]] - first_total;
    std::optional<Mixture> mixture = tokens.size() > 1 ? mixture_ : std::nullopt;
    for (size_t done = 0; done + 1 < tokens.size(); done += chunk) {
      const size_t count = std::min(chunk, tokens.size() - 1 - done);
      cached_ = static_cast<int64_t>(window_.size() + done);
      run(Pass::score, tokens.subspan(done, count));
      row_.program(Pass::score).read(kLogitsOutput, logits);
      states_.read(row_.program(Pass::score), static_cast<int64_t>(chunk));
      for (size_t i = 0; i < count; ++i) {
        const std::span row = std::span(logits).subspan(i * first.size(), first.size());
        if (mixture) {
          mixture->add(tokens[done + i]);
          mixture->observe(states_[static_cast<int64_t>(i)]);
          mixture->mix(row);
        }
        sum += row[tokens[done + i + 1]] - log_sum_exp(row);
      }
    }
    results.push_back(static_cast<float>(sum));
  }
  cached_ = std::ssize(window_);
  return results;
}

}  // namespace headway
