#include "arch/builtins.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "graph/noise.h"
#include "graph/ops.h"
#include "graph/primitive.h"
#include "support/fail.h"

namespace headway {
namespace {

using Call = const BuiltinCall&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kWidestConvolution = 256;

Tensor position(BuildContext& context) {
  return iota(context.graph(), kTime, context.sizes().context, Role::time);
}

Tensor token_input(BuildContext& context, const char* name) {
  const Sizes& sizes = context.sizes();
  return context.graph().input(
      {name, InputKind::data, sequence_shape(sizes.batch, sizes.context), DType::int32});
}

// The first key that a query sees through a window of that many keys, or through none for 0.
Tensor first_key(BuildContext& context, int64_t window) {
  if (window == 0) return context.graph().constant(0);
  return position(context) - static_cast<double>(window - 1);
}

Dropout dropout_of(Call call, size_t argument) {
  const double rate = call.number(argument);
  if (rate < 0 || rate > 0.999)
    refuse("a dropout rate must be at least 0 and below 1, but is {}", rate);
  if (rate == 0 || call.context.mode() != Mode::training) return {};
  const Shape key_shape = Shape{}.with(kChannel, NoiseKey().size());
  return {rate,
          call.context.graph().input({kNoiseKeyInput, InputKind::data, key_shape, DType::int32}),
          call.context.new_noise_stream()};
}

Value param(Call call) {
  const auto* const list = std::get_if<NumberList>(call.arguments.data());
  if (list == nullptr || list->empty() || list->size() > 3) {
    refuse("a parameter's shape is a list of one to three lengths, as in param([width])");
  }
  std::vector<int64_t> dims;
  for (const double length : *list) dims.push_back(as_integer(length, "a parameter's length", 1));
  const Initial initial{call.number(1), call.number(2), call.number(3) != 0};
  if (!std::isfinite(initial.mean) || !std::isfinite(initial.deviation) || initial.deviation < 0) {
    refuse("a parameter needs a finite mean and a finite std of 0 or more, not {} and {}",
           initial.mean, initial.deviation);
  }
  const double rate = call.number(4);
  if (rate < 0 || std::isinf(rate))
    refuse("{} must be finite and 0 or more, not {}", call.what(4), rate);
  return call.context.parameter(dims, initial, rate, "");
}

Tensor shift_in_time(Tensor x, int64_t steps) {
  if (x.shape().roles[kTime] != Role::time)
    refuse("{} has no time axis to move along", to_string(x.shape()));
  return shift(x, steps);
}

// Each tap is a parameter of its own, so that an optimiser scales it on its own.
Value dconv(Call call) {
  const Tensor x = call.tensor(0);
  const int64_t taps = call.integer(1, 1);
  if (taps > kWidestConvolution)
    refuse("a convolution has at most {} taps, not {}", kWidestConvolution, taps);
  std::vector<int64_t> dims = {x.shape().width()};
  if (x.shape()[kHead] > 1) dims.insert(dims.begin(), x.shape()[kHead]);
  Tensor sum = call.context.graph().constant(0);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Initial initial{.mean = tap == 0 ? 0.5 : 0.5 / static_cast<double>(taps)};
    sum = sum + shift_in_time(x, tap) *
                    call.context.parameter(dims, initial, 1, fmt::format("tap{}", tap));
  }
  return sum;
}

Value attend(Call call) {
  const bool causal = call.number(7) != 0;
  const Tensor keys = call.tensor(1);
  const Tensor last =
      causal ? position(call.context)
             : call.context.graph().constant(static_cast<double>(keys.shape()[kTime] - 1));
  return attention({call.tensor(0), keys, call.tensor(2),
                    first_key(call.context, call.integer(6, 0)), last, call.number(3),
                    call.tensor(4), dropout_of(call, 5)});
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
  const auto* const message = std::get_if<std::string>(&call.arguments[1]);
  if (message == nullptr) refuse("{} must be a text in double quotes", call.what(1));
  if (call.number(0) == 0) refuse("{}", *message);
  return 1.0;
}

std::vector<Builtin> make_builtins() {
  constexpr int64_t kAnyInteger = -1'000'000'000;
  // clang-format off
  std::vector<Builtin> all = {
      {"param", {{"shape"}, {"mean", 0}, {"std", 0}, {"truncated", 0}, {"rate", 1}}, param},
      {"channels", {{"x"}}, [](Call c) { return static_cast<double>(c.tensor(0).shape().width()); }},
      {"position", {}, [](Call c) { return position(c.context); }},
      {"key_position", {}, [](Call c) {
         return iota(c.context.graph(), kChannel, c.context.sizes().context, Role::key_time);
       }},
      {"range", {{"count"}}, [](Call c) { return iota(c.context.graph(), kChannel, c.integer(0, 1)); }},
      {"sum", {{"x"}}, [](Call c) { return row_sum(c.tensor(0)); }},
      {"row_max", {{"x"}}, [](Call c) { return row_max(c.tensor(0)); }},
      {"softmax", {{"x"}}, [](Call c) { return softmax(c.tensor(0)); }},
      {"matmul", {{"x"}, {"weight"}, {"transposed", 0}},
       [](Call c) { return linear(c.tensor(0), c.tensor(1), c.number(2) != 0); }},
      {"lookup", {{"table"}, {"rows"}}, [](Call c) { return gather(c.tensor(0), c.tensor(1)); }},
      {"take", {{"x"}, {"columns"}}, [](Call c) { return take(c.tensor(0), c.tensor(1)); }},
      {"slice", {{"x"}, {"start"}, {"length"}}, [](Call c) {
         return window(c.tensor(0), kChannel, c.integer(1, kAnyInteger), c.integer(2, 1));
       }},
      {"concat", {{"x"}, {"y"}}, [](Call c) { return concatenate(c.tensor(0), c.tensor(1), kChannel); }},
      {"split_heads", {{"x"}, {"heads"}}, [](Call c) { return split_heads(c.tensor(0), c.integer(1, 1)); }},
      {"merge_heads", {{"x"}}, [](Call c) { return merge_heads(c.tensor(0)); }},
      {"shift", {{"x"}, {"steps"}}, [](Call c) { return shift_in_time(c.tensor(0), c.integer(1, kAnyInteger)); }},
      {"dconv", {{"x"}, {"taps"}}, dconv},
      {"scores", {{"q"}, {"k"}}, [](Call c) { return scores(c.tensor(0), c.tensor(1)); }},
      {"mask", {{"scores"}, {"fill", -kInfinity}, {"window", 0}}, [](Call c) {
         return mask(c.tensor(0), first_key(c.context, c.integer(2, 0)), position(c.context), c.number(1));
       }},
      {"mix", {{"weights"}, {"v"}}, [](Call c) { return mix(c.tensor(0), c.tensor(1)); }},
      {"attention", {{"q"}, {"k"}, {"v"}, {"scale", 1}, {"bias", 0}, {"dropout", 0}, {"window", 0}, {"causal", 1}},
       attend},
      {"drop", {{"x"}, {"rate"}}, [](Call c) { return dropout(c.tensor(0), dropout_of(c, 1)); }},
      {"cross_entropy", {{"logits"}, {"targets"}, {"z_loss", 0}},
       [](Call c) { return cross_entropy(c.tensor(0), c.tensor(1), c.number(2)); }},
      {"stack", {{"x"}, {"pattern"}}, stack},
      {"require", {{"condition"}, {"message"}}, require},
  };
  // clang-format on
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
      {"inf", [](Context) { return Value(kInfinity); }},
      {"vocab", [](Context c) { return Value(static_cast<double>(c.sizes().vocab)); }},
      {"context", [](Context c) { return Value(static_cast<double>(c.sizes().context)); }},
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

const Builtin* find_builtin(std::string_view name) {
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
