// The filters, tests, methods and functions that a template can call. Each throws on a name or an
// argument that Headway lacks.
#pragma once

#include <array>

#include "chat/jinja/value.h"

namespace headway::jinja {

struct Arguments {
  std::vector<Value> by_place{};
  Entries by_name{};
};

// A value for each of `parameters`, or none if it is not given. `callee` is for messages.
std::vector<std::optional<Value>> bind_arguments(const Arguments& arguments,
                                                 const std::string& callee,
                                                 const std::vector<std::string>& parameters);

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments);
bool apply_test(const std::string& name, const Value& value, const Arguments& arguments);
Value call_method(const std::string& name, const Value& owner, const Arguments& arguments);

// Jinja's own, and those that transformers adds.
constexpr std::array kFunctions = {"namespace", "range", "dict", "raise_exception", "strftime_now"};
Value call_function(const std::string& name, const Arguments& arguments);

}  // namespace headway::jinja
