#include "graph/composites.h"

#include <limits>

#include "base/fail.h"
#include "graph/ops.h"

namespace headway {
namespace {

// The first query of every group attends, then the second, and so on. So the keys and values are
// never copied, and a decoder keeps them once.
Tensor grouped_attention(AttentionOperands operands) {
  const Shape shape = operands.queries.shape();
  const int64_t groups = operands.keys.shape()[kHead];
  const int64_t members = shape[kHead] / groups;
  if (members * groups != shape[kHead])
    refuse("{} heads of queries cannot share {} heads of keys evenly", shape[kHead], groups);
  if (operands.distance_keys || (operands.bias && operands.bias.shape()[kHead] > 1))
    refuse("heads that share their keys cannot have distances, or a bias for each");
  const Tensor side_by_side =
      reshape(operands.queries, shape.with(kHead, groups).with(kChannel, members * shape.width()));
  const int64_t width = operands.values.shape().width();
  Tensor all;
  for (int64_t i = 0; i < members; ++i) {
    operands.queries = window(side_by_side, kChannel, i * shape.width(), shape.width());
    const Tensor placed = window(attention(operands), kChannel, -i * width, members * width);
    all = all ? all + placed : placed;
    operands.dropout.stream += int64_t{1}
                               << 20;  // beyond any model's own, so that each has its noise
  }
  return split_heads(all, members);
}

}  // namespace

Tensor dropout(Tensor x, const Dropout& noise) {
  if (noise.rate == 0) return x;
  const Tensor draw = random_uniform(noise.key, x.shape(), noise.stream);
  // Rounded here, so that float32 and float64 back ends drop the same elements.
  const double rate = static_cast<float>(noise.rate);
  return x * select(less(draw, rate), 0, 1 / (1 - rate));
}

Tensor softmax(Tensor x) {
  const Tensor top = apply(Op::detach, maximum(row_max(x), -1e30));
  const Tensor weights = apply(Op::exp, x - top);
  return weights * (1 / maximum(row_sum(weights), 1e-10));
}

Tensor argmax(Tensor x) {
  const Tensor column = iota(*x.graph, kChannel, x.shape().width());
  return -row_max(select(equal(x, row_max(x)), -column, -kIndexLimit));
}

Tensor attention(const AttentionOperands& operands) {
  if (const int64_t groups = operands.keys.shape()[kHead];
      groups > 1 && groups < operands.queries.shape()[kHead])
    return grouped_attention(operands);
  Tensor logits = scores(operands.queries, operands.keys);
  if (operands.distance_keys) {
    const int64_t keys = logits.shape().width();
    const Tensor key = iota(*logits.graph, kChannel, keys, Role::key_time);
    logits = logits + take(scores(operands.distance_queries, operands.distance_keys),
                           key + (static_cast<double>(keys - 1) - broadcast(operands.last, {})));
  }
  logits = logits * operands.scale;
  if (operands.bias) logits = logits + operands.bias;
  logits = mask(logits, operands.first, operands.last, -std::numeric_limits<double>::infinity());
  return mix(dropout(softmax(logits), operands.dropout), operands.values);
}

Tensor cross_entropy(Tensor logits, Tensor targets, double z_loss) {
  targets = apply(Op::to_index, targets);
  const Tensor top = apply(Op::detach, row_max(logits));
  const Tensor log_total = apply(Op::log, row_sum(apply(Op::exp, logits - top))) + top;
  const Tensor loss = log_total - take(logits, targets);
  return select(less(targets, 0), 0, z_loss == 0 ? loss : loss + z_loss * (log_total * log_total));
}

Tensor replace_target(Tensor logits, Tensor targets, Tensor own) {
  const Tensor column = iota(*logits.graph, kChannel, logits.shape().width());
  return select(equal(column, apply(Op::to_index, targets)), own, logits);
}

Tensor reorder_rows(Tensor state, Tensor order) {
  const Shape& shape = state.shape();
  const Shape flat = Shape{}.with(kBatch, shape).with(kChannel, shape.size() / shape[kBatch]);
  return reshape(gather(reshape(state, flat), order), shape);
}

}  // namespace headway
