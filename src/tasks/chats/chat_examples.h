// A file's chats as examples for one model.
#pragma once

#include <set>

#include "base/logger.h"
#include "model/model.h"

namespace headway {

struct EncodedChat {
  std::vector<TokenPair> examples{};  // aligned, with targets in the replies alone
  std::string request{};              // for a note: its first reply, and what that answers
  std::string reply{};
  bool is_shortened = false;  // its later replies do not fit
};

struct EncodedChats {
  std::vector<EncodedChat> chats{};
  int64_t replies = 0;
  int64_t without_reply = 0;  // chats that are left out for that
  int64_t too_long = 0;       // likewise

  std::set<TokenId> ends{};  // of the replies
};

// With the model's template, or else a plain one.
EncodedChats encode_chats(const Model& model, const std::vector<std::string>& files,
                          const std::string& encoding, const std::function<void()>& while_reading);
// Drops the replies that end beyond `context` tokens.
void cut_to_context(EncodedChats& encoded, int64_t context);
// Says what is left out, and throws if that is everything.
void report_losses(const EncodedChats& encoded, const std::vector<std::string>& files,
                   int64_t context, Logger& logger);

// Takes out a tenth of the chats, or fewer of many. Those that share a prompt or a passage stay
// together.
std::vector<EncodedChat> hold_out_chats(std::vector<EncodedChat>& chats);

}  // namespace headway
