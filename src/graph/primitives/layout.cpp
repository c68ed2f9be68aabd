// Primitives that move elements without changing them.
#include "base/fail.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

bool keeps_batch_and_time(const Shape& from, const Shape& to) {
  return to.with(kBatch, from).with(kTime, from) == to;
}

Shape reshape_shape(Shapes shapes, const Attributes& attributes) {
  if (shapes[0].size() != attributes.shape.size()) {
    refuse("{} cannot be reshaped to {}", to_string(shapes[0]), to_string(attributes.shape));
  }
  return attributes.shape;
}

Reach reshape_reach(const Graph& graph, const Node& node, Reaches operands) {
  const int64_t lead = operands[0].lead_of_whole_row();
  const bool in_place = keeps_batch_and_time(graph[node.operands[0]].shape, node.shape);
  return {.lead = in_place || lead == Reach::kNothing ? lead : Reach::kEverything};
}

Tensor reshape_step(StepContext& /*step*/, const Node& node, const Tensors& x) {
  if (node.shape.roles[kTime] != Role::time) return {};
  return reshape(x[0], node.shape.with(kBatch, x[0].shape()).with(kTime, x[0].shape()));
}

Shape window_shape(Shapes shapes, const Attributes& a) {
  // Columns that have moved no longer stand for keys.
  return shapes[0].with(a.axis, a.length,
                        a.axis == kChannel ? Role::plain : shapes[0].roles[a.axis]);
}

Reach window_reach(const Graph& /*graph*/, const Node& node, Reaches operands) {
  const int64_t lead = operands[0].lead_of_whole_row();
  const Attributes& a = node.attributes;
  if (a.axis == kBatch && lead != Reach::kNothing) return {.lead = Reach::kEverything};
  return {.lead = a.axis == kTime ? Reach::moved(lead, a.index) : lead};
}

Tensors window_gradient(const Backward& b) {
  const Attributes& a = b.attributes();
  return {window(b.g, a.axis, -a.index, b.x().shape()[a.axis])};
}

Tensor window_step(StepContext& step, const Node& node, const Tensors& x) {
  const Attributes& a = node.attributes;
  if (node.shape.roles[a.axis] != Role::time) return {};
  if (a.index > 0) refuse("a later step cannot be read while decoding; shift by 0 or more");
  return step.earlier(x[0], -a.index);
}

}  // namespace

std::vector<Primitive> layout_primitives() {
  return {
      {.op = Op::reshape,
       .name = "reshape",
       .kind = Kind::view,
       .shape = reshape_shape,
       .reach = reshape_reach,
       .gradient = [](const Backward& b) { return Tensors{reshape(b.g, b.x().shape())}; },
       .step = reshape_step},
      // y[i] = x[i + index] for i < length along `axis`, and 0 outside x. This one primitive is a
      // slice, a padding and a shift, and is its own gradient.
      {.op = Op::window,
       .name = "window",
       .kind = Kind::offset_read,
       .shape = window_shape,
       .reach = window_reach,
       .gradient = window_gradient,
       .step = window_step},
  };
}

}  // namespace headway
