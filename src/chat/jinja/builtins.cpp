#include "chat/jinja/builtins.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <ctime>

#include "base/fail.h"
#include "base/unicode.h"

namespace headway::jinja {
namespace {

using Kind = Value::Kind;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool is_given(const std::optional<Value>& argument) {
  return argument && argument->kind != Kind::none;
}

// Templates change the case of roles, so ASCII will do.
Text with_case(const std::string& name, Text text) {
  for (size_t i = 0; i < text.bytes.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text.bytes[i]);
    if (byte >= 0x80U || (name == "title" && std::isalpha(byte) == 0))
      refuse_use(fmt::format("'{}' on more than a plain word", name));
    const bool is_upper = name == "upper" || (i == 0 && name != "lower");
    text.bytes[i] = static_cast<char>(is_upper ? std::toupper(byte) : std::tolower(byte));
  }
  return text;
}

Text joined(const std::vector<Text>& parts, const Text& separator) {
  Text all;
  for (const Text& part : parts) {
    if (&part != parts.data()) all.append(separator);
    all.append(part);
  }
  return all;
}

const std::string& separator_in(const std::optional<Value>& argument) {
  if (!argument || as_text(*argument).bytes.empty()) refuse_use("an empty separator");
  return argument->text->bytes;
}

Value call_text_method(const std::string& name, const Text& text, const Arguments& arguments) {
  const auto bound = [&](const std::vector<std::string>& parameters) {
    return bind_arguments(arguments, name, parameters);
  };
  const std::string_view bytes = text.bytes;
  if (is_one_of(name, {"strip", "lstrip", "rstrip"})) {
    const std::optional<Value> given = bound({"chars"})[0];
    std::optional<std::string_view> characters;
    if (is_given(given)) characters = as_text(*given).bytes;
    const size_t start = name == "rstrip" ? 0 : strippable_start(bytes, characters);
    const size_t end = name == "lstrip" ? 0 : strippable_end(bytes.substr(start), characters);
    return text_value(text.part(start, bytes.size() - start - end));
  }
  if (name == "split") {
    const auto given = bound({"sep", "maxsplit"});
    std::vector<Value> parts;
    for (Text& part : is_given(given[0]) || given[1] ? split(text, separator_in(given[0]),
                                                             given[1] ? as_integer(*given[1]) : -1)
                                                     : split_at_spaces(text))
      parts.push_back(text_value(std::move(part)));
    return list_value(std::move(parts));
  }
  if (name == "startswith" || name == "endswith") {
    const Value given = bound({"text"})[0].value_or(Value());
    const std::vector<Value> choices =
        given.kind == Kind::list ? items_of(given) : std::vector{given};
    return truth_value(std::ranges::any_of(choices, [&](const Value& one) {
      return name == "startswith" ? bytes.starts_with(as_text(one).bytes)
                                  : bytes.ends_with(as_text(one).bytes);
    }));
  }
  if (name == "replace") {
    const auto given = bound({"old", "new", "count"});
    return text_value(
        joined(split(text, separator_in(given[0]), given[2] ? as_integer(*given[2]) : -1),
               as_text(given[1].value_or(Value()))));
  }
  if (name == "join") {
    std::vector<Text> parts;
    for (const Value& item : items_of(bound({"items"})[0].value_or(none_value())))
      parts.push_back(as_text(item));
    return text_value(joined(parts, text));
  }
  if (!is_one_of(name, {"lower", "upper", "capitalize", "title"}))
    refuse_use(fmt::format("the method '{}' of a string", name));
  bound({});
  return text_value(with_case(name, text));
}

std::optional<Value> whole_number_in(const Text& text) {
  const char* const end = text.bytes.data() + text.bytes.size();
  int64_t number = 0;
  const auto read = std::from_chars(text.bytes.data(), end, number);
  return read.ec == std::errc() && read.ptr == end ? std::optional(integer_value(number))
                                                   : std::nullopt;
}

// Of a path such as "function.name".
Value attribute_of(Value value, const Value& path) {
  for (const Text& name : split(as_text(path), "."))
    value = member_of(value, whole_number_in(name).value_or(text_value(name)));
  return value;
}

// select, reject, selectattr and rejectattr.
Value selected(const std::string& name, const Value& value, Arguments arguments) {
  const auto take_first = [&] {
    if (arguments.by_place.empty()) return Value();
    Value first = arguments.by_place.front();
    arguments.by_place.erase(arguments.by_place.begin());
    return first;
  };
  const bool by_attribute = name.ends_with("attr");
  const Value path = by_attribute ? take_first() : Value();
  const Value test = take_first();
  std::vector<Value> items = is_true(value) ? items_of(value) : std::vector<Value>();
  constexpr int64_t kMostComparedBytes = int64_t{1} << 30;
  if (!arguments.by_place.empty() &&
      std::ssize(items) * weight_of(arguments.by_place[0]) > kMostComparedBytes)
    refuse_use("too large a value");
  std::erase_if(items, [&](const Value& item) {
    const Value judged = by_attribute ? attribute_of(item, path) : item;
    const bool passes =
        test.is_defined() ? apply_test(as_text(test).bytes, judged, arguments) : is_true(judged);
    return passes == name.starts_with("reject");
  });
  return list_value(std::move(items), Kind::generator);
}

Value mapped(const Value& value, const Arguments& arguments) {
  const Value given = bind_arguments(arguments, "map", {"attribute"})[0].value_or(Value());
  std::vector<Value> items = is_true(value) ? items_of(value) : std::vector<Value>();
  for (Value& item : items)
    item = arguments.by_place.empty() ? attribute_of(item, given)
                                      : apply_filter(as_text(given).bytes, item, {});
  return list_value(std::move(items), Kind::generator);
}

Value apply_plain_filter(const std::string& name, const Value& value) {
  if (name == "length" || name == "count") return integer_value(length_of(value));
  if (name == "string") return text_value(to_text(value));
  if (name == "int") {
    const std::optional<Value> number =
        value.is_number() ? integer_value(value.number) : whole_number_in(as_text(value));
    if (!number) refuse_use("the filter 'int' on more than digits");
    return *number;
  }
  if (name == "list") return list_value(items_of(value));
  if (name == "items")
    return list_value(
        value.is_defined() ? items_of(call_method(name, value, {})) : std::vector<Value>(),
        Kind::generator);
  if (name == "first" || name == "last")
    return member_of(list_value(items_of(value)), integer_value(name == "first" ? 0 : -1));
  if (name != "reverse") refuse_use(fmt::format("the filter '{}'", name));
  Value reversed = slice_of(value.kind == Kind::text ? value : list_value(items_of(value)),
                            none_value(), none_value(), integer_value(-1));
  if (value.kind == Kind::list || value.kind == Kind::table) reversed.kind = Kind::generator;
  return reversed;
}

Value numbers_in_range(const Arguments& arguments) {
  constexpr int64_t kLongestRange = 100'000;  // as in Jinja's sandbox
  const auto given = bind_arguments(arguments, "range", {"start", "stop", "step"});
  const int64_t start = given[1] ? as_integer(given[0].value_or(Value())) : 0;
  const int64_t stop = as_integer(given[given[1] ? 1 : 0].value_or(Value()));
  const Value step = given[2].value_or(integer_value(1));
  std::vector<Value> numbers;
  for (Value at = integer_value(start); as_integer(step) < 0 ? at.number > stop : at.number < stop;
       at = operate("+", at, step)) {
    if (std::ssize(numbers) == kLongestRange) refuse_error("a range is too long");
    numbers.push_back(at);
  }
  return list_value(std::move(numbers));
}

Value time_now(const Text& given) {
  const std::string& format = given.bytes;
  if (given.typed.find('\1') != std::string::npos) refuse_use("a message as the format of a time");
  for (const char* code : {"%z", "%Z", "%f"}) {
    if (format.find(code) != std::string::npos) refuse_use(fmt::format("{} in a time", code));
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  ::localtime_r(&now, &local);
  std::string text(1024, '\0');
  text.resize(std::strftime(text.data(), text.size(), format.c_str(), &local));
  return text_value(replace_invalid_utf8(text));
}

}  // namespace

std::vector<std::optional<Value>> bind_arguments(const Arguments& arguments,
                                                 const std::string& callee,
                                                 const std::vector<std::string>& parameters) {
  if (arguments.by_place.size() > parameters.size())
    refuse_use(fmt::format("'{}' with {} arguments", callee, arguments.by_place.size()));
  std::vector<std::optional<Value>> bound(arguments.by_place.begin(), arguments.by_place.end());
  bound.resize(parameters.size());
  for (const auto& [name, value] : arguments.by_name) {
    const auto place = std::ranges::find(parameters, name);
    if (place == parameters.end())
      refuse_use(fmt::format("the argument '{}' of '{}'", name, callee));
    bound[place - parameters.begin()] = value;
  }
  return bound;
}

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments) {
  if (is_one_of(name, {"trim", "replace", "lower", "upper", "capitalize", "title"}))
    return call_text_method(name == "trim" ? "strip" : name, to_text(value), arguments);
  if (is_one_of(name, {"select", "reject", "selectattr", "rejectattr"}))
    return selected(name, value, arguments);
  if (name == "map") return mapped(value, arguments);
  if (name == "default" || name == "d") {
    const auto given = bind_arguments(arguments, name, {"default_value", "boolean"});
    const bool is_missing = given[1] && is_true(*given[1]) ? !is_true(value) : !value.is_defined();
    return is_missing ? given[0].value_or(text_value("")) : value;
  }
  if (name == "tojson") {
    const auto given = bind_arguments(arguments, name, {"ensure_ascii", "indent"});
    if (given[0] && is_true(*given[0])) refuse_use("tojson's ensure_ascii");
    return text_value(
        to_json(value, is_given(given[1]) ? std::optional(as_integer(*given[1])) : std::nullopt));
  }
  if (name == "join") {
    std::vector<Text> parts;
    for (const Value& item : items_of(value)) parts.push_back(to_text(item));
    return text_value(
        joined(parts, to_text(bind_arguments(arguments, name, {"d"})[0].value_or(Value()))));
  }
  Value result = apply_plain_filter(name, value);
  bind_arguments(arguments, name, {});
  return result;
}

