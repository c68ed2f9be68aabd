// Writing JSON, and measuring it before it is parsed.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace headway {

// It keeps the order of its keys, and writes a number that is not finite as null.
using Json = nlohmann::ordered_json;

// Valid UTF-8, whatever bytes its strings hold: a path may hold any.
template <typename Value>
std::string json_text(const Value& value, int indent = -1) {
  return value.dump(indent, ' ', false, Value::error_handler_t::replace);
}

// A result as --json prints it.
inline std::string json_line(const Json& result) { return json_text(result) + "\n"; }

struct JsonSize {
  int64_t depth = 0;    // of lists and objects within each other
  int64_t members = 0;  // of all its objects together
};

// Deep nesting would overflow the stack of whatever walks the parsed value. `text` need not be
// valid.
JsonSize measure_json(std::string_view text);

}  // namespace headway
