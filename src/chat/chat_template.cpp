#include "chat/chat_template.h"

#include <algorithm>

#include "base/fail.h"
#include "base/unicode.h"
#include "chat/jinja/render.h"

namespace headway {
namespace {

jinja::Value typed_text(const std::string& text) {
  if (valid_utf8_length(text) < text.size()) refuse("a message is not valid UTF-8");
  return jinja::text_value(jinja::Text(text, true));
}

bool is_typed_in(const jinja::Text& text, size_t begin, size_t length) {
  return std::string_view(text.typed).substr(begin, length).find('\1') != std::string_view::npos;
}

// No text gives the end token of our own tokenizers, so the template's name for it is cut out here.
std::vector<TokenId> encode_with_ends(const Tokenizer& tokenizer, const jinja::Text& text,
                                      std::vector<Extent>& extents) {
  std::vector<TokenId> ids;
  extents.clear();
  const auto add_text = [&](size_t end) {
    size_t at = extents.empty() ? 0 : extents.back().end;
    for (const TokenId id : tokenizer.encode(std::string_view(text.bytes).substr(at, end - at))) {
      ids.push_back(id);
      extents.push_back({at, at + tokenizer.piece(id).size()});
      at = extents.back().end;
    }
  };
  for (size_t at = 0; (at = text.bytes.find(kOwnEndToken, at)) != std::string::npos;
       at += kOwnEndToken.size()) {
    if (is_typed_in(text, at, kOwnEndToken.size())) continue;
    add_text(at);
    ids.push_back(tokenizer.end_of_document());
    extents.push_back({at, at + kOwnEndToken.size()});
  }
  add_text(text.bytes.size());
  return ids;
}

}  // namespace

ChatTemplate plain_template(const Tokenizer& tokenizer) {
  ChatTemplate chat{
      R"({% for message in messages %})"
      R"({% if message.role == 'assistant' %}{{ 'Assistant:\n' + message.content + eos_token }})"
      R"({% else %}{{ ('System:\n' if message.role == 'system' else 'User:\n') + message.content + '\n\n' }})"
      R"({% endif %}{% endfor %}{% if add_generation_prompt %}{{ 'Assistant:\n' }}{% endif %})"};
  const Vocabulary* const imported = tokenizer.imported();
  chat.tokens["eos_token"] =
      imported != nullptr ? imported->tokens[imported->end] : std::string(kOwnEndToken);
  if (imported != nullptr && tokenizer.start_of_text() >= 0) {
    chat.source.insert(0, "{{ bos_token }}");
    chat.tokens["bos_token"] = imported->tokens[imported->start];
  }
  return chat;
}

jinja::Text render_chat(const ChatTemplate& chat, std::span<const ChatMessage> messages,
                        const TemplateOptions& options) {
  return render_parsed(chat, jinja::parse(chat.source), messages, true, options);
}

jinja::Text render_parsed(const ChatTemplate& chat, const std::vector<jinja::Statement>& parsed,
                          std::span<const ChatMessage> messages, bool opens_reply,
                          const TemplateOptions& options) {
  if (messages.empty()) refuse("a chat needs at least one message");
  std::vector<jinja::Value> turns;
  for (const auto& [role, content] : messages) {
    if (role != "system" && role != "user" && role != "assistant")
      refuse("a message's role is system, user or assistant, and not '{}'", role);
    turns.push_back(
        jinja::table_value({{"role", jinja::text_value(role)}, {"content", typed_text(content)}}));
  }
  jinja::Scope names = {{"messages", jinja::list_value(std::move(turns))},
                        {"add_generation_prompt", jinja::truth_value(opens_reply)},
                        {"tools", jinja::none_value()},
                        {"documents", jinja::none_value()}};
  for (const auto& [name, token] : chat.tokens) names.emplace(name, jinja::text_value(token));
  for (const auto& [name, option] : options) {
    if (names.contains(name)) refuse("'{}' is not an option of the chat template", name);
    const auto* const text = std::get_if<std::string>(&option);
    const auto* const number = std::get_if<int64_t>(&option);
    names[name] = text != nullptr     ? typed_text(*text)
                  : number != nullptr ? jinja::integer_value(*number)
                                      : jinja::truth_value(std::get<bool>(option));
  }
  return jinja::render(parsed, std::move(names));
}

std::vector<TokenId> encode_chat(const ChatTemplate& chat, const Tokenizer& tokenizer,
                                 std::span<const ChatMessage> messages,
                                 const TemplateOptions& options) {
  std::vector<Extent> extents;
  std::vector<TokenId> ids =
      encode_rendered(chat, tokenizer, render_chat(chat, messages, options), extents);
  if (ids.empty()) refuse("the model's chat template writes nothing for these messages");
  return ids;
}

std::vector<TokenId> encode_rendered(const ChatTemplate& chat, const Tokenizer& tokenizer,
                                     const jinja::Text& text, std::vector<Extent>& extents) {
  if (tokenizer.imported() == nullptr) return encode_with_ends(tokenizer, text, extents);
  // An added token that is not special marks something only if the template knows of it, as
  // Qwen3's knows of <think>.
  const auto is_known = [&](const std::string& token) {
    for (size_t at = 0; (at = text.bytes.find(token, at)) != std::string::npos;
         at += token.size()) {
      if (!is_typed_in(text, at, token.size())) return true;
    }
    return chat.source.find(token) != std::string::npos ||
           std::ranges::any_of(chat.tokens, [&](const auto& role) { return role.second == token; });
  };
  std::map<TokenId, bool> markers;
  const auto is_text = [&](TokenId id, Extent extent) {
    if (!is_typed_in(text, extent.begin, extent.end - extent.begin)) return false;
    if (const auto judged = markers.find(id); judged != markers.end()) return judged->second;
    const Vocabulary& vocabulary = *tokenizer.imported();
    const std::string& token = vocabulary.tokens[id];
    return markers[id] = std::ranges::count(vocabulary.ordinary, id) == 0 ||
                         (!trim(token).empty() && is_known(token));
  };
  return tokenizer.encode(text.bytes, extents, {.is_text = is_text});
}

}  // namespace headway
