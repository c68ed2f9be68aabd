#include "serve/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <deque>
#include <future>
#include <list>
#include <thread>

#include "base/fail.h"

namespace headway::serve {
namespace {

constexpr double kIdleSeconds = 15;     // between requests
constexpr double kRequestSeconds = 20;  // for one to arrive in full
constexpr double kWriteSeconds = 20;    // for a client to take one piece of a reply
constexpr double kLingerSeconds = 2;
constexpr double kGlanceSeconds = 0.05;  // between looks at whether to stop
constexpr size_t kReadBytes = 16384;
constexpr size_t kMostTurnedAway = 256;

bool poll_one(int socket, short events, double seconds) {
  const Stopwatch clock;
  pollfd wanted{socket, events, 0};
  int ready = 0;
  do {
    ready = ::poll(&wanted, 1, static_cast<int>(1000 * std::max(seconds - clock.seconds(), 0.0)));
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

void turn_on(int socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket, level, option, &on, sizeof on);
}

}  // namespace

Connection::~Connection() {
  if (is_idle_) return;
  ::shutdown(descriptor(), SHUT_WR);
  for (const Stopwatch clock; clock.seconds() < kLingerSeconds;) {
    if (!wait_for(POLLIN, kLingerSeconds - clock.seconds()) || !fill()) break;
  }
}

bool Connection::wait_for(short events, double seconds) const {
  return poll_one(descriptor(), events, seconds);
}

bool Connection::fill() {
  received_.resize(kReadBytes);
  const ssize_t count = ::recv(descriptor(), received_.data(), received_.size(), 0);
  received_.resize(std::max<ssize_t>(count, 0));
  used_ = 0;
  return count > 0;
}

bool Connection::await_request() {
  is_idle_ = true;
  for (const Stopwatch clock; used_ == received_.size();) {
    if (wait_for(POLLIN, kGlanceSeconds)) {
      if (!fill()) return false;
    } else if (draining_ || clock.seconds() > kIdleSeconds) {
      return false;
    }
  }
  since_request_.lap();
  has_written_ = is_idle_ = false;
  return true;
}

void Connection::allow(size_t bytes, const Refusal& excess) {
  allowed_ = bytes;
  excess_.emplace(excess);
}

ssize_t Connection::read(char* bytes, size_t most) {
  if (allowed_ == 0 && excess_) trouble_.emplace(*excess_);
  if (!trouble_ && used_ == received_.size()) {
    if (seconds() > kRequestSeconds || !wait_for(POLLIN, kRequestSeconds - seconds())) {
      trouble_.emplace(408, "timeout",
                       fmt::format("the request did not arrive within {} s", kRequestSeconds));
    } else if (!fill()) {
      return 0;
    }
  }
  if (trouble_) return -1;
  const size_t count = received_.copy(bytes, std::min(most, allowed_), used_);
  used_ += count;
  allowed_ -= count;
  return static_cast<ssize_t>(count);
}

bool Connection::write(std::string_view bytes) {
  has_written_ = true;
  for (const Stopwatch clock; !bytes.empty();) {
    const ssize_t count = ::send(descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EAGAIN || clock.seconds() > kWriteSeconds ||
               !wait_for(POLLOUT, kWriteSeconds - clock.seconds())) {
      return false;
    }
  }
  return true;
}

bool Connection::is_gone() const { return wait_for(POLLRDHUP, 0); }

Listener::Listener(const std::string& host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    refuse("cannot listen on '{}': {}", host, ::gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, ::freeaddrinfo);
  int error = 0;
  for (; found != nullptr && !socket_ && error != EADDRINUSE; found = found->ai_next) {
    File socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), host);
    turn_on(socket.descriptor(), SOL_SOCKET, SO_REUSEADDR);
    error = ::bind(socket.descriptor(), found->ai_addr, found->ai_addrlen) == 0 ? 0 : errno;
    if (error == 0) socket_ = std::move(socket);
  }
  if (!socket_)
    refuse("cannot listen on port {} of {}: {}; change --port or --host", port, host,
           std::strerror(error));

  sockaddr_storage own{};
  socklen_t length = sizeof own;
  ::getsockname(socket_->descriptor(), reinterpret_cast<sockaddr*>(&own), &length);
  std::array<char, NI_MAXHOST> address{};
  std::array<char, NI_MAXSERV> service{};
  ::getnameinfo(reinterpret_cast<sockaddr*>(&own), length, address.data(), address.size(),
                service.data(), service.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  port_ = std::stoi(service.data());
  const std::string_view numbers = address.data();
  is_loopback_ = numbers.starts_with("127.") || numbers == "::1";
}

void Listener::listen() {
  if (::listen(socket_->descriptor(), SOMAXCONN) != 0)
    refuse("cannot listen on port {}: {}; change --port", port_, std::strerror(errno));
}

void Listener::run(const std::function<void(Connection&)>& talk, size_t most,
                   const std::string& too_many, const std::function<bool()>& should_stop) {
  std::atomic<bool> draining = false;
  std::list<std::future<void>> talks;
  std::deque<std::pair<File, Stopwatch>> turned_away;  // kept open until they have read why
  const auto accept_one = [&] {
    File socket(::accept4(socket_->descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK),
                "a connection");
    if (socket.descriptor() < 0) return false;
    turn_on(socket.descriptor(), IPPROTO_TCP, TCP_NODELAY);
    if (talks.size() >= most) {
      ::send(socket.descriptor(), too_many.data(), too_many.size(), MSG_NOSIGNAL);
      ::shutdown(socket.descriptor(), SHUT_WR);
      turned_away.emplace_back(std::move(socket), Stopwatch());
      return true;
    }
    try {
      talks.push_back(std::async(std::launch::async, [&, own = std::move(socket)]() mutable {
        Connection connection(std::move(own), draining);
        talk(connection);
      }));
    } catch (const std::system_error&) {
      return false;  // no thread could be had
    }
    return true;
  };
  while (!should_stop()) {
    const bool knocked = poll_one(socket_->descriptor(), POLLIN, kGlanceSeconds);
    talks.remove_if([](const std::future<void>& one) {
      return one.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    while (!turned_away.empty() && (turned_away.size() > kMostTurnedAway ||
                                    turned_away.front().second.seconds() > kLingerSeconds))
      turned_away.pop_front();
    // Out of descriptors or threads, perhaps. Some will come free.
    if (knocked && !accept_one()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  draining = true;
  // Those that the system has already let in believe that they will be answered.
  for (size_t i = 0; i < most && accept_one(); ++i) {
  }
  socket_.reset();
  talks.clear();
}

}  // namespace headway::serve
