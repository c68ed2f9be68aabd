#include "tasks/chats/chat_examples.h"

#include <algorithm>

#include "base/fail.h"
#include "base/hash.h"
#include "base/words.h"
#include "chat/replies.h"
#include "data/chats.h"
#include "data/packed_rows.h"
#include "tasks/records.h"

namespace headway {
namespace {

TokenPair example_of(const MarkedTokens& text) {
  TokenPair example{{text.tokens.begin(), text.tokens.end() - 1}, {}};
  for (size_t i = 1; i < text.tokens.size(); ++i)
    example.target.push_back(text.in_reply[i] ? text.tokens[i] : -1);
  return example;
}

// Whether a reply ends at that place.
bool ends_reply(const TokenPair& example, size_t place) {
  return example.target[place] >= 0 &&
         (place + 1 == example.target.size() || example.target[place + 1] < 0);
}

// Gives how many replies it has lost.
int64_t cut_example(TokenPair& example, size_t context) {
  size_t kept = 0;
  int64_t lost = 0;
  for (size_t place = 0; place < example.target.size(); ++place) {
    if (!ends_reply(example, place)) continue;
    kept = place < context ? place + 1 : kept;
    lost += place < context ? 0 : 1;
  }
  example.source.resize(kept);
  example.target.resize(kept);
  return lost;
}

}  // namespace

EncodedChats encode_chats(const Model& model, const std::vector<std::string>& files,
                          const std::string& encoding, const std::function<void()>& while_reading) {
  const ChatTemplate format = model.chat.value_or(plain_template(model.tokenizer));
  const ReplyMarker marker(format, model.tokenizer, model.context);
  EncodedChats encoded;
  const auto add = [&](const Chat& chat) {
    if (while_reading) while_reading();
    const size_t first = std::ranges::find(chat.learned, true) - chat.learned.begin();
    if (first == chat.learned.size()) {
      ++encoded.without_reply;
      return;
    }
    const MarkedChat marked = marker.mark(chat.messages, chat.learned);
    if (marked.replies == 0) {
      ++encoded.too_long;
      return;
    }
    EncodedChat& own =
        encoded.chats.emplace_back(EncodedChat{{},
                                               quote_ends(chat.messages[first - 1].content),
                                               quote_ends(chat.messages[first].content),
                                               marked.replies_cut > 0});
    for (const MarkedTokens& text : marked.texts) {
      own.examples.push_back(example_of(text));
      encoded.ends.insert(text.tokens.back());
    }
    encoded.replies += marked.replies;
  };
  for (const std::string& file : files) read_chats(file, encoding, add);
  return encoded;
}

void cut_to_context(EncodedChats& encoded, int64_t context) {
  for (EncodedChat& chat : encoded.chats) {
    for (TokenPair& example : chat.examples) {
      const int64_t lost = cut_example(example, context);
      encoded.replies -= lost;
      chat.is_shortened |= lost > 0;
    }
    std::erase_if(chat.examples, [](const TokenPair& example) { return example.source.empty(); });
  }
  encoded.too_long += static_cast<int64_t>(
      std::erase_if(encoded.chats, [](const EncodedChat& chat) { return chat.examples.empty(); }));
}

void report_losses(const EncodedChats& encoded, const std::vector<std::string>& files,
                   int64_t context, Logger& logger) {
  const std::string names = join(files);
  if (encoded.chats.empty() && encoded.too_long > 0)
    refuse(
        "no reply in {} ends within the context of {} tokens; shorten the chats, or give a larger "
        "--context",
        names, context);
  if (encoded.chats.empty()) refuse("{} has no chat in which the assistant replies", names);
  if (encoded.without_reply > 0)
    logger.note("warning", fmt::format("{}: left out {} with no reply", names,
                                       plural(encoded.without_reply, "chat")));
  const int64_t shortened = std::ranges::count(encoded.chats, true, &EncodedChat::is_shortened);
  if (encoded.too_long + shortened > 0) {
    logger.note("warning",
                fmt::format("{}: left out {}, and the later replies of {} more, as they do not fit "
                            "in the context of {} tokens; see --context",
                            names, plural(encoded.too_long, "chat"), shortened, context));
  }
}

std::vector<EncodedChat> hold_out_chats(std::vector<EncodedChat>& chats) {
  constexpr size_t kMostHeldOut = 256;
  constexpr size_t kLargestKeptTogether = 32;  // more share a system message, and not a passage
  const size_t wanted = std::clamp<size_t>(chats.size() / 10, 1, kMostHeldOut);
  std::vector<std::span<const TokenId>> prompts(chats.size());
  std::ranges::transform(chats, prompts.begin(),
                         [](const EncodedChat& chat) { return prompt_of(chat.examples[0]); });
  std::vector<uint64_t> keys(chats.size());
  for (const std::vector<int64_t>& group : group_by_prefix(prompts).groups) {
    const bool together = group.size() <= std::min(wanted, kLargestKeptTogether);
    for (const int64_t i : group) keys[i] = hash64(bytes_of(prompts[together ? group[0] : i]));
  }
  std::map<uint64_t, size_t> counts;
  for (const uint64_t key : keys) ++counts[key];
  std::set<uint64_t> chosen;
  size_t taken = 0;
  for (const auto& [key, count] : counts) {
    if (taken >= wanted || 2 * (taken + count) > chats.size()) continue;
    chosen.insert(key);
    taken += count;
  }
  if (chosen.empty())
    refuse("no chat can be held out, as all have the same prompt; add others, or give --valid");
  std::array<std::vector<EncodedChat>, 2> sides;
  for (size_t i = 0; i < chats.size(); ++i)
    sides[chosen.count(keys[i])].push_back(std::move(chats[i]));
  chats = std::move(sides[0]);
  return std::move(sides[1]);
}

}  // namespace headway
