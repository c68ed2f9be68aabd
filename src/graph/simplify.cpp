#include "graph/simplify.h"

#include <algorithm>
#include <cmath>

#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

Tensor fold_constants(Graph& graph, const Node& node) {
  const auto scalar = primitive(node.op).scalar;
  if (scalar == nullptr || node.type != DType::float32 || node.shape != Shape{}) return {};
  Scalars values{};
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const std::optional<double> value = graph.tensor(node.operands[i]).constant();
    if (!value) return {};
    values[i] = *value;
  }
  const double value = scalar(values);
  return std::isnan(value) ? Tensor{} : graph.constant(value);  // NaN would equal no other node
}

// The tensor that `node` merely repeats, if any. x * 0 is not here: it would hide a NaN.
Tensor repeated_operand(const Node& node, Tensor x, Tensor y) {
  switch (node.op) {
    case Op::add:
    case Op::multiply: {
      const double neutral = node.op == Op::add ? 0 : 1;
      if (x.constant() == neutral) return y;
      return y.constant() == neutral ? x : Tensor{};
    }
    case Op::subtract: return y.constant() == 0.0 ? x : Tensor{};
    case Op::divide: return y.constant() == 1.0 ? x : Tensor{};
    case Op::maximum:
    case Op::minimum: return x == y ? x : Tensor{};
    case Op::negate: return x.op() == Op::negate ? x.operand(0) : Tensor{};
    case Op::abs:
    case Op::sign:
    case Op::floor:
    case Op::detach: return x.op() == node.op ? x : Tensor{};
    case Op::window: return node.attributes.index == 0 ? x : Tensor{};
    // These do nothing when they keep the shape and the type, which the caller checks.
    case Op::to_index:
    case Op::broadcast:
    case Op::reshape:
    case Op::row_sum:
    case Op::row_max:
    case Op::sum_rows: return x;
    default: return {};
  }
}

// window(a * b) = window(a) * b when b is the same along the axis. A window reads from memory, so
// this spares a convolution's gradient one stored product for each tap.
Tensor move_window_inwards(Graph& graph, const Node& node, Tensor product) {
  const int axis = node.attributes.axis;
  for (const size_t i : {0, 1}) {
    const Tensor factor = product.operand(1 - i);
    if (factor.op() == Op::input && factor.shape()[axis] == 1 &&
        factor.shape().roles[axis] == Role::plain && product.shape()[axis] > 1) {
      return graph.add(Op::window, {product.operand(i)}, node.attributes) * factor;
    }
  }
  return {};
}

bool works_on_each_step(const Node& node, const Shape& operand) {
  if (node.op == Op::reshape)
    return node.shape.with(kBatch, operand).with(kTime, operand) == node.shape;
  const Primitive& rules = primitive(node.op);
  return node.op == Op::linear || rules.kind == Kind::row_reduce ||
         (rules.scalar != nullptr && node.op != Op::broadcast && node.op != Op::to_index);
}

// f(join(a, b)) = join(f(a), f(b)). Then no gradient is worked out for a memory, and a decoder can
// project it once and not for every token.
Tensor move_join_outwards(Graph& graph, const Node& node) {
  const auto joined =
      std::ranges::find(node.operands, Op::join, [&](NodeId x) { return graph[x].op; });
  if (joined == node.operands.end() || !works_on_each_step(node, graph[*joined].shape)) return {};
  std::array<Tensors, 2> halves;
  for (const NodeId id : node.operands) {
    const Tensor x = graph.tensor(id);
    const bool cut_alike =
        x.op() == Op::join &&
        x.operand(0).shape()[kTime] == graph.tensor(*joined).operand(0).shape()[kTime];
    if (!cut_alike && x.shape().roles[kTime] != Role::plain) return {};
    for (const size_t i : {0, 1}) halves[i].push_back(cut_alike ? x.operand(i) : x);
  }
  const auto on = [&](const Tensors& operands) {
    return node.op == Op::reshape
               ? reshape(operands[0], node.shape.with(kTime, operands[0].shape()))
               : graph.add(node.op, operands, node.attributes);
  };
  const Tensor earlier = on(halves[0]);
  return join(earlier, on(halves[1]));
}

}  // namespace

Tensor simplify(Graph& graph, const Node& node) {
  if (node.operands.empty()) return {};
  if (const Tensor folded = fold_constants(graph, node)) return folded;
  const Tensor x = graph.tensor(node.operands.front());
  const Tensor y = graph.tensor(node.operands.back());
  const Tensor same = repeated_operand(node, x, y);
  if (same && same.shape() == node.shape && same.node().type == node.type) return same;

  if (const Tensor moved = move_join_outwards(graph, node)) return moved;
  switch (node.op) {
    case Op::divide:
      return y.constant() && std::isnormal(*y.constant()) ? x * (1 / *y.constant()) : Tensor{};
    case Op::add:
      if (y.op() == Op::negate) return x - y.operand(0);
      return x.op() == Op::negate ? y - x.operand(0) : Tensor{};
    case Op::reshape: return x.op() == Op::reshape ? reshape(x.operand(0), node.shape) : Tensor{};
    case Op::window: return x.op() == Op::multiply ? move_window_inwards(graph, node, x) : Tensor{};
    default: return {};
  }
}

}  // namespace headway
