// Element-wise primitives. Operands broadcast, and indices are read as numbers.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

Shape common_shape(Shapes shapes, const Attributes& attributes) {
  Shape shape = attributes.shape;
  for (const Shape& operand : shapes) shape = broadcast_shapes(shape, operand);
  return shape;
}

// Whether `fill`, as operand `i`, fixes the result whatever the other operand is.
bool absorbs(Op op, size_t i, double fill) {
  if (fill == 0) return op == Op::multiply || (op == Op::divide && i == 0);
  return std::isinf(fill) && (op == Op::add || (op == Op::subtract && i == 0));
}

// Follows the masked half of a score matrix, so that exp(-inf) / total is still known to be zero.
void follow_mask(const Graph& graph, const Node& node, Reaches operands, Reach& reach) {
  if (reach.key_lead != Reach::kNothing) return;
  Scalars fills{};
  std::optional<int64_t> edge;
  bool all_known = true;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Node& source = graph[node.operands[i]];
    const Reach& operand = operands[i];
    if (operand.edge && absorbs(node.op, i, operand.fill)) {
      reach.edge = operand.edge;
      reach.fill = operand.fill;
      return;
    }
    all_known = all_known && (operand.edge || source.op == Op::constant);
    fills[i] = operand.edge ? operand.fill : source.attributes.number;
    edge = std::max(edge, operand.edge);
  }
  if (!all_known) return;
  reach.edge = edge;
  reach.fill = primitive(node.op).scalar(fills);
}

// Follows "at most t + bound" through the arithmetic that builds a mask's limit.
std::optional<int64_t> follow_bound(const Graph& graph, const Node& node, Reaches operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].bound) continue;
    if (node.op == Op::minimum || node.op == Op::broadcast) return operands[i].bound;
    if (node.op != Op::add) continue;
    const Node& other = graph[node.operands[1 - i]];
    if (other.op == Op::constant && std::abs(other.attributes.number) < 1e9) {
      return *operands[i].bound + static_cast<int64_t>(std::ceil(other.attributes.number));
    }
  }
  return std::nullopt;
}

Reach elementwise_reach(const Graph& graph, const Node& node, Reaches operands) {
  Reach reach{.bound = follow_bound(graph, node, operands)};
  for (const Reach& operand : operands) {
    reach.lead = std::max(reach.lead, operand.lead);
    reach.key_lead = std::max(reach.key_lead, operand.key_lead);
  }
  follow_mask(graph, node, operands, reach);
  return reach;
}

Primitive define(Op op, std::string_view name, int arity, decltype(Primitive::scalar) scalar,
                 decltype(Primitive::gradient) gradient = nullptr) {
  return {.op = op,
          .name = name,
          .kind = Kind::elementwise,
          .shape = common_shape,
          .reach = elementwise_reach,
          .gradient = gradient,
          .scalar = scalar,
          .arity = arity,
          .commutative = op == Op::add || op == Op::multiply || op == Op::equal,
          .type = op == Op::to_index ? DType::int32 : DType::float32};
}

// The gradient goes to the first operand where `first_wins`, and elsewhere to the second.
Tensors to_winner(Tensor first_wins, Tensor g) {
  const Tensor zero = g.graph->constant(0);
  return {select(first_wins, g, zero), select(first_wins, zero, g)};
}

// Stretches its operand to `shape`, and turns indices into numbers.
Primitive define_broadcast() {
  Primitive rules = define(
      Op::broadcast, "broadcast", 1, [](const Scalars& x) { return x[0]; },
      [](const Backward& b) { return Tensors{b.g}; });
  rules.step = [](StepContext& step, const Node& node, const Tensors& x) {
    return broadcast(x[0], step.shorten(node.shape));
  };
  return rules;
}

}  // namespace