bool apply_test(const std::string& name, const Value& value, const Arguments& arguments) {
  const Kind kind = value.kind;
  if (is_one_of(name, {"equalto", "eq", "==", "ne", "!=", "in"})) {
    const Value other = bind_arguments(arguments, name, {"other"})[0].value_or(Value());
    return is_true(operate(name == "in"                   ? "in"
                           : name == "ne" || name == "!=" ? "!="
                                                          : "==",
                           value, other));
  }
  const bool is_sequence =
      !value.is_defined() || kind == Kind::text || kind == Kind::list || kind == Kind::table;
  if (name == "defined" || name == "undefined") return value.is_defined() == (name == "defined");
  if (name == "true" || name == "false")
    return kind == Kind::truth && is_true(value) == (name == "true");
  if (name == "odd" || name == "even") return (as_integer(value) % 2 == 0) == (name == "even");
  if (name == "none") return kind == Kind::none;
  if (name == "boolean") return kind == Kind::truth;
  if (name == "integer") return kind == Kind::integer;
  if (name == "number") return value.is_number();
  if (name == "string") return kind == Kind::text;
  if (name == "mapping") return kind == Kind::table;
  if (name == "sequence") return is_sequence;
  if (name == "iterable") return is_sequence || kind == Kind::generator;
  refuse_use(fmt::format("the test '{}'", name));
}

