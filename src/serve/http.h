// HTTP. cpp-httplib accepts, reads and writes; the limits are ours.
#pragma once

#include <memory>

#include "serve/message.h"

namespace httplib {
class Server;
}

namespace headway::serve {

struct Site {
  std::function<Reply(const Request&)> answer;  // whatever it throws is answered as an error
  std::function<void(const std::string&)> log;  // a line for each request
  std::function<bool()> should_stop;
  int64_t body_bytes = 0;
  size_t connections = 0;  // any more are turned away
};

class HttpServer {
 public:
  // Throws if the address cannot be had. Clients may connect from now on, and wait for `run`.
  HttpServer(const std::string& host, int port);
  ~HttpServer();

  [[nodiscard]] int port() const { return port_; }
  [[nodiscard]] bool is_loopback() const;

  // Gives each connection a thread. Once it should stop, it takes no more, and waits for those that
  // it has.
  void run(const Site& site);

 private:
  std::unique_ptr<httplib::Server> server_;
  int listener_ = -1;
  int port_;
};

}  // namespace headway::serve
