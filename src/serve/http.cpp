#include "serve/http.h"

#include <httplib.h>
#include <poll.h>

#include <charconv>
#include <future>

#include "base/fail.h"
#include "serve/sockets.h"

namespace headway::serve {
namespace {

constexpr auto kIdleTime = std::chrono::seconds(15);     // between requests
constexpr auto kWriteTime = std::chrono::seconds(20);    // for a client to take part of a reply
constexpr auto kReadTime = std::chrono::seconds(30);     // longer than a whole request is given
constexpr auto kGlance = std::chrono::milliseconds(50);  // between looks at the connections
constexpr size_t kMostTurnedAway = 256;
constexpr size_t kLongestLoggedPath = 80;

using Outcome = httplib::Server::HandlerResponse;

Refusal too_many_connections() {
  return {503, "overloaded", "there are too many connections; try again"};
}

// For a status that the library has chosen. Its 500 is for a descriptor too high for `select`.
Refusal misread(int status = 400) {
  if (status == 500) return too_many_connections();
  return {status, "malformed_request",
          status == 414 ? "the URL is too long" : "the request is not valid HTTP"};
}

// The requests of one connection.
class Conversation {
 public:
  Conversation(const Site& site, const std::atomic<bool>& draining, int listener,
               const std::set<ino_t>& known)
      : connection(listener, known), site_(site), draining_(draining) {}