Value call_method(const std::string& name, const Value& owner, const Arguments& arguments) {
  if (owner.kind == Kind::text) return call_text_method(name, *owner.text, arguments);
  if (owner.kind != Kind::table || !is_one_of(name, {"get", "keys", "values", "items"}))
    refuse_use(fmt::format("the method '{}' of {}", name, describe(owner)));
  if (name == "get") {
    const auto given = bind_arguments(arguments, name, {"key", "default"});
    const Value key = given[0].value_or(Value());
    return is_true(operate("in", key, owner)) ? member_of(owner, key)
                                              : given[1].value_or(none_value());
  }
  bind_arguments(arguments, name, {});
  std::vector<Value> items = items_of(owner);
  for (size_t i = 0; name != "keys" && i < items.size(); ++i) {
    const Value& own = owner.members->values[i];
    items[i] = name == "values" ? own : list_value({items[i], own});
  }
  return list_value(std::move(items));
}

Value call_function(const std::string& name, const Arguments& arguments) {
  if (name == "range") return numbers_in_range(arguments);
  if (name == "namespace" || name == "dict") {
    bind_arguments({arguments.by_place}, name, {});
    return table_value(arguments.by_name, name == "dict" ? Kind::table : Kind::space);
  }
  const Text text = to_text(bind_arguments(arguments, name, {"text"})[0].value_or(Value()));
  if (name == "strftime_now") return time_now(text);
  refuse("the model's chat template refuses these messages: {}", text.bytes);
}

}  // namespace headway::jinja
