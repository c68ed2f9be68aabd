// Lines from a pipe or a terminal, as they come.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "base/unicode.h"

namespace headway {

class LineStream {
 public:
  explicit LineStream(File file, const std::string& encoding = "")
      : file_(std::move(file)), decoder_(encoding) {}

  // Waits for one line, and adds those that are there already, until it has about `enough`. None
  // means the end. Only LF and CRLF end a line, and its bytes need not be valid UTF-8.
  std::vector<std::string> next(size_t enough);

 private:
  [[nodiscard]] bool has_more() const;
  void read_more();

  File file_;
  TextDecoder decoder_;
  std::string undecoded_;  // until there is enough to hold a byte-order mark
  bool started_ = false;
  bool ended_ = false;
  std::string pending_;
};

}  // namespace headway
