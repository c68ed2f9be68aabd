#include "chat/replies.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/unicode.h"
#include "chat/jinja/render.h"

namespace headway {

ReplyMarker::ReplyMarker(const ChatTemplate& chat, const Tokenizer& tokenizer, int64_t context)
    : chat_(chat), tokenizer_(tokenizer), context_(context), parsed_(jinja::parse(chat.source)) {}

bool ReplyMarker::can_end_reply(TokenId token) const {
  const Vocabulary* const imported = tokenizer_.imported();
  return token == tokenizer_.end_of_document() ||
         (imported != nullptr && std::ranges::count(imported->special, token) > 0 &&
          !trim(imported->tokens[token]).empty());
}

bool ReplyMarker::add_text(const jinja::Text& text, std::span<const Extent> replies,
                           MarkedChat& marked) const {
  std::vector<Extent> extents;
  MarkedTokens own{encode_rendered(chat_, tokenizer_, text, extents), {}};
  const auto first_to_pass = [&](size_t byte) -> size_t {
    return std::ranges::partition_point(extents, [&](Extent one) { return one.end <= byte; }) -
           extents.begin();
  };
  size_t kept = 0;
  for (const auto& [begin, end] : replies) {
    const size_t last_typed = text.typed.rfind('\1', end - 1);
    if (last_typed == std::string::npos || last_typed < begin)
      refuse("the model's chat template leaves out a reply");
    size_t last = first_to_pass(last_typed + 1);
    while (last < extents.size() && extents[last].begin < end && !can_end_reply(own.tokens[last]))
      ++last;
    if (last == extents.size() || extents[last].begin >= end)
      refuse(
          "the model's chat template ends a reply with no special token, so the model could not "
          "learn to stop");
    if (static_cast<int64_t>(last) > context_) break;
    own.in_reply.resize(std::max<size_t>(first_to_pass(begin), 1), false);
    own.in_reply.resize(last + 1, true);
    ++kept;
  }
  own.tokens.resize(own.in_reply.size());
  if (kept > 0) marked.texts.push_back(std::move(own));
  marked.replies += static_cast<int64_t>(kept);
  return kept == replies.size();
}

MarkedChat ReplyMarker::mark(std::span<const ChatMessage> messages,
                             const std::vector<bool>& learned) const {
  constexpr size_t kMostBytesInAToken = 64;  // on average, over a whole context
  MarkedChat marked;
  jinja::Text whole;
  std::vector<Extent> replies;  // in `whole`, each with what the template writes after it
  size_t bytes = 0;
  auto next_count = static_cast<size_t>(context_);  // the bytes at which its tokens are counted
  for (size_t i = 0; i < std::min<size_t>(messages.size(), context_); ++i) {
    bytes += messages[i].content.size();
    if (bytes > kMostBytesInAToken * context_) break;
    if (!learned[i]) continue;
    const jinja::Text prompt = render_parsed(chat_, parsed_, messages.first(i), true);
    jinja::Text text = render_parsed(chat_, parsed_, messages.first(i + 1), false);
    if (!text.bytes.starts_with(prompt.bytes)) {
      const std::string_view content = trim(messages[i].content);
      const size_t start = text.bytes.rfind(content, text.typed.rfind('\1') + 1 - content.size());
      if (start == std::string::npos) refuse("the model's chat template leaves out a reply");
      const jinja::Text reply = text.part(start);
      text = prompt;
      text.append(reply);
    }
    if (!text.bytes.starts_with(whole.bytes) &&
        !add_text(whole, std::exchange(replies, {}), marked))
      break;
    replies.push_back({prompt.bytes.size(), text.bytes.size()});
    whole = std::move(text);
    // Each turn writes out all the earlier ones, so a very long chat has to be left early.
    if (whole.bytes.size() <= next_count) continue;
    std::vector<Extent> extents;
    if (std::ssize(encode_rendered(chat_, tokenizer_, whole, extents)) > context_) break;
    next_count = 2 * whole.bytes.size();
  }
  if (!replies.empty()) add_text(whole, replies, marked);
  marked.replies_cut = std::ranges::count(learned, true) - marked.replies;
  return marked;
}

}  // namespace headway