  // Answers, unless there is a body that may have to be read.
  Outcome take_head(httplib::Request& in, httplib::Response& out) {
    target_ = in.method + " " + in.path.substr(0, kLongestLoggedPath);
    std::ranges::replace_if(
        target_, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
    int64_t head = std::ssize(in.target);
    for (const auto& [name, value] : in.headers) head += std::ssize(name) + std::ssize(value) + 4;
    if (head > kLongestHead) connection.end(error_reply(head_too_large()), kLingerSeconds);
    // A body is JSON whatever it claims to be, and a reply is sent whole and as it is.
    for (const char* name : {"Content-Type", "Accept-Encoding", "Upgrade"}) in.headers.erase(name);
    in.ranges.clear();
    has_unread_body_ =
        in.has_header("Transfer-Encoding") ||
        (in.has_header("Content-Length") && in.get_header_value("Content-Length") != "0");
    // Without a length, the library would take all that follows for the body.
    if (!has_unread_body_) in.set_header("Content-Length", "0");
    connection.expect_nothing();
    if (in.method == "POST" && has_unread_body_) return Outcome::Unhandled;
    respond(in, out, [] { return std::string(); });
    return Outcome::Handled;
  }

  void take_body(const httplib::Request& in, httplib::Response& out,
                 const httplib::ContentReader& reader) {
    respond(in, out, [&] { return read_body(in, reader); });
  }

  // For every status from 400, whether it is ours or the library's.
  void take_error(httplib::Response& out) {
    if (is_answered_) return;
    has_unread_body_ = true;
    send(error_reply(misread(out.status)), out);
  }

  void finish_headers(const httplib::Request& in, httplib::Response& out) const {
    const bool goes_on =
        !draining_ && in.version == "HTTP/1.1" && in.get_header_value("Connection") != "close";
    for (const char* name : {"Keep-Alive", "Connection"}) out.headers.erase(name);
    out.set_header("Connection", goes_on ? "keep-alive" : "close");
  }

  // A connection's last reply is logged when it is over.
  void log(int status) {
    site_.log(fmt::format("{} {} {:.3f}s", status, target_, connection.seconds()));
  }

  Connection connection;

 private:
  std::string read_body(const httplib::Request& in, const httplib::ContentReader& reader) {
    const Refusal too_large(
        413, "too_large",
        fmt::format("the body is larger than {} bytes, which is the server's --max-body-bytes",
                    site_.body_bytes));
    std::string body;
    if (in.has_header("Transfer-Encoding")) {
      if (in.has_header("Content-Length") || in.get_header_value("Transfer-Encoding") != "chunked")
        throw misread();
    } else {
      const std::string length = in.get_header_value("Content-Length");
      if (length.empty() || length.find_first_not_of("0123456789") != std::string::npos ||
          in.get_header_value_count("Content-Length") > 1)
        throw misread();
      int64_t bytes = std::numeric_limits<int64_t>::max();
      std::from_chars(length.data(), length.data() + length.size(), bytes);
      if (bytes > site_.body_bytes) throw Refusal(too_large);
      body.reserve(bytes);
    }
    connection.expect_body(2 * site_.body_bytes, too_large);  // chunks take some room of their own
    const bool whole = reader([&](const char* bytes, size_t count) {
      return std::ssize(body.append(bytes, count)) <= site_.body_bytes;
    });
    connection.expect_nothing();
    if (std::ssize(body) > site_.body_bytes) throw Refusal(too_large);
    if (!whole || connection.last_status() != 0) throw misread();
    has_unread_body_ = false;
    return body;
  }

  void respond(const httplib::Request& in, httplib::Response& out,
               std::function<std::string()> body) {
    try {
      if (connection.last_status() != 0) throw misread();  // nobody would hear the answer
      send(site_.answer({in.method, in.path, in.get_header_value("Host"),
                         in.get_header_value("Origin"), in.get_header_value("Authorization"),
                         std::move(body), [this] { return connection.is_gone(); }}),
           out);
    } catch (const std::exception& error) {
      send(error_reply(error), out);
    }
  }

  void send(Reply reply, httplib::Response& out) {
    is_answered_ = true;
    connection.expect_nothing();
    reply.headers["X-Content-Type-Options"] = "nosniff";
    // The library would take an unread body for a request, and writes nothing to a client that has
    // closed its own side. After `end`, its writing fails, and it closes the connection.
    if (!reply.more && (has_unread_body_ || connection.is_gone()))
      connection.end(reply, kLingerSeconds);
    out.status = reply.status;
    for (const auto& [name, value] : reply.headers) out.set_header(name, value);
    const auto when_sent = [this, status = reply.status](bool /*whole*/) {
      if (connection.last_status() != 0) return;
      log(status);
      target_ = kNoTarget;
      is_answered_ = false;
      connection.expect_head();
    };
    if (reply.more) {
      const auto provide = [more = std::move(reply.more)](size_t, httplib::DataSink& sink) {
        const std::string piece = more();
        if (piece.empty()) sink.done();
        return piece.empty() || sink.write(piece.data(), piece.size());
      };
      return out.set_chunked_content_provider(reply.type, provide, when_sent);
    }
    const size_t length = reply.body.size();
    out.set_content_provider(
        length, reply.type,
        [body = std::move(reply.body)](size_t from, size_t count, httplib::DataSink& sink) {
          return sink.write(&body[from], count);
        },
        when_sent);
  }

  static constexpr const char* kNoTarget = "a malformed request";

  const Site& site_;
  const std::atomic<bool>& draining_;
  // Of the request in hand.
  std::string target_ = kNoTarget;
  bool has_unread_body_ = false;
  bool is_answered_ = false;
};

// The library calls its handlers on the connection's own thread, and does not say which that is.
thread_local Conversation* this_conversation = nullptr;

// In place of the library's fixed pool. All of it runs on the thread that accepts.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  ConnectionThreads(httplib::Server& server, int listener, const Site& site)
      : server_(server), listener_(listener), site_(site) {}

  // void in older versions of the library, and bool in newer ones.
  using Accepted = decltype(std::declval<httplib::TaskQueue&>().enqueue({}));

  Accepted enqueue(std::function<void()> talk) override {
    start(talk);
    on_idle();
    return static_cast<Accepted>(true);
  }

  void on_idle() override {
    if (since_watch_.seconds() > std::chrono::duration<double>(kGlance).count() / 2) watch();
    if (!site_.should_stop()) return;
    draining_ = true;
    // Those that the system has already let in believe that they will be answered.
    if (has_event(listener_, POLLIN) && ++latecomers_ < site_.connections) return;
    // To stop the library any sooner would cut off the replies that it is sending.
    ::shutdown(listener_, SHUT_RDWR);
    shutdown();
    server_.stop();
  }

  void shutdown() override {
    draining_ = true;
    while (!talks_.empty()) {
      std::this_thread::sleep_for(kGlance);
      watch();
    }
  }

