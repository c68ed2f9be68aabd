// The built-ins that look along time: positions, convolution, attention, memory and the scan.
#include <cmath>
#include <limits>

#include "arch/builtins.h"
#include "base/fail.h"
#include "graph/causality.h"
#include "graph/ops.h"

namespace headway {
namespace {

using Call = const BuiltinCall&;

constexpr int64_t kWidestConvolution = 256;

Tensor position(BuildContext& context) {
  return iota(context.graph(), kTime, context.sizes().context, Role::time);
}

Tensor past(BuildContext& context) {
  const Shape per_row = Shape{}.with(kBatch, context.sizes().batch, Role::batch);
  return context.graph().input({kPastInput, InputKind::data, per_row, DType::int32});
}

bool in_source(Tensor x) { return x.shape().roles[kTime] == Role::padded_time; }

Tensor position_in(BuildContext& context, Tensor x) {
  return in_source(x) ? iota(context.graph(), kTime, x.shape()[kTime], Role::padded_time)
                      : position(context);
}

Value source_tokens(Call call) {
  const Sizes& sizes = call.context.sizes();
  return call.context.graph().input(
      {kSourceInput, InputKind::data,
       sequence_shape(sizes.batch, sizes.source_steps(), 1, Role::padded_time), DType::int32});
}

Tensor source_length(BuildContext& context) {
  const Shape per_row = Shape{}.with(kBatch, context.sizes().batch, Role::batch);
  return context.graph().input({kSourceLengthInput, InputKind::data, per_row, DType::int32});
}

// Every query sees all of the source but its padding.
std::pair<Tensor, Tensor> visible_source(BuildContext& context, int64_t window) {
  if (window > 0) refuse("attention to the source has no window; leave that out");
  return {context.graph().constant(0), source_length(context) - 1};
}

// The first and the last of `keys` keys that each query sees, through a window of that many or
// through none for 0. Keys beyond the context are a memory, which may not be full yet.
std::pair<Tensor, Tensor> visible_keys(BuildContext& context, int64_t keys, int64_t window) {
  const auto memory = static_cast<double>(std::max<int64_t>(keys - context.sizes().context, 0));
  const Tensor last = position(context) + memory;
  const Tensor oldest = memory > 0 ? memory - past(context) : context.graph().constant(0);
  return {window == 0 ? oldest : maximum(oldest, last - static_cast<double>(window - 1)), last};
}

Tensor in_time(Tensor x) {
  if (x.shape().roles[kTime] == Role::plain)
    refuse("{} has no time axis to move along", to_string(x.shape()));
  return x;
}

Value shifted(Call call) {
  const Tensor x = in_time(call.tensor(0));
  const int64_t steps = call.integer(1, kAnyInteger);
  if (!in_source(x) || steps >= 0) return shift(x, steps);
  return shift(select(less(position_in(call.context, x), source_length(call.context)), x, 0),
               steps);
}

Value source_sum(Call call) {
  const Tensor x = call.tensor(0);
  if (!in_source(x))
    refuse("{} must run along source(), and {} does not", call.what(0), to_string(x.shape()));
  const Tensor real = select(less(position_in(call.context, x), source_length(call.context)), x, 0);
  return sum_to(real, real.shape().with(kTime, 1));
}

Value key_position(Call call) {
  const Tensor keys = call.tensor(0);
  return iota(call.context.graph(), kChannel,
              in_source(keys) ? keys.shape()[kTime] : call.context.sizes().context, Role::key_time);
}

int64_t taps_of(Call call) {
  const int64_t taps = call.integer(1, 1);
  if (taps > kWidestConvolution)
    refuse("a convolution has at most {} taps, not {}", kWidestConvolution, taps);
  return taps;
}

// The sum over the taps of weigh(shifted x, weights). Each tap is a parameter of its own, so that
// an optimiser scales it on its own, and each head has its own part of it.
template <typename InitialOf, typename Weigh>
Tensor convolve(Call call, std::vector<int64_t> dims, const InitialOf& initial_of,
                const Weigh& weigh) {
  const Tensor x = call.tensor(0);
  if (x.shape()[kHead] > 1) dims.insert(dims.begin(), x.shape()[kHead]);
  Tensor sum = call.context.graph().constant(0);
  for (int64_t tap = 0; tap < taps_of(call); ++tap) {
    const Tensor weights =
        call.context.parameter(dims, {.initial = initial_of(tap)}, fmt::format("tap{}", tap));
    sum = sum + weigh(shift(x, tap), weights);
  }
  return sum;
}

Value conv(Call call) {
  const int64_t inputs = in_time(call.tensor(0)).shape().width();
  const double deviation = 1 / std::sqrt(static_cast<double>(inputs * taps_of(call)));
  return convolve(
      call, {inputs, call.integer(2, 1)},
      [&](int64_t) {
        return Initial{0, deviation};
      },
      [](Tensor x, Tensor weights) { return linear(x, weights); });
}

Value dconv(Call call) {
  const int64_t width = in_time(call.tensor(0)).shape().width();
  const auto taps = static_cast<double>(taps_of(call));
  const double deviation = call.number(2);
  if (deviation < 0 || std::isinf(deviation))
    refuse("{} must be finite and 0 or more", call.what(2));
  const auto initial_of = [&](int64_t tap) {
    return deviation > 0 ? Initial{0, deviation, true} : Initial{tap == 0 ? 0.5 : 0.5 / taps};
  };
  return convolve(call, {width}, initial_of, [](Tensor x, Tensor weights) { return x * weights; });
}

Value attend(Call call) {
  const Tensor keys = call.tensor(1);
  const int64_t count = keys.shape()[kTime];
  auto [first, last] = in_source(keys) ? visible_source(call.context, call.integer(6, 0))
                                       : visible_keys(call.context, count, call.integer(6, 0));
  if (call.number(7) == 0 && !in_source(keys))
    last = call.context.graph().constant(static_cast<double>(count - 1));
  AttentionOperands operands{call.tensor(0), keys,           call.tensor(2), first,
                             last,           call.number(3), call.tensor(4), call.dropout(5)};
  if (call.tensor(8).constant() != 0.0 || call.tensor(9).constant() != 0.0) {
    operands.distance_queries = call.tensor(8);
    operands.distance_keys = call.tensor(9);
    if (operands.distance_keys.shape()[kTime] != count) {
      refuse("{} needs a row for each of the {} keys; make it from distances({})", call.what(9),
             count, count);
    }
  }
  return attention(operands);
}

Value mask_later_keys(Call call) {
  const Tensor x = call.tensor(0);
  const auto [first, last] =
      in_source(x) || in_source(call.tensor(3))
          ? visible_source(call.context, call.integer(2, 0))
          : visible_keys(call.context, x.shape().width(), call.integer(2, 0));
  return mask(x, first, last, call.number(1));
}

bool has_keys(Tensor x) { return x.shape().roles[kChannel] == Role::key_time; }

Value as_keys(Call call) {
  const Tensor x = call.tensor(0);
  if (has_keys(x)) return x;
  const int64_t keys = call.context.sizes().context;
  return broadcast(x.shape().width() == 1 ? x : window(x, kChannel, 0, keys),
                   Shape{}.with(kChannel, keys, Role::key_time));
}

Value triangle(Call call) {
  Graph& graph = call.context.graph();
  const Tensor x = call.tensor(0);
  const int64_t width = x.shape().width();
  if (!has_keys(x)) return select(less(position(call.context), iota(graph, kChannel, width)), 0, x);
  if (later_keys_are_zero(graph, x.id)) return x;
  const auto [first, last] = visible_keys(call.context, width, 0);
  return mask(x, first, last, 0);
}

// The state holds every lane of this rank's batch, so that it does not depend on how that is split.
Value with_memory(Call call) {
  BuildContext& context = call.context;
  Graph& graph = context.graph();
  const Sizes& sizes = context.sizes();
  const Tensor x = call.tensor(0);
  const int64_t length = call.integer(1, 0);
  const Shape segment = sequence_shape(sizes.batch, sizes.context, x.shape().width());
  if (x.shape() != segment)
    refuse("a memory keeps one vector for each token, not {}; split the heads afterwards",
           to_string(x.shape()));
  if (length == 0) return x;
  const int64_t lanes = sizes.batch * sizes.micro_batches;
  if (static_cast<double>(lanes * length) > kIndexLimit)
    refuse("a memory holds at most {} tokens over all its rows", kIndexLimit);

  const std::string owner = context.mode() == Mode::training ? "training" : std::to_string(lanes);
  const Tensor state = graph.input(
      {fmt::format("{}{}/{}", kMemoryPrefix, owner, graph.updates().size()), InputKind::state,
       sequence_shape(lanes, length, segment.width(), Role::source_time)});
  Tensor lane = iota(graph, kBatch, sizes.batch, Role::batch);
  if (sizes.micro_batches > 1) lane = lane + micro_batch(graph) * static_cast<double>(sizes.batch);
  const Tensor slot = iota(graph, kTime, length, Role::source_time);
  const Tensor rows = lane * static_cast<double>(length) + slot;
  const Tensor memory =
      gather(state, select(less(slot + past(context), static_cast<double>(length)), -1, rows));

  Tensor kept = reshape(window(x, kTime, sizes.context - length, length), memory.shape());
  if (length > sizes.context) kept = kept + window(memory, kTime, sizes.context, length);
  graph.set_update(state, put(state, kept, rows));
  return join(memory, x);
}

Value without_memory(Call call) {
  const Tensor x = call.tensor(0);
  if (x.op() == Op::join) return x.operand(1);
  if (x.shape().roles[kTime] != Role::time)
    refuse(
        "the memory can be dropped only after steps that treat each token alone, such as a norm");
  return x;
}

Value distances(Call call) {
  const int64_t count = call.integer(0, 1);
  return static_cast<double>(count - 1) -
         iota(call.context.graph(), kTime, count, Role::source_time);
}

}  // namespace

std::vector<Builtin> sequence_builtins() {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // clang-format off
  return {
      {"source", {}, source_tokens},
      {"in_source", {{"x"}}, [](Call c) { return in_source(c.tensor(0)) ? 1.0 : 0.0; }},
      {"source_sum", {{"x"}}, source_sum},
      {"position", {{"of", 0}}, [](Call c) { return position_in(c.context, c.tensor(0)); }},
      {"key_position", {{"of", 0}}, key_position},
      {"distances", {{"count"}}, distances},
      {"shift", {{"x"}, {"steps"}}, shifted},
      {"dconv", {{"x"}, {"taps"}, {"std", 0}}, dconv},
      {"conv", {{"x"}, {"taps"}, {"outputs"}}, conv},
      {"as_keys", {{"x"}}, as_keys},
      {"triangle", {{"x"}}, triangle},
      {"scan", {{"gate"}, {"x"}}, [](Call c) { return in_time(scan(c.tensor(0), c.tensor(1))); }},
      {"scores", {{"q"}, {"k"}}, [](Call c) { return scores(c.tensor(0), c.tensor(1)); }},
      {"mask", {{"scores"}, {"fill", -kInfinity}, {"window", 0}, {"keys", 0}}, mask_later_keys},
      {"mix", {{"weights"}, {"v"}}, [](Call c) { return mix(c.tensor(0), c.tensor(1)); }},
      {"attention", {{"q"}, {"k"}, {"v"}, {"scale", 1}, {"bias", 0}, {"dropout", 0}, {"window", 0},
                     {"causal", 1}, {"distance_q", 0}, {"distance_k", 0}}, attend},
      {"with_memory", {{"x"}, {"length"}}, with_memory},
      {"without_memory", {{"x"}}, without_memory},
  };
  // clang-format on
}

}  // namespace headway
