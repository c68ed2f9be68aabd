#include "decode/generate.h"

#include <algorithm>
#include <cmath>

#include "decode/text_stream.h"
#include "support/fail.h"
#include "support/machine.h"
#include "support/numbers.h"
#include "support/unicode.h"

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

}  // namespace

void check_options(const GenerateOptions& options) {
  const auto is_valid = [](const std::string& text) {
    return valid_utf8_length(text) == text.size();
  };
  if (!is_valid(options.prompt)) refuse("the prompt is not valid UTF-8");
  for (const std::string& stop : options.stops) {
    if (stop.empty() || !is_valid(stop)) refuse("a stop string must be valid UTF-8, and not empty");
  }
  const Sampling& sampling = options.sampling;
  if (!(sampling.temperature >= 0 && std::isfinite(sampling.temperature))) {
    refuse("the temperature must be 0 or more, not {}", sampling.temperature);
  }
  if (!(sampling.top_p > 0 && sampling.top_p <= 1))
    refuse("top-p must be above 0 and at most 1, not {}", sampling.top_p);
}

OpenPrompt open_prompt(const Tokenizer& tokenizer, std::string_view prompt) {
  const std::vector<TokenId> ids = tokenizer.encode(prompt);
  for (int64_t count = std::min(kMostOpenTokens, std::ssize(ids)); count > 0; --count) {
    if (!tokens_extending(tokenizer, tokenizer.decode(std::span(ids).last(count))).empty()) {
      return {{ids.begin(), ids.end() - count}, {ids.end() - count, ids.end()}};
    }
  }
  return {ids, {}};
}

Generation generate(const Model& model, Decoder& decoder, const GenerateOptions& options,
                    const std::function<bool(std::string_view)>& show) {
  check_options(options);
  const Stopwatch clock;
  const Tokenizer& tokenizer = model.tokenizer;
  OpenPrompt prompt = open_prompt(tokenizer, options.prompt);
  std::vector<TokenId> next = std::move(prompt.settled);
  if (tokenizer.imported() == nullptr || next.empty())
    next.insert(next.begin(), model.start_token());
  std::span<const TokenId> open = prompt.open;
  std::vector<TokenId> any = tokens_extending(tokenizer, "");
  if (model.ends_documents || tokenizer.imported() != nullptr)
    any.push_back(tokenizer.end_of_document());

  Generation result;
  TextStream stream(options.stops);
  const auto emit = [&](const std::string& text) {
    result.text += text;
    return !show || show(text);
  };
  decoder.reset();
  for (uint64_t draws = 0; result.tokens < options.tokens; ++draws) {
    // While the prompt is open, the model either keeps its next token or replaces all the rest.
    const std::string rest = tokenizer.decode(open);
    std::vector<TokenId> fitting;
    if (!open.empty()) {
      fitting = tokens_extending(tokenizer, rest);
      fitting.push_back(open.front());
    }
    const TokenId token = sample(decoder.feed(next), open.empty() ? any : fitting, options.sampling,
                                 unit_interval(fold_in(fold_in(options.seed, 3), draws)));
    next = {token};
    if (!open.empty() && token == open.front()) {
      open = open.subspan(1);
      continue;
    }
    open = {};
    if (token == tokenizer.end_of_document()) {
      result.finish_reason = "end_of_document";
      break;
    }
    ++result.tokens;
    const bool wanted = emit(stream.add(tokenizer.piece(token).substr(rest.size())));
    if (!wanted || stream.stopped()) {
      result.finish_reason = stream.stopped() ? "stop" : "interrupted";
      break;
    }
  }
  emit(stream.finish());
  result.seconds = clock.seconds();
  return result;
}

}  // namespace headway