 private:
  struct Talk {
    std::unique_ptr<Conversation> conversation;
    bool is_turned_away = false;
    std::future<void> thread{};
  };

  void forget_finished() {
    talks_.remove_if([](const Talk& talk) {
      return talk.thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
  }

  void watch() {
    since_watch_.lap();
    forget_finished();
    for (const Talk& talk : talks_) talk.conversation->connection.watch(draining_);
  }

  void start(const std::function<void()>& talk) {
    forget_finished();
    std::set<ino_t> known;
    for (const Talk& other : talks_) known.insert(other.conversation->connection.identity());
    const size_t turned_away = std::ranges::count(talks_, true, &Talk::is_turned_away);
    Talk added{std::make_unique<Conversation>(site_, draining_, listener_, known),
               talks_.size() - turned_away >= site_.connections};
    // Even after a refusal, it is `talk` that closes the socket.
    const auto run = [talk, own = added.conversation.get()](bool refuses, double linger_seconds) {
      this_conversation = own;
      if (refuses) own->connection.end(error_reply(too_many_connections()), linger_seconds);
      talk();
      if (const int status = own->connection.last_status(); status != 0 && !refuses)
        own->log(status);
    };
    if (added.is_turned_away && turned_away >= kMostTurnedAway) return run(true, 0);
    try {
      added.thread = std::async(std::launch::async, run, added.is_turned_away, kLingerSeconds);
    } catch (const std::system_error&) {
      return run(true, 0);  // no thread could be had
    }
    talks_.push_back(std::move(added));
  }

  httplib::Server& server_;
  int listener_;
  const Site& site_;
  std::atomic<bool> draining_ = false;
  size_t latecomers_ = 0;
  Stopwatch since_watch_;
  std::list<Talk> talks_;
};

}  // namespace

HttpServer::HttpServer(const std::string& host, int port)
    : server_(std::make_unique<httplib::Server>()), port_(port) {
  server_->set_tcp_nodelay(true);
  // The library's own choice, SO_REUSEPORT, would let two servers share a port.
  server_->set_socket_options([this](int socket) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    listener_ = socket;
  });
  if (port == 0 ? server_->bind_to_any_port(host) < 0 : !server_->bind_to_port(host, port)) {
    refuse("cannot listen on port {} of '{}': {}; change --port or --host", port, host,
           listener_ < 0 ? "there is no such host" : std::strerror(errno));
  }
  ::listen(listener_, SOMAXCONN);  // the library lets only five clients wait
  port_ = own_address(listener_).second;
}

// The library closes its socket only if it has run.
HttpServer::~HttpServer() {
  if (listener_ >= 0) ::close(listener_);
}

bool HttpServer::is_loopback() const {
  const std::string address = own_address(listener_).first;
  return address.starts_with("127.") || address == "::1";
}

void HttpServer::run(const Site& site) {
  using In = const httplib::Request&;
  using Out = httplib::Response&;
  httplib::Server& server = *server_;
  server.new_task_queue = [this, &site, listener = std::exchange(listener_, -1)] {
    return new ConnectionThreads(*server_, listener, site);
  };
  server.set_idle_interval(kGlance)
      .set_keep_alive_max_count(std::numeric_limits<int>::max())
      .set_keep_alive_timeout(kIdleTime.count())
      .set_read_timeout(kReadTime)
      .set_write_timeout(kWriteTime)
      .set_payload_max_length(std::numeric_limits<size_t>::max());
  // The request itself is not constant, and no handler comes earlier.
  server.set_pre_routing_handler([](In in, Out out) {
    return this_conversation->take_head(const_cast<httplib::Request&>(in), out);
  });
  server.Post(R"([\s\S]*)", [](In in, Out out, const httplib::ContentReader& reader) {
    this_conversation->take_body(in, out, reader);
  });
  server.set_error_handler(httplib::Server::HandlerWithResponse([](In, Out out) {
    this_conversation->take_error(out);
    return Outcome::Handled;
  }));
  server.set_post_routing_handler(
      [](In in, Out out) { this_conversation->finish_headers(in, out); });
  if (!server.listen_after_bind()) fail("the server can no longer accept connections");
}

}  // namespace headway::serve
