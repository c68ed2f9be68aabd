// Primitives that carry values along time.
#include <algorithm>

#include "base/fail.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

Shape join_shape(Shapes shapes, const Attributes& /*attributes*/) {
  if (shapes[0].with(kTime, shapes[1]).dims != shapes[1].dims) {
    refuse("{} and {} cannot be joined along time", to_string(shapes[0]), to_string(shapes[1]));
  }
  return shapes[1].with(kTime, shapes[0][kTime] + shapes[1][kTime], Role::source_time);
}

Reach join_reach(const Graph& graph, const Node& node, Reaches operands) {
  if (operands[0].lead_of_whole_row() != Reach::kNothing) return {.lead = Reach::kEverything};
  const int64_t earlier = graph[node.operands[0]].shape[kTime];
  return {.lead = Reach::moved(operands[1].lead_of_whole_row(), -earlier)};
}

Tensors join_gradient(const Backward& b) {
  const int64_t earlier = b.x(0).shape()[kTime];
  return {window(b.g, kTime, 0, earlier), window(b.g, kTime, earlier, b.x(1).shape()[kTime])};
}

Reach scan_reach(const Graph& graph, const Node& node, Reaches operands) {
  const Reach reach = reach_within_rows(graph, node, operands);
  const bool looks_ahead = node.attributes.transposed && reach.lead != Reach::kNothing;
  return looks_ahead ? Reach{.lead = Reach::kEverything} : reach;
}

// Each direction is the other's adjoint.
Tensors scan_gradient(const Backward& b) {
  const bool backwards = b.attributes().transposed;
  const Tensor d_x = scan(b.x(0), b.g, !backwards);
  return {backwards ? b.y * shift(d_x, 1) : d_x * shift(b.y, 1), d_x};
}

Tensor scan_step(StepContext& step, const Node& node, const Tensors& x) {
  if (node.shape.roles[kTime] != Role::time) return {};
  return step.recur(x[1].shape(), [&](Tensor before) {
    const Tensor first = equal(iota(*before.graph, kTime, x[1].shape()[kTime], Role::time), 0);
    return scan(x[0], x[1] + select(first, x[0] * before, 0));
  });
}

}  // namespace

std::vector<Primitive> sequence_primitives() {
  return {
      // (earlier [B, M, H, C], x [B, T, H, C]): one after the other, [B, M + T, H, C].
      {.op = Op::join,
       .name = "join",
       .shape = join_shape,
       .reach = join_reach,
       .gradient = join_gradient,
       .step = [](StepContext& step, const Node&,
                  const Tensors& x) { return join(x[0], step.history(x[1])); }},
      // (gate, x), of one shape: y[t] = gate[t] y[t - 1] + x[t]. If `transposed`, it runs
      // backwards: y[t] = gate[t + 1] y[t + 1] + x[t].
      {.op = Op::scan,
       .name = "scan",
       .shape = [](Shapes s, const Attributes&) { return s[1]; },
       .reach = scan_reach,
       .gradient = scan_gradient,
       .step = scan_step},
  };
}

}  // namespace headway
