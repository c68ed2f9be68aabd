#include "serve/service.h"

namespace headway::serve {

void Served::check_length(const std::string& field, int64_t tokens, int64_t usual) const {
  const int64_t most = options.prompt_tokens.value_or(usual);
  if (tokens <= most) return;
  throw Refusal(400, "context_length_exceeded",
                fmt::format("'{}' has more than {} tokens, which is the server's "
                            "--max-prompt-tokens; shorten it",
                            field, most),
                field);
}

int64_t Served::count_tokens(const std::string& field, std::string_view text, int64_t usual) const {
  // No real text has tokens of this mean length, so a huge one is refused without being read.
  constexpr int64_t kBytesInAToken = 64;
  check_length(field, std::ssize(text) / kBytesInAToken, usual);
  const int64_t tokens = std::ssize(model.tokenizer.encode(text));
  check_length(field, tokens, usual);
  return tokens;
}

}  // namespace headway::serve
