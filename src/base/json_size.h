// A look at JSON before it is parsed, as deep nesting would overflow the stack of what walks it.
#pragma once

#include <cstdint>
#include <string_view>

namespace headway {

struct JsonSize {
  int64_t depth = 0;    // of lists and objects within each other
  int64_t members = 0;  // of all its objects together
};

// `text` need not be valid.
JsonSize measure_json(std::string_view text);

}  // namespace headway
