#include "serve/http.h"

#include <httplib.h>

#include <charconv>

#include "base/fail.h"

namespace headway::serve {
namespace {

constexpr size_t kLongestHead = 32768;
constexpr size_t kLongestLoggedPath = 80;

// Versions of the library differ in which of these are virtual, so none says `override`.
// NOLINTBEGIN(modernize-use-override)
class ConnectionStream final : public httplib::Stream {
 public:
  explicit ConnectionStream(Connection& connection) : connection_(connection) {}

  ssize_t read(char* bytes, size_t most) { return connection_.read(bytes, most); }
  ssize_t write(const char* bytes, size_t count) {
    return connection_.write({bytes, count}) ? static_cast<ssize_t>(count) : -1;
  }
  // Those two do their own waiting.
  [[nodiscard]] bool is_readable() const { return true; }
  [[nodiscard]] bool is_writable() const { return true; }
  [[nodiscard]] bool wait_readable() const { return true; }
  [[nodiscard]] bool wait_writable() const { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  [[nodiscard]] socket_t socket() const { return connection_.descriptor(); }
  [[nodiscard]] time_t duration() const { return 0; }

 private:
  Connection& connection_;
};
// NOLINTEND(modernize-use-override)

// The library's own loop has a fixed pool of threads, no bound on a request's head or on its time,
// and no way to see that a client has left. So it is only given one request at a time. This is a
// template so that it can ask which form of that call the library has.
template <typename Library>
class Conversation final : public Library {
 public:
  Conversation(Connection& connection, const Site& site) : connection_(connection), site_(site) {
    using Outcome = Library::HandlerResponse;
    this->svr_sock_ = connection.descriptor();  // without one, it takes itself to be stopping
    this->set_pre_routing_handler([this](const httplib::Request& in, httplib::Response& out) {
      if (in.method == "POST" && has_unread_body_) return Outcome::Unhandled;
      respond(in, out, [] { return std::string(); });
      return Outcome::Handled;
    });
    this->Post(".*", [this](const httplib::Request& in, httplib::Response& out,
                            const httplib::ContentReader& reader) {
      respond(in, out, [&] { return read_body(in, reader); });
    });
    this->set_error_handler(typename Library::HandlerWithResponse(
        [this](const httplib::Request& /*in*/, httplib::Response& out) {
          if (!is_answered_) send(error_reply(misread(out.status)), out);
          return Outcome::Handled;
        }));
    this->set_post_routing_handler([this](const httplib::Request& /*in*/, httplib::Response& out) {
      goes_on_ = goes_on_ && is_answered_ && !has_unread_body_ && !connection_.is_draining() &&
                 !connection_.is_gone();
      for (const char* name : {"Keep-Alive", "Connection"}) out.headers.erase(name);
      out.set_header("Connection", goes_on_ ? "keep-alive" : "close");
      status_ = out.status;
    });
  }

  // False if the connection should end.
  bool take_request() {
    is_answered_ = false;
    goes_on_ = true;
    target_ = "a malformed request";
    connection_.allow(kLongestHead,
                      Refusal(431, "too_large",
                              fmt::format("the headers are longer than {} bytes", kLongestHead)));
    ConnectionStream stream(connection_);
    const std::function<void(httplib::Request&)> on_head = [this](httplib::Request& in) {
      take_head(in);
    };
    bool closed = false;
    bool whole = false;
    if constexpr (requires { this->process_request(stream, false, closed, on_head); }) {
      whole = this->process_request(stream, false, closed, on_head);
    } else {
      whole = this->process_request(stream, "", 0, "", 0, false, closed, on_head);
    }
    if (!connection_.has_written()) {
      const Refusal refusal = misread(400);
      status_ = refusal.status;
      connection_.write(last_words(refusal));
      whole = false;
    }
    site_.log(fmt::format("{} {} {:.3f}s", status_, target_, connection_.seconds()));
    return whole && goes_on_ && !closed;
  }

