// Primitives that make values: inputs, constants, indices and random numbers.
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

// Positions count as data here, so that whatever passes the check can also decode from a cache.
// State does not count: it comes from earlier runs, so all of it is the past.
Reach reach_of_own_step(const Graph& graph, const Node& node, Reaches /*operands*/) {
  if (node.shape.roles[kTime] != Role::time) return {};
  if (node.op == Op::input && graph.inputs()[node.attributes.index].kind == InputKind::state)
    return {};
  return {.lead = 0, .bound = node.op == Op::iota ? std::optional<int64_t>(0) : std::nullopt};
}

}  // namespace

std::vector<Primitive> source_primitives() {
  return {
      // Entry `index` of the graph's inputs.
      {.op = Op::input,
       .name = "input",
       .kind = Kind::input,
       .shape = shape_from_attributes,
       .reach = reach_of_own_step},
      // The scalar `number`.
      {.op = Op::constant,
       .name = "constant",
       .kind = Kind::elementwise,
       .shape = shape_from_attributes},
      // 0, 1, 2, ... along `axis`, the only long axis of `shape`.
      {.op = Op::iota,
       .name = "iota",
       .kind = Kind::elementwise,
       .shape = shape_from_attributes,
       .reach = reach_of_own_step,
       .step =
           [](StepContext& step, const Node& node, const Tensors&) {
             return node.shape.roles[kTime] == Role::time ? step.positions() : Tensor{};
           }},
      // Uniform noise of `shape` from the key operand and stream `index`; see graph/noise.h.
      {.op = Op::random,
       .name = "random",
       .kind = Kind::offset_read,
       .shape = shape_from_attributes,
       .step =
           [](StepContext& step, const Node& node, const Tensors& x) {
             return random_uniform(x[0], step.shorten(node.shape), node.attributes.index);
           }},
  };
}

}  // namespace headway
