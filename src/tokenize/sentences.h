// Where sentences begin, by Unicode's rules.
#pragma once

#include <string_view>
#include <vector>

namespace headway {

// In bytes, without the first. A sentence has the spaces that follow it.
// `text` is valid UTF-8.
std::vector<size_t> sentence_starts(std::string_view text);

}  // namespace headway
