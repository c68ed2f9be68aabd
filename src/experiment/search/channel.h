// Lines of text over the socket between a search and one of its workers.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace headway::search {

class Channel {
 public:
  explicit Channel(File socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }

  // To an end that has gone, it sends nothing; `fill` then tells.
  void send(const std::string& line) const;
  // Waits for more text. False once the other end has gone.
  bool fill();
  // The next whole line that has arrived.
  std::optional<std::string> take();

 private:
  File socket_;
  std::string arrived_;
};

}  // namespace headway::search
