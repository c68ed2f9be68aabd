// Subscripts, slices, arithmetic and comparisons.
#include <fmt/format.h>

#include <algorithm>
#include <compare>

#include "chat/jinja/value.h"

namespace headway::jinja {
namespace {

using Kind = Value::Kind;

// So that no product of two overflows.
constexpr int64_t kLargestInteger = (int64_t{1} << 31) - 1;

bool has_key(const Value& table, const Value& key) {
  return key.kind == Kind::text && std::ranges::count(table.members->keys, key.text->bytes) > 0;
}

bool are_equal(const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return a.number == b.number;
  if (a.kind != b.kind) return false;
  if (a.kind == Kind::text || a.kind == Kind::function) return a.text->bytes == b.text->bytes;
  if (a.members == b.members) return true;
  if (a.kind == Kind::list)
    return std::ranges::equal(a.members->values, b.members->values, are_equal);
  return a.kind == Kind::table && length_of(a) == length_of(b) &&
         std::ranges::all_of(items_of(a), [&](const Value& key) {
           return has_key(b, key) && are_equal(member_of(a, key), member_of(b, key));
         });
}

bool is_within(const Value& item, const Value& whole) {
  if (whole.kind == Kind::text)
    return whole.text->bytes.find(as_text(item).bytes) != std::string::npos;
  return std::ranges::any_of(items_of(whole),
                             [&](const Value& one) { return are_equal(one, item); });
}

std::strong_ordering order_of(const Value& a, const Value& b) {
  return a.kind == Kind::text ? a.text->bytes <=> as_text(b).bytes
                              : as_integer(a) <=> as_integer(b);
}

Value calculate(std::string_view symbol, int64_t a, int64_t b) {
  if (std::min(a, b) < -kLargestInteger || std::max(a, b) > kLargestInteger)
    refuse_use("too large a number");
  if (symbol == "+" || symbol == "-") return integer_value(symbol == "+" ? a + b : a - b);
  if (symbol == "*") return integer_value(a * b);
  if (symbol != "//" && symbol != "%") refuse_use(fmt::format("the operator {}", symbol));
  if (b == 0) refuse_error("it divides by zero");
  const int64_t floor = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  return integer_value(symbol == "%" ? a - floor * b : floor);
}

// Those of a slice of so many.
std::vector<int64_t> places_in(int64_t length, const Value& start, const Value& stop,
                               const Value& step) {
  const int64_t stride =
      step.kind == Kind::none ? 1 : std::clamp(as_integer(step), -kLargestInteger, kLargestInteger);
  if (stride == 0) refuse_error("a slice has a step of 0");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool is_low) {
    if (given.kind == Kind::none) return is_low ? lowest : lowest + length;
    return std::clamp(as_integer(given) + (given.number < 0 ? length : 0), lowest, lowest + length);
  };
  const int64_t end = bound(stop, stride < 0);
  std::vector<int64_t> places;
  for (int64_t at = bound(start, stride > 0); stride > 0 ? at < end : at > end; at += stride)
    places.push_back(at);
  return places;
}

}  // namespace

Value member_of(const Value& owner, const Value& key) {
  if (!owner.is_defined()) refuse_error("it reads a member of " + describe(owner));
  if ((owner.kind == Kind::table || owner.kind == Kind::space) && has_key(owner, key)) {
    const std::vector<std::string>& keys = owner.members->keys;
    return owner.members->values[std::ranges::find(keys, key.text->bytes) - keys.begin()];
  }
  if ((owner.kind == Kind::list || owner.kind == Kind::text) && key.is_number()) {
    const int64_t length = length_of(owner);
    const int64_t at = key.number + (key.number < 0 ? length : 0);
    if (at >= 0 && at < length) {
      return owner.kind == Kind::list
                 ? owner.members->values[at]
                 : slice_of(owner, integer_value(at), integer_value(at + 1), none_value());
    }
  }
  return key.kind == Kind::text ? undefined_value(key.text->bytes) : Value();
}

Value slice_of(const Value& owner, const Value& start, const Value& stop, const Value& step) {
  if (owner.kind == Kind::list) {
    std::vector<Value> chosen;
    for (const int64_t at : places_in(length_of(owner), start, stop, step))
      chosen.push_back(owner.members->values[at]);
    return list_value(std::move(chosen));
  }
  const Text& text = as_text(owner);
  const std::vector<size_t> starts = character_starts(text.bytes);
  Text chosen;
  for (const int64_t at : places_in(std::ssize(starts) - 1, start, stop, step))
    chosen.append(text.part(starts[at], starts[at + 1] - starts[at]));
  return text_value(std::move(chosen));
}

Value operate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==" || symbol == "!=")
    return truth_value(are_equal(left, right) == (symbol == "=="));
  if (symbol == "in" || symbol == "not in")
    return truth_value(is_within(left, right) == (symbol == "in"));
  if (symbol == "<" || symbol == ">=")
    return truth_value(std::is_lt(order_of(left, right)) == (symbol == "<"));
  if (symbol == ">" || symbol == "<=")
    return truth_value(std::is_gt(order_of(left, right)) == (symbol == ">"));
  if (symbol == "~" || (symbol == "+" && left.kind == Kind::text && right.kind == Kind::text)) {
    Text both = to_text(left);
    both.append(to_text(right));
    return text_value(std::move(both));
  }
  if (symbol == "+" && left.kind == Kind::list && right.kind == Kind::list) {
    std::vector<Value> both = left.members->values;
    both.insert(both.end(), right.members->values.begin(), right.members->values.end());
    return list_value(std::move(both));
  }
  if (!left.is_number() || !right.is_number())
    refuse_use(fmt::format("{} between {} and {}", symbol, describe(left), describe(right)));
  return calculate(symbol, left.number, right.number);
}

}  // namespace headway::jinja
