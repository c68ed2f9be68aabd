#include "serve/fields.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "serve/message.h"

namespace headway::serve {
namespace {

constexpr int64_t kDeepestBody = 64;
constexpr int64_t kMostMembers = 8192;
constexpr size_t kLongestQuotation = 60;

std::string shortened(const std::string& text) {
  const size_t length = character_boundary(text, kLongestQuotation);
  return text.substr(0, length) + (length < text.size() ? "..." : "");
}

[[noreturn]] void refuse_value(const std::string& name, const std::string& wanted,
                               const Json& value) {
  refuse_field(name, fmt::format("must be {}, not {}", wanted, shortened(to_text(value))));
}

[[noreturn]] void refuse_body(const std::string& why) {
  throw Refusal(400, "invalid_json", "the body " + why);
}

}  // namespace

std::string to_text(const Json& value) { return json_text(value); }

Json parse_body(const std::string& body) {
  if (valid_utf8_length(body) < body.size()) refuse_body("is not valid UTF-8");
  const JsonSize size = measure_json(body);
  if (size.depth > kDeepestBody) refuse_body(fmt::format("is nested over {} deep", kDeepestBody));
  if (size.members > kMostMembers) refuse_body(fmt::format("has over {} fields", kMostMembers));
  try {
    Json object = Json::parse(body);
    if (!object.is_object()) refuse_body("must be a JSON object");
    return object;
  } catch (const Json::parse_error& error) {
    refuse_body(body.empty() ? "is empty; send a JSON object"
                             : fmt::format("is not valid JSON, from byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    refuse_body("has a number that is too large");
  }
}

void refuse_field(const std::string& name, const std::string& why) {
  throw Refusal(400, "invalid_value", fmt::format("'{}' {}", name, why), name);
}

Fields::Fields(const Json& object, const std::vector<std::string>& known) : object_(object) {
  for (const auto& [name, value] : object.items()) {
    if (!value.is_null() && std::ranges::count(known, name) == 0)
      refuse_field(shortened(name), "is not a field; the fields are " + join(known));
  }
}

const Json* Fields::find(const std::string& name) const {
  const auto found = object_.find(name);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

std::optional<int64_t> Fields::integer(const std::string& name, int64_t lowest,
                                       int64_t highest) const {
  const Json* const value = find(name);
  if (value == nullptr) return std::nullopt;
  const bool wraps = value->is_number_unsigned() && value->get<int64_t>() < 0;
  // Some clients write 5 as 5.0.
  const double real = value->is_number_float() ? value->get<double>() : NAN;
  const bool is_whole =
      value->is_number_integer() || (std::abs(real) < 0x1p53 && real == std::trunc(real));
  if (!is_whole || wraps || *value < lowest || *value > highest)
    refuse_value(name, fmt::format("a whole number from {} to {}", lowest, highest), *value);
  return value->get<int64_t>();
}

std::optional<double> Fields::real(const std::string& name, double lowest, double highest) const {
  const Json* const value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || *value < lowest || *value > highest)
    refuse_value(name, fmt::format("a number from {} to {}", lowest, highest), *value);
  return value->get<double>();
}

bool Fields::flag(const std::string& name) const {
  const Json* const value = find(name);
  if (value != nullptr && !value->is_boolean()) refuse_value(name, "true or false", *value);
  return value != nullptr && value->get<bool>();
}

std::optional<std::string> Fields::text(const std::string& name) const {
  const Json* const value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) refuse_value(name, "a string", *value);
  return value->get<std::string>();
}

std::vector<const Json*> Fields::each(const std::string& name, size_t most) const {
  const Json* const value = find(name);
  if (value == nullptr) return {};
  if (!value->is_array()) return {value};
  if (value->size() > most)
    refuse_field(name, fmt::format("has {} entries, and the most is {}", value->size(), most));
  std::vector<const Json*> members;
  for (const Json& member : *value) members.push_back(&member);
  return members;
}

std::vector<std::string> Fields::texts(const std::string& name, size_t most) const {
  std::vector<std::string> all;
  for (const Json* const value : each(name, most)) {
    if (!value->is_string()) refuse_value(name, "a string or a list of strings", *find(name));
    all.push_back(value->get<std::string>());
  }
  return all;
}

}  // namespace headway::serve
