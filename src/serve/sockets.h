// The listening socket and its connections. Every wait on a client has an end.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/machine.h"
#include "serve/message.h"

namespace headway::serve {

class Connection {
 public:
  Connection(File socket, const std::atomic<bool>& draining)
      : socket_(std::move(socket)), draining_(draining) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  // Reads on for a moment. Closing with bytes unread would reset it, and could lose the reply.
  ~Connection();

  // False if the client hangs up or stays silent, or the server is draining.
  bool await_request();
  // The request may go on for this many bytes more. Past them, it has earned the `excess`.
  void allow(size_t bytes, const Refusal& excess);
  // Like the system's calls. After a failed read, `trouble` may say why.
  ssize_t read(char* bytes, size_t most);
  bool write(std::string_view bytes);

  [[nodiscard]] const std::optional<Refusal>& trouble() const { return trouble_; }
  [[nodiscard]] bool has_written() const { return has_written_; }  // since the request began
  [[nodiscard]] bool is_gone() const;
  [[nodiscard]] bool is_draining() const { return draining_; }
  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }
  [[nodiscard]] double seconds() const { return since_request_.seconds(); }

 private:
  [[nodiscard]] bool wait_for(short events, double seconds) const;
  bool fill();

  File socket_;
  const std::atomic<bool>& draining_;
  std::string received_;
  size_t used_ = 0;  // of `received_`
  size_t allowed_ = 0;
  std::optional<Refusal> excess_;
  std::optional<Refusal> trouble_;
  Stopwatch since_request_;
  bool has_written_ = false;
  bool is_idle_ = true;
};

class Listener {
 public:
  // Throws if the address cannot be had.
  Listener(const std::string& host, int port);

  [[nodiscard]] int port() const { return port_; }
  [[nodiscard]] bool is_loopback() const { return is_loopback_; }
  // Until this, clients are refused by the system.
  void listen();

  // Gives each connection to `talk`, on a thread of its own. One beyond the `most` is sent
  // `too_many` and closed. Once `should_stop`, it takes no more, and waits for those that it has.
  void run(const std::function<void(Connection&)>& talk, size_t most, const std::string& too_many,
           const std::function<bool()>& should_stop);

 private:
  std::optional<File> socket_;
  int port_ = 0;
  bool is_loopback_ = false;
};

}  // namespace headway::serve
