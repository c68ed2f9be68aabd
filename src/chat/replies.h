// Finds the replies of a chat among its tokens.
#pragma once

#include "chat/chat_template.h"
#include "chat/jinja/syntax.h"

namespace headway {

// It ends with a reply's end token.
struct MarkedTokens {
  std::vector<TokenId> tokens;
  std::vector<bool> in_reply;  // for each token
};

struct MarkedChat {
  // One, unless the template writes a reply differently once it is not the last, as Qwen3's does.
  std::vector<MarkedTokens> texts{};
  int64_t replies = 0;  // that fit
  int64_t replies_cut = 0;
};

class ReplyMarker {
 public:
  // Keeps references. A reply is left out unless the model can predict all of it from `context`
  // tokens.
  ReplyMarker(const ChatTemplate& chat, const Tokenizer& tokenizer, int64_t context);

  // Each reply that is `learned` follows just what the model would be given to write it.
  [[nodiscard]] MarkedChat mark(std::span<const ChatMessage> messages,
                                const std::vector<bool>& learned) const;

 private:
  // False if a reply does not fit.
  bool add_text(const jinja::Text& text, std::span<const Extent> replies, MarkedChat& marked) const;
  [[nodiscard]] bool can_end_reply(TokenId token) const;

  const ChatTemplate& chat_;
  const Tokenizer& tokenizer_;
  int64_t context_;
  std::vector<jinja::Statement> parsed_;
};

}  // namespace headway
