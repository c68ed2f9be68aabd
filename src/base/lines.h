// The lines of a text, with a name for messages to give.
#pragma once

#include <string>
#include <vector>

namespace headway {

struct Lines {
  std::string file;
  std::vector<std::string> lines{};  // without their ends
};

}  // namespace headway
