#include "arch/builtins.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <sstream>

#include "arch/branches.h"
#include "base/fail.h"
#include "base/words.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

using Call = const BuiltinCall&;

Tensor token_input(BuildContext& context, const char* name) {
  const Sizes& sizes = context.sizes();
  return context.graph().input(
      {name, InputKind::data, sequence_shape(sizes.batch, sizes.context), DType::int32});
}

Value stack(Call call) {
  const auto* const blocks = std::get_if<Pattern>(&call.arguments[1]);
  if (blocks == nullptr) {
    refuse(
        "stack needs a layer pattern, but got {}; a pattern is a definition named 'layers' or "
        "ending in '_layers'",
        describe(call.arguments[1]));
  }
  return call.context.stack(call.arguments[0], *blocks);
}

Value require(Call call) {
  const std::string& message = call.text(1);
  if (call.number(0) == 0) refuse("{}", message);
  return 1.0;
}

Value choose(Call call) {
  std::vector<std::string> names;
  std::istringstream listed(call.text(1));
  for (std::string name; listed >> name;) names.push_back(name);
  const auto* const name = std::get_if<std::string>(call.arguments.data());
  const auto found = name == nullptr ? names.end() : std::ranges::find(names, *name);
  if (found == names.end())
    refuse("{} is not one of the choices, which are {}", describe(call.arguments[0]), join(names));
  const auto* const values = std::get_if<NumberList>(&call.arguments[2]);
  if (values == nullptr) return static_cast<double>(found - names.begin());
  if (values->size() != names.size())
    refuse("there are {} choices but {} values; give one for each", names.size(), values->size());
  return (*values)[found - names.begin()];
}

Value item(Call call) {
  const auto* const values = std::get_if<NumberList>(call.arguments.data());
  const int64_t number = call.integer(1, 0);
  if (values == nullptr || number >= std::ssize(*values))
    refuse("item needs a list with more than {} numbers", number);
  return (*values)[number];
}

std::vector<Builtin> make_builtins() {
  // clang-format off
  std::vector<Builtin> all = {
      {"channels", {{"x"}}, [](Call c) { return static_cast<double>(c.tensor(0).shape().width()); }},
      {"range", {{"count"}}, [](Call c) { return iota(c.context.graph(), kChannel, c.integer(0, 1)); }},
      {"sum", {{"x"}}, [](Call c) { return row_sum(c.tensor(0)); }},
      {"row_max", {{"x"}}, [](Call c) { return row_max(c.tensor(0)); }},
      {"argmax", {{"x"}}, [](Call c) { return argmax(c.tensor(0)); }},
      {"softmax", {{"x"}}, [](Call c) { return softmax(c.tensor(0)); }},
      {"matmul", {{"x"}, {"weight"}, {"transposed", 0}},
       [](Call c) { return linear(c.tensor(0), c.tensor(1), c.number(2) != 0); }},
      {"expert_matmul", {{"x"}, {"weights"}, {"choice"}},
       [](Call c) { return expert_linear(c.tensor(0), c.tensor(1), c.tensor(2)); }},
      {"lookup", {{"table"}, {"rows"}}, [](Call c) { return gather(c.tensor(0), c.tensor(1)); }},
      {"take", {{"x"}, {"columns"}}, [](Call c) { return take(c.tensor(0), c.tensor(1)); }},
      {"nearest", {{"x"}, {"centroids"}}, [](Call c) { return nearest(c.tensor(0), c.tensor(1)); }},
      {"hash_pairs", {{"ids"}, {"previous"}, {"count"}, {"rows"}, {"heads"}}, [](Call c) {
         return hash_pairs(c.tensor(0), c.tensor(1), c.integer(2, 1), c.integer(3, 1), c.integer(4, 1));
       }},
      {"vocabulary", {}, [](Call c) {
         return iota(c.context.graph(), kTime, c.context.sizes().vocab, Role::source_time);
       }},
      {"slice", {{"x"}, {"start"}, {"length"}}, [](Call c) {
         return window(c.tensor(0), kChannel, c.integer(1, kAnyInteger), c.integer(2, 1));
       }},
      {"concat", {{"x"}, {"y"}}, [](Call c) { return concatenate(c.tensor(0), c.tensor(1), kChannel); }},
      {"split_heads", {{"x"}, {"heads"}}, [](Call c) { return split_heads(c.tensor(0), c.integer(1, 1)); }},
      {"merge_heads", {{"x"}}, [](Call c) { return join_heads(c.tensor(0), c.context.branches()); }},
      {"fit", {{"x"}, {"like"}, {"exactly", 0}},
       [](Call c) { return fit(c.tensor(0), c.tensor(1).shape(), c.number(2) != 0); }},
      // The evaluator runs this one, as `value` must not be evaluated first.
      {"branch", {{"count"}, {"value"}},
       [](Call) -> Value { refuse("branch takes a count and an expression, in that order"); }},
      {"cross_entropy", {{"logits"}, {"targets"}, {"z_loss", 0}},
       [](Call c) { return cross_entropy(c.tensor(0), c.tensor(1), c.number(2)); }},
      {"replace_target", {{"logits"}, {"targets"}, {"own"}},
       [](Call c) { return replace_target(c.tensor(0), c.tensor(1), c.tensor(2)); }},
      {"stack", {{"x"}, {"pattern"}}, stack},
      {"require", {{"condition"}, {"message"}}, require},
      {"choose", {{"name"}, {"names"}, {"values", 0}}, choose},
      {"item", {{"values"}, {"number"}}, item},
  };
  // clang-format on
  for (const auto& family : {sequence_builtins(), training_builtins()})
    all.insert(all.end(), family.begin(), family.end());
  for (const Primitive& entry : elementwise_primitives()) {
    if (entry.op == Op::broadcast || entry.op == Op::to_index) continue;  // the compiler's own
    std::vector<Builtin::Parameter> parameters = {{"x"}, {"y"}, {"z"}};
    parameters.resize(entry.arity);
    all.push_back({std::string(entry.name), parameters, [op = entry.op](Call c) {
                     return apply_elementwise(op, c.arguments, c.context.graph());
                   }});
  }
  return all;
}

