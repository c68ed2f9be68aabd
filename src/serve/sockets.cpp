#include "serve/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/fail.h"

namespace headway::serve {
namespace {

constexpr double kRequestSeconds = 20;  // for one to arrive in full
constexpr int64_t kReadAhead = 16384;   // the most that the library buffers

ino_t identity_of(int socket) {
  struct stat status {};
  return ::fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

Refusal head_too_large() {
  return {431, "too_large", fmt::format("the headers are longer than {} bytes", kLongestHead)};
}

std::pair<std::string, int> own_address(int socket) {
  sockaddr_storage own{};
  socklen_t length = sizeof own;
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&own), &length);
  if (own.ss_family != AF_INET && own.ss_family != AF_INET6) return {};
  std::array<char, NI_MAXHOST> address{};
  ::getnameinfo(reinterpret_cast<sockaddr*>(&own), length, address.data(), address.size(), nullptr,
                0, NI_NUMERICHOST);
  return {address.data(), ntohs(reinterpret_cast<sockaddr_in&>(own).sin_port)};
}

bool has_event(int socket, short events, double seconds) {
  pollfd wanted{socket, events, 0};
  return ::poll(&wanted, 1, static_cast<int>(1000 * std::max(seconds, 0.0))) > 0;
}

// A new socket gets the lowest free descriptor, so the search is short.
Connection::Connection(int listener, const std::set<ino_t>& known) {
  const int port = own_address(listener).second;
  for (socket_ = 0; socket_ < ::getdtablesize(); ++socket_) {
    identity_ = identity_of(socket_);
    if (identity_ != 0 && socket_ != listener && !known.contains(identity_) &&
        own_address(socket_).second == port)
      return;
  }
  socket_ = -1;
}

int64_t Connection::bytes_read() const {
  // Linux's tcp_info as far as tcpi_bytes_received, which the C library's copy stops short of.
  struct {
    std::array<char, 128> earlier;
    int64_t received;
  } info{};
  socklen_t length = sizeof info;
  ::getsockopt(socket_, IPPROTO_TCP, TCP_INFO, &info, &length);
  int unread = 0;
  ::ioctl(socket_, FIONREAD, &unread);
  return info.received - unread;
}

void Connection::expect_head() {
  const std::scoped_lock lock(mutex_);
  excess_.emplace(head_too_large());
  allowed_ = kLongestHead;
  read_before_ = bytes_read();
  since_request_.lap();
}

void Connection::expect_body(int64_t bytes, const Refusal& excess) {
  const std::scoped_lock lock(mutex_);
  excess_.emplace(excess);
  allowed_ = kLongestHead + bytes;
}

void Connection::expect_nothing() {
  const std::scoped_lock lock(mutex_);
  excess_.reset();
}

void Connection::watch(bool draining) {
  const std::scoped_lock lock(mutex_);
  // Once the library has closed it, the descriptor may be another socket's.
  if (!excess_ || last_status_ != 0 || identity_of(socket_) != identity_) return;
  const bool is_quiet = !has_event(socket_, POLLIN);
  const int64_t read = bytes_read() - read_before_;
  if (read <= 0) {
    since_request_.lap();
    if (draining && is_quiet) ::shutdown(socket_, SHUT_RDWR);
  } else if (read > allowed_ + kReadAhead) {
    end(error_reply(*excess_), 0);
  } else if (seconds() > kRequestSeconds) {
    end(error_reply(
            Refusal(408, "timeout",
                    fmt::format("the request did not arrive within {} s", kRequestSeconds))),
        0);
  }
}

void Connection::end(const Reply& reply, double linger_seconds) {
  {
    const std::scoped_lock lock(mutex_);
    if (last_status_ != 0) return;
    last_status_ = reply.status;
  }
  std::string text = fmt::format("HTTP/1.1 {} Refused\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n\r\n{}", reply.type,
                      reply.body.size(), reply.body);
  ::send(socket_, text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  ::shutdown(socket_, SHUT_WR);
  std::array<char, kReadAhead> unwanted{};
  for (const Stopwatch clock; clock.seconds() < linger_seconds;) {
    if (!has_event(socket_, POLLIN, linger_seconds - clock.seconds()) ||
        ::recv(socket_, unwanted.data(), unwanted.size(), MSG_DONTWAIT) <= 0)
      break;
  }
  ::shutdown(socket_, SHUT_RDWR);
}

int Connection::last_status() const {
  const std::scoped_lock lock(mutex_);
  return last_status_;
}

bool Connection::is_gone() const { return has_event(socket_, POLLRDHUP); }

double Connection::seconds() const {
  const std::scoped_lock lock(mutex_);
  return since_request_.seconds();
}

}  // namespace headway::serve
