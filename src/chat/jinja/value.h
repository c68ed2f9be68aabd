// A template's values, and the operators on them, as Python has them. There are no fractions.
#pragma once

#include <cstdint>
#include <memory>

#include "chat/jinja/text.h"

namespace headway::jinja {

struct Members;
struct Statement;

struct Value {
  enum class Kind : uint8_t {
    undefined,
    none,
    truth,
    integer,
    text,
    list,
    generator,  // a list that has no length, and is true even if it is empty
    table,
    space,  // of `namespace()`; the only kind that can be changed
    function,
  };

  Kind kind = Kind::undefined;
  int64_t number = 0;
  std::shared_ptr<const Text> text{};  // or the name of a function, or of what is undefined
  std::shared_ptr<Members> members{};
  const Statement* macro = nullptr;

  [[nodiscard]] bool is_defined() const { return kind != Kind::undefined; }
  [[nodiscard]] bool is_number() const { return kind == Kind::integer || kind == Kind::truth; }
};

struct Members {
  std::vector<std::string> keys{};  // of a table or a space
  std::vector<Value> values{};
  // With all that is within, so that no walk over a value is endless or too deep.
  int64_t weight = 0;
  int depth = 0;
  bool is_spent = false;  // of a generator
};

using Entries = std::vector<std::pair<std::string, Value>>;

Value undefined_value(const std::string& name);
Value none_value();
Value truth_value(bool truth);
Value integer_value(int64_t number);
Value text_value(Text text);
Value text_value(const std::string& own);
Value list_value(std::vector<Value> values, Value::Kind kind = Value::Kind::list);
Value table_value(const Entries& entries, Value::Kind kind = Value::Kind::table);
// Of a table or a space.
void set_member(const Value& owner, const std::string& key, const Value& value);

// For messages: "a list".
std::string describe(const Value& value);
// Its bytes and members, with theirs.
int64_t weight_of(const Value& value);

// These two throw if it is of another kind.
const Text& as_text(const Value& value);
int64_t as_integer(const Value& value);

bool is_true(const Value& value);
// As it is printed.
Text to_text(const Value& value);
// With a line for each member, if there is an `indent`.
Text to_json(const Value& value, std::optional<int64_t> indent);
// What a loop over it goes through.
std::vector<Value> items_of(const Value& value);
int64_t length_of(const Value& value);

// Of `owner[key]` or `owner.key`. Undefined if there is none.
Value member_of(const Value& owner, const Value& key);
// A bound that is left out is none.
Value slice_of(const Value& owner, const Value& start, const Value& stop, const Value& step);
// `symbol` is as it is written, such as "+" or "in". `and` and `or` are the renderer's.
Value operate(std::string_view symbol, const Value& left, const Value& right);

}  // namespace headway::jinja
