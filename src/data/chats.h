// Chats in a user's file, in any table format (docs/teaching.md).
#pragma once

#include <functional>

#include "data/records.h"
#include "headway/message.h"

namespace headway {

struct Chat {
  std::vector<ChatMessage> messages{};
  std::vector<bool> learned{};  // for each message: whether it is a reply to learn
};

// What the first record of a file shows.
struct ChatEvidence {
  bool holds_chats = false;
  bool has_text = false;  // a field that would make it plain text too
  bool may_be_labelled = false;
};

// It finds nothing in a pipe, a folder, or a file that cannot be read.
ChatEvidence look_for_chats(const std::string& path, const std::string& encoding);

Chat chat_of(const Record& record);
// The file and the place are put before the message of any InputError, `take`'s too.
void read_chats(const std::string& path, const std::string& encoding,
                const std::function<void(const Chat&)>& take);

}  // namespace headway
