// A model's own way to write a chat out as one text (docs/chatting.md).
#pragma once

#include <map>
#include <span>
#include <variant>

#include "chat/jinja/text.h"
#include "headway/message.h"
#include "tokenize/tokenizer.h"

namespace headway {
namespace jinja {
struct Statement;
}

constexpr size_t kLongestChatTemplate = 1U << 18U;

struct ChatTemplate {
  std::string source{};                         // in Jinja
  std::map<std::string, std::string> tokens{};  // such as "bos_token"
};

// What else the template may read, such as Qwen3's `enable_thinking`.
using TemplateOptions = std::map<std::string, std::variant<bool, int64_t, std::string>>;

// Up to where the assistant's next reply begins. Throws if the template refuses the messages, or
// does something that Headway might not do exactly as Jinja does.
jinja::Text render_chat(const ChatTemplate& chat, std::span<const ChatMessage> messages,
                        const TemplateOptions& options = {});

// The same in tokens. Only the template can write a marker such as <|im_end|>; in a message, that
// is text.
std::vector<TokenId> encode_chat(const ChatTemplate& chat, const Tokenizer& tokenizer,
                                 std::span<const ChatMessage> messages,
                                 const TemplateOptions& options = {});

// For a model that has none.
ChatTemplate plain_template(const Tokenizer& tokenizer);

// The parts of `encode_chat`, for many chats. Unless it `opens_reply`, the text ends with the last
// message.
jinja::Text render_parsed(const ChatTemplate& chat, const std::vector<jinja::Statement>& parsed,
                          std::span<const ChatMessage> messages, bool opens_reply,
                          const TemplateOptions& options = {});
std::vector<TokenId> encode_rendered(const ChatTemplate& chat, const Tokenizer& tokenizer,
                                     const jinja::Text& text, std::vector<Extent>& extents);

}  // namespace headway
