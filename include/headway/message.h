// One turn of a chat.
#pragma once

#include <string>

namespace headway {
inline namespace v1 {

struct ChatMessage {
  std::string role;  // "system", "user" or "assistant"
  std::string content;
};

}  // namespace v1
}  // namespace headway
