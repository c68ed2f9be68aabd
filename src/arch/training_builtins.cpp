// The built-ins that shape training: parameters, noise, extra losses, and updates without
// gradients.
#include <algorithm>
#include <cmath>

#include "arch/builtins.h"
#include "base/fail.h"
#include "graph/noise.h"
#include "graph/ops.h"

namespace headway {
namespace {

using Call = const BuiltinCall&;

bool is_training(Call call) { return call.context.mode() == Mode::training; }

Tensor noise_key_input(Graph& graph, const char* name = kNoiseKeyInput) {
  const Shape shape = Shape{}.with(kChannel, NoiseKey().size());
  return graph.input({name, InputKind::data, shape, DType::int32});
}

// Noise without a batch axis is drawn once for a step, however its batch is split.
Tensor noise_key_for(BuildContext& context, const Shape& shape) {
  const bool split = context.sizes().micro_batches * context.sizes().ranks > 1;
  const bool shared = split && shape.roles[kBatch] != Role::batch;
  return noise_key_input(context.graph(), shared ? kSharedNoiseKeyInput : kNoiseKeyInput);
}

std::vector<int64_t> dims_of(const Value& shape) {
  const auto* const list = std::get_if<NumberList>(&shape);
  if (list == nullptr || list->empty() || list->size() > 3) {
    refuse("a shape is a list of one to three lengths, as in param([width])");
  }
  std::vector<int64_t> dims;
  for (const double length : *list) dims.push_back(as_integer(length, "a parameter's length", 1));
  return dims;
}

Value param(Call call) {
  const Initial initial{call.number(1), call.number(2), call.number(3) != 0};
  if (!std::isfinite(initial.mean) || !std::isfinite(initial.deviation) || initial.deviation < 0) {
    refuse("a parameter needs a finite mean and a finite std of 0 or more, not {} and {}",
           initial.mean, initial.deviation);
  }
  Input input{.initial = initial,
              .rate = call.number(4),
              .sparse = call.number(6) != 0,
              .decays = call.number(7) != 0};
  if (input.rate < 0 || std::isinf(input.rate))
    refuse("{} must be finite and 0 or more, not {}", call.what(4), input.rate);
  if (!std::holds_alternative<double>(call.arguments[5])) input.optimizer = call.text(5);
  std::vector<int64_t> dims = dims_of(call.arguments[0]);
  if (const int64_t branches = call.context.branches(); branches > 1) {
    input.decays = input.decays && dims.size() > 1;
    if (dims.size() < 3) dims.insert(dims.begin(), 1);
    dims[0] *= branches;
  }
  return call.context.parameter(dims, input, "");
}

Value uniform(Call call) {
  Graph& graph = call.context.graph();
  const Shape& shape = call.tensor(0).shape();
  if (!is_training(call)) return broadcast(graph.constant(0.5), shape);
  return random_uniform(noise_key_for(call.context, shape), shape, call.context.new_noise_stream());
}

Value drop(Call call) {
  const Tensor x = call.tensor(0);
  Dropout noise = call.dropout(1);
  if (noise.rate > 0) noise.key = noise_key_for(call.context, x.shape());
  return dropout(x, noise);
}

// The most whole sequences, at least one, that divide the batch and hold at most `tokens`.
int64_t sequences_in_group(const Sizes& sizes, int64_t tokens) {
  int64_t sequences = std::clamp<int64_t>(tokens / sizes.context, 1, sizes.batch);
  while (sizes.batch % sequences != 0) --sequences;
  return sequences;
}

Tensor for_each_token(Call call, size_t argument) {
  const Sizes& sizes = call.context.sizes();
  return broadcast(call.tensor(argument), sequence_shape(sizes.batch, sizes.context));
}

Value group_mean(Call call) {
  const Tensor x = merge_heads(for_each_token(call, 0));
  const Sizes& sizes = call.context.sizes();
  const int64_t sequences = sequences_in_group(sizes, call.integer(1, 1));
  const int64_t tokens = sequences * sizes.context;
  const Shape groups{{sizes.batch / sequences, tokens, 1, x.shape().width()}};
  const Tensor mean =
      sum_to(reshape(x, groups), groups.with(kTime, 1)) / static_cast<double>(tokens);
  return reshape(broadcast(mean, groups), for_each_token(call, 0).shape());
}

Value within_capacity(Call call) {
  const Tensor choice = for_each_token(call, 0);
  const int64_t experts = call.integer(1, 1);
  const double factor = call.number(2);
  if (factor <= 0) refuse("{} must be above 0, not {}", call.what(2), factor);
  if (!is_training(call)) return choice;
  const Sizes& sizes = call.context.sizes();
  const int64_t sequences = sequences_in_group(sizes, call.integer(3, 1));
  const auto tokens = static_cast<double>(sequences * sizes.context);
  const double capacity =
      std::max(4.0, std::min(tokens, tokens * factor / static_cast<double>(experts)));
  const int64_t queues = experts * (sizes.batch / sequences);
  if (static_cast<double>(queues) * capacity > kIndexLimit)
    refuse("the experts have room for more than {} tokens; lower the capacity or the batch",
           kIndexLimit);

  const Tensor row = iota(call.context.graph(), kBatch, sizes.batch, Role::batch);
  const Tensor group = apply(Op::floor, (row + 0.5) / static_cast<double>(sequences));
  const Tensor slot =
      route(choice + group * static_cast<double>(experts), queues, static_cast<int64_t>(capacity));
  return select(less(slot, 0), -1, choice);
}

Value tally(Call call) {
  const Tensor rows = for_each_token(call, 1);
  return scatter(broadcast(call.tensor(0), rows.shape()), rows,
                 plain_shape(dims_of(call.arguments[2])));
}

Value update(Call call) {
  Graph& graph = call.context.graph();
  const Tensor target = call.tensor(0);
  if (target.op() != Op::input || graph.input_of(target.id).rate != 0)
    refuse("only a param with rate = 0 can be updated; an optimiser moves the others");
  const std::string name = graph.input_of(target.id).name;
  const Tensor value = broadcast(call.tensor(1), target.shape());
  if (value.shape() != target.shape())
    refuse("{} has the shape {}, not {}", name, to_string(target.shape()),
           to_string(value.shape()));
  substitute(value, [&](Tensor x) {
    if (x.op() == Op::scatter) return x;
    if (x.op() == Op::input && graph.input_of(x.id).kind != InputKind::parameter)
      refuse("an update may see the batch only through 'tally', which adds up over all its parts");
    return Tensor{};
  });
  if (std::ranges::count(graph.updates(), name, &NamedNode::name) > 0)
    refuse("{} is updated twice; combine the two", name);
  if (is_training(call)) graph.set_update(target, value);
  return 1.0;
}

Value truths(Call call) {
  const Shape rows = Shape{}.with(kBatch, call.context.sizes().batch, Role::batch);
  return call.context.graph().input(
      {kTruthsInput, InputKind::data, rows.with(kChannel, call.integer(0, 1))});
}

Value add_loss(Call call) {
  const Tensor loss = for_each_token(call, 0);
  if (loss.shape()[kHead] * loss.shape().width() != 1)
    refuse("a loss is one number for each token, not {}", to_string(loss.shape()));
  if (is_training(call)) call.context.effects().losses.push_back(loss);
  return 1.0;
}

Value report(Call call) {
  const std::string& name = call.text(0);
  if (name.empty() ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
    refuse("{} may hold only small letters, digits and '_'", call.what(0));
  const Tensor x = call.tensor(1);
  if (is_training(call))
    call.context.effects().gauges[name].push_back(sum_all(x) /
                                                  static_cast<double>(x.shape().size()));
  return 1.0;
}

}  // namespace

Dropout BuiltinCall::dropout(size_t i) const {
  const double rate = number(i);
  if (rate < 0 || rate > 0.999)
    refuse("a dropout rate must be at least 0 and below 1, but is {}", rate);
  if (rate == 0 || context.mode() != Mode::training) return {};
  return {rate, noise_key_input(context.graph()), context.new_noise_stream()};
}

std::vector<Builtin> training_builtins() {
  // clang-format off
  return {
      {"param", {{"shape"}, {"mean", 0}, {"std", 0}, {"truncated", 0}, {"rate", 1}, {"optimizer", 0},
                 {"sparse", 0}, {"decay", 1}}, param},
      {"drop", {{"x"}, {"rate"}}, drop},
      {"uniform", {{"like"}}, uniform},
      {"group_mean", {{"x"}, {"group"}}, group_mean},
      {"within_capacity", {{"choice"}, {"experts"}, {"factor"}, {"group"}}, within_capacity},
      {"tally", {{"x"}, {"rows"}, {"shape"}}, tally},
      {"update", {{"target"}, {"value"}}, update},
      {"truths", {{"count"}}, truths},
      {"add_loss", {{"x"}}, add_loss},
      {"report", {{"name"}, {"x"}}, report},
  };
  // clang-format on
}

}  // namespace headway
