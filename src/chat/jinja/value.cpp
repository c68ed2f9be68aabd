#include "chat/jinja/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace headway::jinja {
namespace {

using Kind = Value::Kind;

constexpr int kDeepestValue = 32;
constexpr int64_t kHeaviestValue = 1 << 27;
constexpr int64_t kWeightOfAMember = 64;

void weigh(const Value& member, Members& members) {
  // It could come to hold itself.
  if (member.kind == Kind::space) refuse_use("a namespace within another value");
  members.weight += kWeightOfAMember + weight_of(member);
  members.depth = std::max(members.depth, member.members ? member.members->depth + 1 : 1);
  if (members.depth > kDeepestValue || members.weight > kHeaviestValue)
    refuse_use("too large a value");
}

void write_json(const Value& value, std::optional<int64_t> indent, int64_t depth, Text& out) {
  const bool is_table = value.kind == Kind::table;
  if (value.kind == Kind::text) return out.append(quoted(*value.text));
  if (value.kind == Kind::none) return out.append(Text("null"));
  if (value.kind == Kind::truth) return out.append(Text(value.number != 0 ? "true" : "false"));
  if (value.kind == Kind::integer) return out.append(to_text(value));
  if (!is_table && value.kind != Kind::list) refuse_error(describe(value) + " is not JSON");
  const auto break_line = [&](int64_t level) {
    if (indent) out.append(Text("\n" + std::string(*indent * level, ' ')));
  };
  const Members& members = *value.members;
  out.append(Text(is_table ? "{" : "["));
  for (size_t i = 0; i < members.values.size(); ++i) {
    if (i > 0) out.append(Text(indent ? "," : ", "));
    break_line(depth + 1);
    if (is_table) out.append(Text(quoted(Text(members.keys[i])).bytes + ": "));
    write_json(members.values[i], indent, depth + 1, out);
  }
  if (!members.values.empty()) break_line(depth);
  out.append(Text(is_table ? "}" : "]"));
}

}  // namespace

Value undefined_value(const std::string& name) {
  return {.text = std::make_shared<const Text>(name)};
}
Value none_value() { return {Kind::none}; }
Value truth_value(bool truth) { return {Kind::truth, truth ? 1 : 0}; }
Value integer_value(int64_t number) { return {Kind::integer, number}; }
Value text_value(Text text) {
  return {Kind::text, 0, std::make_shared<const Text>(std::move(text))};
}
Value text_value(const std::string& own) { return text_value(Text(own)); }

Value list_value(std::vector<Value> values, Kind kind) {
  Members members{.values = std::move(values)};
  for (const Value& member : members.values) weigh(member, members);
  return {.kind = kind, .members = std::make_shared<Members>(std::move(members))};
}

Value table_value(const Entries& entries, Kind kind) {
  Value table{.kind = kind, .members = std::make_shared<Members>()};
  for (const auto& [key, value] : entries) set_member(table, key, value);
  return table;
}

void set_member(const Value& owner, const std::string& key, const Value& value) {
  Members& members = *owner.members;
  const size_t at = std::ranges::find(members.keys, key) - members.keys.begin();
  if (at == members.keys.size()) {
    members.keys.push_back(key);
    members.values.emplace_back();
  } else {
    members.weight -= kWeightOfAMember + weight_of(members.values[at]);
  }
  weigh(value, members);
  members.values[at] = value;
}

std::string describe(const Value& value) {
  constexpr std::array kNouns = {"an undefined value", "none",      "true or false", "a number",
                                 "a string",           "a list",    "a generator",   "a dictionary",
                                 "a namespace",        "a function"};
  if (!value.is_defined() && value.text)
    return fmt::format("the undefined '{}'", value.text->bytes);
  return kNouns.at(static_cast<size_t>(value.kind));
}

int64_t weight_of(const Value& value) {
  return value.members ? value.members->weight : value.text ? std::ssize(value.text->bytes) : 0;
}

const Text& as_text(const Value& value) {
  if (value.kind != Kind::text) refuse_use(describe(value) + " in place of a string");
  return *value.text;
}

int64_t as_integer(const Value& value) {
  if (!value.is_number()) refuse_use(describe(value) + " in place of a number");
  return value.number;
}

bool is_true(const Value& value) {
  if (value.kind == Kind::text) return !value.text->bytes.empty();
  if (value.kind == Kind::list || value.kind == Kind::table) return !value.members->values.empty();
  return value.is_number() ? value.number != 0 : value.is_defined() && value.kind != Kind::none;
}

Text to_text(const Value& value) {
  switch (value.kind) {
    case Kind::undefined: return {};
    case Kind::none: return Text("None");
    case Kind::truth: return Text(value.number != 0 ? "True" : "False");
    case Kind::integer: return Text(std::to_string(value.number));
    case Kind::text: return *value.text;
    default: refuse_use(describe(value) + " as text");
  }
}

Text to_json(const Value& value, std::optional<int64_t> indent) {
  constexpr int64_t kWidestIndent = 64;
  if (indent && (*indent < 0 || *indent > kWidestIndent))
    refuse_use(fmt::format("an indent of {}", *indent));
  Text out;
  write_json(value, indent, 0, out);
  return out;
}

std::vector<Value> items_of(const Value& value) {
  if (value.kind == Kind::generator && std::exchange(value.members->is_spent, true))
    refuse_use("a generator twice");
  if (value.kind == Kind::list || value.kind == Kind::generator) return value.members->values;
  std::vector<Value> items;
  if (value.kind == Kind::table) {
    for (const std::string& key : value.members->keys) items.push_back(text_value(key));
  } else if (value.kind == Kind::text) {
    if (kWeightOfAMember * weight_of(value) > kHeaviestValue) refuse_use("too large a value");
    const std::vector<size_t> starts = character_starts(value.text->bytes);
    for (size_t i = 1; i < starts.size(); ++i)
      items.push_back(text_value(value.text->part(starts[i - 1], starts[i] - starts[i - 1])));
  } else if (value.is_defined()) {
    refuse_error(describe(value) + " has no items");
  }
  return items;
}

int64_t length_of(const Value& value) {
  if (value.kind == Kind::text) return std::ssize(character_starts(value.text->bytes)) - 1;
  if (value.kind == Kind::list || value.kind == Kind::table)
    return std::ssize(value.members->values);
  if (value.is_defined()) refuse_error(describe(value) + " has no length");
  return 0;
}

}  // namespace headway::jinja
