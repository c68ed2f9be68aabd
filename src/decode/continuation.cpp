#include "decode/continuation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/unicode.h"
#include "model/counts.h"

namespace headway {
namespace {

constexpr int64_t kMostOpenTokens = 4;

// The tokens that begin with `start` and are longer.
std::vector<TokenId> tokens_extending(const Tokenizer& tokenizer, std::string_view start) {
  std::vector<TokenId> ids;
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    const std::string& piece = tokenizer.piece(id);
    if (piece.size() > start.size() && piece.starts_with(start)) ids.push_back(id);
  }
  return ids;
}

bool puts_space_first(const Tokenizer& tokenizer) {
  return tokenizer.imported() != nullptr && !tokenizer.imported()->first_space.empty();
}

}  // namespace

void check_options(const GenerateOptions& options) {
  const auto is_valid = [](const std::string& text) {
    return valid_utf8_length(text) == text.size();
  };
  if (!is_valid(options.prompt)) refuse("the prompt is not valid UTF-8");
  for (const std::string& stop : options.stops) {
    if (stop.empty() || !is_valid(stop)) refuse("a stop string must be valid UTF-8, and not empty");
  }
  if (options.grammar && !options.stops.empty())
    refuse("a stop string could cut the JSON short, so it does not go with a schema");
  const Sampling& sampling = options.sampling;
  if (!(sampling.temperature >= 0 && std::isfinite(sampling.temperature))) {
    refuse("the temperature must be 0 or more, not {}", sampling.temperature);
  }
  if (!(sampling.top_p > 0 && sampling.top_p <= 1))
    refuse("top-p must be above 0 and at most 1, not {}", sampling.top_p);
  if (!(sampling.min_p >= 0 && sampling.min_p <= 1))
    refuse("min-p must be from 0 to 1, not {}", sampling.min_p);
  if (!(options.repetition_penalty > 0 && options.repetition_penalty <= 100))
    refuse("the repetition penalty must be above 0 and at most 100, not {}",
           options.repetition_penalty);
}

GenerateOptions usual_options(const Model& model, const Sampling& usual) {
  const GenerationDefaults& own = model.generation;
  return {.sampling = {own.temperature.value_or(usual.temperature), own.top_k.value_or(usual.top_k),
                       own.top_p.value_or(usual.top_p), own.min_p.value_or(usual.min_p)},
          .stops = own.stops,
          .repetition_penalty = own.repetition_penalty.value_or(1)};
}

void ask_for_reply(const Model& model, std::vector<TokenId> chat, std::optional<int64_t> tokens,
                   GenerateOptions& options) {
  const int64_t room = model.context - std::ssize(chat);
  if (room < 1) {
    refuse(
        "the chat has {} tokens, which leaves no room in the context of {}; shorten it, or give a "
        "larger --context",
        chat.size(), model.context);
  }
  if (!tokens) tokens = model.generation.tokens_after(std::ssize(chat));
  options.tokens = std::min(tokens.value_or(room), room);
  options.prompt_ids = std::move(chat);
  options.opens_prompt = false;
  options.drops_first_space = puts_space_first(model.tokenizer);
}

OpenPrompt open_prompt(const Tokenizer& tokenizer, std::string_view prompt) {
  const std::vector<TokenId> ids = tokenizer.encode(prompt);
  // Nothing could stand in for a token that has no text.
  int64_t most = 0;
  while (most < std::min(kMostOpenTokens, std::ssize(ids)) &&
         !tokenizer.piece(ids[ids.size() - 1 - most]).empty())
    ++most;
  for (int64_t count = most; count > 0; --count) {
    if (!tokens_extending(tokenizer, tokenizer.decode(std::span(ids).last(count))).empty()) {
      return {{ids.begin(), ids.end() - count}, {ids.end() - count, ids.end()}};
    }
  }
  return {ids, {}};
}

Continuation::Continuation(const Model& model, GenerateOptions options)
    : model_(model),
      options_(std::move(options)),
      stream_(options_.stops),
      any_(tokens_extending(model_.tokenizer, "")) {
  check_options(options_);
  if (model.ends_documents || model.chat || model_.tokenizer.imported() != nullptr)
    any_.push_back(model_.tokenizer.end_of_document());
  for (const TokenId end : model.generation.ends) {
    if (std::ranges::count(any_, end) == 0) any_.push_back(end);
  }
  // A mixture gives log-probabilities, and scaling those would spare the surest repeats.
  if (options_.repetition_penalty != 1 && mixes_counts(model))
    zero_logit_ = -std::log(static_cast<float>(model.vocab()));
  if (options_.grammar) reader_.emplace(options_.grammar);
  read_prompt();
  if (options_.tokens == 0 && unscored_.empty()) finish("length");
}

