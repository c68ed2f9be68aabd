// How the library tells its caller of what it chose or found. It never prints.
#pragma once

#include <string>
#include <string_view>

namespace headway {

// This one drops every note.
class Logger {
 public:
  virtual ~Logger() = default;
  // The topic is "warning", "note", or what the text is about, such as "tokenizer".
  virtual void note(std::string_view /*topic*/, const std::string& /*text*/) {}
};

}  // namespace headway
