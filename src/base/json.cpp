#include "base/json.h"

#include <algorithm>

namespace headway {

JsonSize measure_json(std::string_view text) {
  JsonSize size;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      at += c == '\\' ? 1 : 0;
      continue;
    }
    if (c == '[' || c == '{') size.depth = std::max(size.depth, ++depth);
    if (c == ']' || c == '}') --depth;
    if (c == ':') ++size.members;
  }
  return size;
}

}  // namespace headway