std::vector<Primitive> elementwise_primitives() {
  using X = const Scalars&;
  using B = const Backward&;
  // clang-format off
  return {
      define(Op::add, "add", 2, [](X x) { return x[0] + x[1]; },
             [](B b) { return Tensors{b.g, b.g}; }),
      define(Op::subtract, "subtract", 2, [](X x) { return x[0] - x[1]; },
             [](B b) { return Tensors{b.g, -sum_to(b.g, b.x(1).shape())}; }),
      define(Op::multiply, "multiply", 2, [](X x) { return x[0] * x[1]; },
             [](B b) { return Tensors{b.g * b.x(1), b.g * b.x(0)}; }),
      define(Op::divide, "divide", 2, [](X x) { return x[0] / x[1]; },
             [](B b) {
               return Tensors{b.g / b.x(1), -sum_to(b.g * b.y, b.x(1).shape()) / b.x(1)};
             }),
      // Both pass on a NaN from either side, so that divergence stays visible.
      define(Op::maximum, "max", 2, [](X x) { return x[0] > x[1] || std::isnan(x[0]) ? x[0] : x[1]; },
             [](B b) { return to_winner(less(b.x(1), b.x(0)), b.g); }),
      define(Op::minimum, "min", 2, [](X x) { return x[0] < x[1] || std::isnan(x[0]) ? x[0] : x[1]; },
             [](B b) { return to_winner(less(b.x(0), b.x(1)), b.g); }),
      define(Op::less, "less", 2, [](X x) { return x[0] < x[1] ? 1.0 : 0.0; }),
      define(Op::equal, "equal", 2, [](X x) { return x[0] == x[1] ? 1.0 : 0.0; }),
      define(Op::select, "where", 3, [](X x) { return x[0] != 0 ? x[1] : x[2]; },
             [](B b) {
               const Tensors branches = to_winner(b.x(0), b.g);
               return Tensors{{}, branches[0], branches[1]};
             }),
      define(Op::negate, "negate", 1, [](X x) { return -x[0]; },
             [](B b) { return Tensors{-b.g}; }),
      define(Op::abs, "abs", 1, [](X x) { return std::abs(x[0]); },
             [](B b) { return Tensors{b.g * apply(Op::sign, b.x())}; }),
      define(Op::sign, "sign", 1,
             [](X x) { return x[0] > 0 || x[0] < 0 ? std::copysign(1.0, x[0]) : x[0]; }),
      define(Op::floor, "floor", 1, [](X x) { return std::floor(x[0]); }),
      define(Op::sqrt, "sqrt", 1, [](X x) { return std::sqrt(x[0]); },
             [](B b) { return Tensors{b.g * 0.5 / b.y}; }),
      define(Op::exp, "exp", 1, [](X x) { return std::exp(x[0]); },
             [](B b) { return Tensors{b.g * b.y}; }),
      define(Op::log, "log", 1, [](X x) { return std::log(x[0]); },
             [](B b) { return Tensors{b.g / b.x()}; }),
      define(Op::sin, "sin", 1, [](X x) { return std::sin(x[0]); },
             [](B b) { return Tensors{b.g * apply(Op::cos, b.x())}; }),
      define(Op::cos, "cos", 1, [](X x) { return std::cos(x[0]); },
             [](B b) { return Tensors{-(b.g * apply(Op::sin, b.x()))}; }),
      define(Op::tanh, "tanh", 1, [](X x) { return std::tanh(x[0]); },
             [](B b) { return Tensors{b.g * (1 - b.y * b.y)}; }),
      define(Op::erf, "erf", 1, [](X x) { return std::erf(x[0]); },
             [](B b) {
               return Tensors{b.g * (apply(Op::exp, -(b.x() * b.x())) * (2 * std::numbers::inv_sqrtpi))};
             }),
      define(Op::sigmoid, "sigmoid", 1, [](X x) { return 1 / (1 + std::exp(-x[0])); },
             [](B b) { return Tensors{b.g * (b.y * (1 - b.y))}; }),
      define(Op::detach, "detach", 1, [](X x) { return x[0]; }),
      // Rounds down. What is negative, NaN or beyond a float's exact integers becomes -1, "no row".
      define(Op::to_index, "to_index", 1,
             [](X x) { return x[0] >= 0 && x[0] < kIndexLimit ? std::floor(x[0]) : -1.0; }),
      define_broadcast(),
  };
  // clang-format on
}

}  // namespace headway
