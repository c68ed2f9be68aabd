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

}  // namespace

jinja::Text render_chat(const ChatTemplate& chat, std::span<const ChatMessage> messages,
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
                        {"add_generation_prompt", jinja::truth_value(true)},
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
  return jinja::render(jinja::parse(chat.source), std::move(names));
}

std::vector<TokenId> encode_chat(const ChatTemplate& chat, const Tokenizer& tokenizer,
                                 std::span<const ChatMessage> messages,
                                 const TemplateOptions& options) {
  const jinja::Text text = render_chat(chat, messages, options);
  const auto is_typed = [&](size_t begin, size_t length) {
    return std::string_view(text.typed).substr(begin, length).find('\1') != std::string_view::npos;
  };
  // An added token that is not special marks something only if the template knows of it, as
  // Qwen3's knows of <think>.
  const auto is_known = [&](const std::string& token) {
    for (size_t at = 0; (at = text.bytes.find(token, at)) != std::string::npos;
         at += token.size()) {
      if (!is_typed(at, token.size())) return true;
    }
    return chat.source.find(token) != std::string::npos ||
           std::ranges::any_of(chat.tokens, [&](const auto& role) { return role.second == token; });
  };
  std::map<TokenId, bool> markers;
  const auto is_text = [&](TokenId id, Extent extent) {
    if (!is_typed(extent.begin, extent.end - extent.begin)) return false;
    if (const auto judged = markers.find(id); judged != markers.end()) return judged->second;
    const Vocabulary& vocabulary = *tokenizer.imported();
    const std::string& token = vocabulary.tokens[id];
    return markers[id] = std::ranges::count(vocabulary.ordinary, id) == 0 ||
                         (!trim(token).empty() && is_known(token));
  };
  std::vector<TokenId> ids = tokenizer.encode_with(text.bytes, {.is_text = is_text});
  if (ids.empty()) refuse("the model's chat template writes nothing for these messages");
  return ids;
}

}  // namespace headway
