#include "tasks/pairs/sentence_tokens.h"

#include <algorithm>

#include "base/unicode.h"
#include "tasks/pairs/copying.h"
#include "tasks/pairs/kept_spans.h"

namespace headway {

std::vector<TokenId> encode_sentence(const Model& model, std::string_view sentence, Side side,
                                     WordMemory* memory) {
  const Tokenizer& tokenizer = model.tokenizer;
  std::string text = std::string(" ").append(trim(sentence));
  if (model.composes) text = compose(text);
  std::vector<TokenId> tokens;
  std::string_view rest = text;
  for (size_t at = 0; at < rest.size();) {
    const std::optional<size_t> mark = mark_at(rest.substr(at));
    if (!mark || !has_copy_symbols(model)) {
      ++at;
      continue;
    }
    tokenizer.encode(rest.substr(0, at), tokens, memory);
    tokens.push_back(static_cast<TokenId>(tokenizer.size() + *mark));
    rest.remove_prefix(at + kMarkBytes);
    at = 0;
  }
  if (tokenizer.imported() != nullptr) {
    std::ranges::copy(tokenizer.encode_with(rest, {.is_target = side == Side::target}),
                      std::back_inserter(tokens));
  } else {
    tokenizer.encode(rest, tokens, memory);
  }
  tokens.push_back(tokenizer.end_of_document());
  return tokens;
}

std::string spell_sentence(const Model& model, std::span<const TokenId> tokens) {
  const auto is_symbol = [&](TokenId token) { return token >= model.tokenizer.size(); };
  std::string text;
  while (!tokens.empty()) {
    const size_t length = std::ranges::find_if(tokens, is_symbol) - tokens.begin();
    text += length > 0 ? replace_invalid_utf8(model.tokenizer.decode(tokens.first(length)))
                       : mark_of(tokens[0] - model.tokenizer.size());
    tokens = tokens.subspan(std::max<size_t>(length, 1));
  }
  return std::string(trim(text));
}

}  // namespace headway