const std::vector<Builtin>& builtins() {
  static const std::vector<Builtin> all = make_builtins();
  return all;
}

const std::map<std::string_view, Value (*)(BuildContext&)>& builtin_values() {
  using Context = BuildContext&;
  static const std::map<std::string_view, Value (*)(BuildContext&)> values = {
      {"true", [](Context) { return Value(1.0); }},
      {"false", [](Context) { return Value(0.0); }},
      {"pi", [](Context) { return Value(std::numbers::pi); }},
      {"inf", [](Context) { return Value(std::numeric_limits<double>::infinity()); }},
      {"vocab", [](Context c) { return Value(static_cast<double>(c.sizes().vocab)); }},
      {"context",
       [](Context c) {
         const Sizes& sizes = c.sizes();
         return Value(static_cast<double>(sizes.longest > 0 ? sizes.longest : sizes.context));
       }},
      {"end_of_document",
       [](Context c) { return Value(static_cast<double>(c.sizes().end_of_document)); }},
      {"training", [](Context c) { return Value(c.mode() == Mode::training ? 1.0 : 0.0); }},
      {"tokens", [](Context c) { return Value(token_input(c, kTokensInput)); }},
      {"targets", [](Context c) { return Value(token_input(c, kTargetsInput)); }},
      {"layer",
       [](Context c) {
         const std::optional<int> layer = c.layer();
         if (!layer) refuse("'layer' has a value only inside a block of a stack");
         return Value(static_cast<double>(*layer));
       }},
  };
  return values;
}

}  // namespace

std::string BuiltinCall::what(size_t i) const {
  return fmt::format("the '{}' of {}", builtin.parameters[i].name, builtin.name);
}

const std::string& BuiltinCall::text(size_t i) const {
  const auto* const given = std::get_if<std::string>(&arguments[i]);
  if (given == nullptr) refuse("{} must be a text in double quotes", what(i));
  return *given;
}

const Builtin* find_builtin(std::string_view name) {
  if (name.ends_with("@0")) name.remove_suffix(2);
  const auto found = std::ranges::find(builtins(), name, &Builtin::name);
  return found == builtins().end() ? nullptr : &*found;
}

bool is_builtin_value(std::string_view name) { return builtin_values().contains(name); }

Value builtin_value(std::string_view name, BuildContext& context) {
  return builtin_values().at(name)(context);
}

std::vector<std::string> builtin_names() {
  std::vector<std::string> names;
  for (const Builtin& builtin : builtins()) names.push_back(builtin.name);
  for (const auto& [name, value] : builtin_values()) names.emplace_back(name);
  return names;
}

}  // namespace headway
