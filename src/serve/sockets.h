// The limits that cpp-httplib lacks. It has no bound on the size of a request's head or on its
// time, and does not tell when a client has left. So its sockets are watched through the system.
#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <set>

#include "base/machine.h"
#include "serve/message.h"

namespace headway::serve {

constexpr int64_t kLongestHead = 32768;
constexpr double kLingerSeconds = 2;

Refusal head_too_large();

// The numeric address and the port of a socket's own end. The port is 0 if it has none.
std::pair<std::string, int> own_address(int socket);

// Whether `poll` has one of those events, or an error, within that time.
bool has_event(int socket, short events, double seconds = 0);

// A socket that the library has accepted, and will close. One thread talks on it, and the thread
// that accepts calls `watch`.
class Connection {
 public:
  // The socket on the listener's port that is none of the `known`, by their identities.
  Connection(int listener, const std::set<ino_t>& known);
  [[nodiscard]] ino_t identity() const { return identity_; }

  // The phases of a request. A body that goes past the most `bytes` has earned the `excess`.
  void expect_head();
  void expect_body(int64_t bytes, const Refusal& excess);
  void expect_nothing();

  // Ends the connection if its request is late or too long, or if it is idle while `draining`.
  void watch(bool draining);

  // Sends a last reply, unless one has been sent. Then reads on for a moment: closing with bytes
  // unread would reset the connection, and could lose the reply.
  void end(const Reply& reply, double linger_seconds);

  [[nodiscard]] int last_status() const;  // of that reply, or 0
  [[nodiscard]] bool is_gone() const;
  [[nodiscard]] double seconds() const;  // since the request began

 private:
  [[nodiscard]] int64_t bytes_read() const;

  int socket_ = -1;
  ino_t identity_ = 0;
  mutable std::recursive_mutex mutex_;                // for what follows
  std::optional<Refusal> excess_ = head_too_large();  // none while the request is answered
  int64_t allowed_ = kLongestHead;
  int64_t read_before_ = 0;  // this request
  Stopwatch since_request_;
  int last_status_ = 0;
};

}  // namespace headway::serve