 private:
  [[nodiscard]] Refusal too_large() const {
    return {413, "too_large",
            fmt::format("the body is larger than {} bytes, which is the server's --max-body-bytes",
                        site_.body_bytes)};
  }

  [[nodiscard]] Refusal misread(int status) const {
    return connection_.trouble().value_or(
        Refusal(status, "malformed_request",
                status == 414 ? "the URL is too long" : "the request is not valid HTTP"));
  }

  void take_head(httplib::Request& in) {
    target_ = in.method + " " + in.path.substr(0, kLongestLoggedPath);
    std::ranges::replace_if(
        target_, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
    // A body is JSON whatever it claims to be, and a reply is sent whole and as it is.
    for (const char* name : {"Content-Type", "Accept-Encoding", "Range"}) in.headers.erase(name);
    in.ranges.clear();
    has_unread_body_ =
        in.has_header("Transfer-Encoding") ||
        (in.has_header("Content-Length") && in.get_header_value("Content-Length") != "0");
    goes_on_ = in.version == "HTTP/1.1" && in.get_header_value("Connection") != "close";
    // Chunks take some room of their own.
    connection_.allow(2 * site_.body_bytes + kLongestHead, too_large());
  }

  std::string read_body(const httplib::Request& in, const httplib::ContentReader& reader) {
    if (in.has_header("Transfer-Encoding")) {
      if (in.has_header("Content-Length") || in.get_header_value("Transfer-Encoding") != "chunked")
        throw misread(400);
    } else {
      const std::string length = in.get_header_value("Content-Length");
      if (length.empty() || length.find_first_not_of("0123456789") != std::string::npos ||
          in.get_header_value_count("Content-Length") > 1)
        throw misread(400);
      int64_t bytes = std::numeric_limits<int64_t>::max();
      std::from_chars(length.data(), length.data() + length.size(), bytes);
      if (bytes > site_.body_bytes) throw too_large();
    }
    std::string body;
    const bool whole = reader([&](const char* bytes, size_t count) {
      return std::ssize(body.append(bytes, count)) <= site_.body_bytes;
    });
    if (std::ssize(body) > site_.body_bytes) throw too_large();
    if (!whole) throw misread(400);
    has_unread_body_ = false;
    return body;
  }

  void respond(const httplib::Request& in, httplib::Response& out,
               std::function<std::string()> body) {
    is_answered_ = true;
    try {
      send(site_.answer({in.method, in.path, in.get_header_value("Host"),
                         in.get_header_value("Origin"), in.get_header_value("Authorization"),
                         std::move(body), [this] { return connection_.is_gone(); }}),
           out);
    } catch (const std::exception& error) {
      send(error_reply(error), out);
    }
  }

  static void send(Reply reply, httplib::Response& out) {
    out.status = reply.status;
    out.set_header("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : reply.headers) out.set_header(name, value);
    if (!reply.more) return out.set_content(reply.body, reply.type);
    out.set_chunked_content_provider(
        reply.type, [more = std::move(reply.more)](size_t /*offset*/, httplib::DataSink& sink) {
          const std::string piece = more();
          if (piece.empty()) sink.done();
          return piece.empty() || sink.write(piece.data(), piece.size());
        });
  }

  Connection& connection_;
  const Site& site_;
  // Of the request in hand.
  std::string target_;
  int status_ = 0;
  bool has_unread_body_ = false;
  bool is_answered_ = false;
  bool goes_on_ = true;
};

}  // namespace

void converse(Connection& connection, const Site& site) {
  Conversation<httplib::Server> conversation(connection, site);
  while (connection.await_request() && conversation.take_request()) {
  }
}

std::string last_words(const Refusal& refusal) {
  const Reply reply = error_reply(refusal);
  std::string text = fmt::format("HTTP/1.1 {} Refused\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  return fmt::format("{}Content-Type: {}\r\nContent-Length: {}\r\n\r\n{}", text, reply.type,
                     reply.body.size(), reply.body);
}

}  // namespace headway::serve
