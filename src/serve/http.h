// HTTP on one connection. cpp-httplib reads and writes it; the limits are ours.
#pragma once

#include "serve/sockets.h"

namespace headway::serve {

struct Site {
  std::function<Reply(const Request&)> answer;  // whatever it throws is answered as an error
  std::function<void(const std::string&)> log;  // a line for each request
  int64_t body_bytes = 0;
};

// Until either side is done with it.
void converse(Connection& connection, const Site& site);

// The whole of a reply that ends its connection.
std::string last_words(const Refusal& refusal);

}  // namespace headway::serve
