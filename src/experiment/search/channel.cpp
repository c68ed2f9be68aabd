#include "experiment/search/channel.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace headway::search {

void Channel::send(const std::string& line) const {
  const std::string text = line + "\n";
  for (size_t sent = 0; sent < text.size();) {
    const ssize_t count = ::send(descriptor(), &text[sent], text.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) sent += count;
  }
}

bool Channel::fill() {
  std::array<char, 16384> block{};
  const ssize_t count = ::recv(descriptor(), block.data(), block.size(), 0);
  if (count > 0) arrived_.append(block.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

std::optional<std::string> Channel::take() {
  const size_t end = arrived_.find('\n');
  if (end == std::string::npos) return std::nullopt;
  std::string line = arrived_.substr(0, end);
  arrived_.erase(0, end + 1);
  return line;
}

}  // namespace headway::search
