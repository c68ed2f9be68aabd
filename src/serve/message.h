// Requests and replies, apart from how they travel.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "headway/error.h"

namespace headway::serve {

struct Request {
  std::string method;
  std::string path;
  std::string host;  // this and the next two are headers, and empty if absent
  std::string origin;
  std::string authorization;
  std::function<std::string()> read_body;  // once at most; refuses one that is too large
  std::function<bool()> is_gone;           // whether the client has hung up; lasts through `more`
};

struct Reply {
  std::string body{};
  std::string type = "application/json";
  int status = 200;
  std::map<std::string, std::string> headers{};
  // For a stream, in place of `body`: waits for the next piece, which is empty at the end.
  std::function<std::string()> more{};
};

// A request that is turned away with a status of its own. Any other InputError is a 400.
class Refusal : public InputError {
 public:
  // `kind` is for programs. `name` is that of the field at fault, if there is one.
  Refusal(int http_status, const char* kind, const std::string& message, std::string name = {})
      : InputError(message), status(http_status), code(kind), field(std::move(name)) {}

  int status;
  const char* code;
  std::string field;
};

// In the form of OpenAI's errors.
Reply error_reply(const std::exception& error);

}  // namespace headway::serve