void Continuation::read_prompt() {
  const bool as_given = !options_.prompt_ids.empty();
  if (as_given) {
    next_ = options_.prompt_ids;
  } else if (!options_.opens_prompt || reader_) {
    next_ = model_.tokenizer.encode(options_.prompt);
  } else {
    OpenPrompt prompt = open_prompt(model_.tokenizer, options_.prompt);
    next_ = std::move(prompt.settled);
    open_ = std::move(prompt.open);
  }
  for (const TokenId token : next_) counts_[token] = 0;
  const size_t own = next_.size();
  if (own == 0 && open_.empty()) options_.drops_first_space = puts_space_first(model_.tokenizer);
  if (!as_given) next_ = model_.with_start(std::move(next_));
  prompt_tokens_ = std::ssize(next_) + std::ssize(open_);
  if (next_.size() == own && options_.scores_prompt)
    fresh_.scored.push_back({{model_.tokenizer.piece(next_[0]), NAN}});
  if (!options_.scores_prompt) return;
  unscored_.assign(next_.rbegin(), next_.rend() - 1);
  next_.resize(1);
}

void Continuation::follow_prompt(std::span<const float> logits) {
  check_logits(logits);
  next_ = {unscored_.back()};
  unscored_.pop_back();
  score(next_[0], logits);
  if (options_.tokens == 0 && unscored_.empty()) finish("length");
}

std::string_view Continuation::text_of(TokenId token) const {
  const std::string_view piece = model_.tokenizer.piece(token);
  return piece.substr(options_.drops_first_space && generated_ == 0 && piece.starts_with(' ') ? 1
                                                                                              : 0);
}

std::vector<TokenId> Continuation::tokens_in_grammar() {
  std::vector<TokenId> ids;
  std::ranges::copy_if(any_, std::back_inserter(ids), [&](TokenId id) {
    return model_.ends_text(id) ? reader_->may_end() : reader_->allows(text_of(id));
  });
  if (ids.empty()) refuse("the model has no token with which to go on as the schema asks");
  return ids;
}

TokenId Continuation::choose(std::span<const float> logits, std::span<const TokenId> allowed) {
  std::vector<float> changed;
  if (!options_.biases.empty() || options_.presence_penalty != 0 ||
      options_.frequency_penalty != 0 || options_.repetition_penalty != 1) {
    changed.assign(logits.begin(), logits.end());
    for (const auto& [id, bias] : options_.biases) changed.at(id) += bias;
    const auto penalty = static_cast<float>(options_.repetition_penalty);
    for (const auto& [id, count] : counts_) {
      const float logit = changed[id] - zero_logit_;
      changed[id] = zero_logit_ + (logit > 0 ? logit / penalty : logit * penalty);
      if (count == 0) continue;
      changed[id] -= static_cast<float>(options_.presence_penalty +
                                        options_.frequency_penalty * static_cast<double>(count));
    }
    logits = changed;
  }
  return sample(logits, allowed, options_.sampling,
                unit_interval(fold_in(fold_in(options_.seed, 3), draws_++)));
}

void Continuation::score(TokenId token, std::span<const float> logits) {
  if (!options_.alternatives) return;
  const double total = log_sum_exp(logits);
  const auto probability = [&](TokenId id) {
    return TokenProbability{model_.tokenizer.piece(id), logits[id] - total};
  };
  ScoredToken& scored = fresh_.scored.emplace_back(ScoredToken{probability(token)});
  for (const TokenId id : likeliest(logits, any_, *options_.alternatives))
    scored.likeliest.push_back(probability(id));
}

void Continuation::advance(const std::function<std::span<const float>(int64_t)>& logits_ignoring) {
  if (!unscored_.empty()) return follow_prompt(logits_ignoring(0));
  // A sampler that favours the likeliest tokens would feed on its own repeats, and loop.
  const auto& [temperature, top_k, top_p, min_p] = options_.sampling;
  const bool sharpens = temperature > 0 && (temperature < 1 || top_k > 0 || top_p < 1 || min_p > 0);
  const std::span<const float> logits = logits_ignoring(sharpens ? generated_ : 0);
  // While the prompt is open, the model either keeps its next token or replaces all the rest.
  const std::string rest = model_.tokenizer.decode(open_);
  std::vector<TokenId> fitting;
  if (!open_.empty()) {
    fitting = tokens_extending(model_.tokenizer, rest);
    fitting.push_back(open_.front());
  }
  if (reader_) fitting = tokens_in_grammar();
  const TokenId token = choose(logits, fitting.empty() ? any_ : fitting);
  next_ = {token};
  if (!open_.empty() && token == open_.front()) {
    open_.erase(open_.begin());
    counts_.try_emplace(token, 0);
    return;
  }
  open_.clear();
  if (model_.ends_text(token)) return finish("end_of_document");
  score(token, sharpens && options_.alternatives ? logits_ignoring(0) : logits);
  ++counts_[token];
  ++fresh_.tokens;
  fresh_.text += stream_.add(text_of(token).substr(rest.size()));
  if (reader_) reader_->read(text_of(token));
  if (stream_.stopped() || (reader_ && reader_->must_end())) return finish("stop");
  if (++generated_ == options_.tokens) finish("length");
}

void Continuation::finish(const char* reason) {
  next_.clear();
  fresh_.text += stream_.finish();
  fresh_.finish_reason = reason;
}

Increment Continuation::take_increment() { return std::exchange(fresh_, {}); }

}  // namespace headway
