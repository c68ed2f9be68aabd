// A result as --json prints it.
#pragma once

#include <nlohmann/json.hpp>

namespace headway::app {

using Json = nlohmann::ordered_json;

inline std::string json_line(const Json& result) {
  return result.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace headway::app
