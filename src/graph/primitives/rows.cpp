// Primitives that work on whole rows: the attention mask and the reductions.
#include <algorithm>

#include "base/fail.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

Shape mask_shape(Shapes shapes, const Attributes& /*attributes*/) {
  if (shapes[0].roles[kChannel] != Role::key_time) {
    refuse("only scores, whose last axis is keys, can be masked; this has the shape {}",
           to_string(shapes[0]));
  }
  for (const Shape& limit : shapes.subspan(1)) {
    if (limit[kHead] != 1 || limit.width() != 1) {
      refuse("a mask has one limit for each query, not the shape {}", to_string(limit));
    }
  }
  return broadcast_shapes(broadcast_shapes(shapes[0], shapes[1]), shapes[2]);
}

Reach mask_reach(const Graph& /*graph*/, const Node& node, Reaches operands) {
  const Reach& scores = operands[0];
  const std::optional<int64_t> last = operands[2].bound;
  const int64_t lead = std::max({scores.lead, operands[1].lead, operands[2].lead});
  if (!last) return {.lead = lead, .key_lead = scores.key_lead};
  return {.lead = std::max(lead, Reach::moved(scores.key_lead, *last)),
          .edge = last,
          .fill = node.attributes.number};
}

Shape one_per_row(Shapes shapes, const Attributes& /*attributes*/) {
  return shapes[0].with(kChannel, 1);
}

Reach sum_rows_reach(const Graph& graph, const Node& node, Reaches operands) {
  const Shape& from = graph[node.operands[0]].shape;
  const bool only_heads = from.with(kHead, node.shape) == node.shape;
  if (only_heads)
    return operands[0].key_lead == Reach::kNothing ? Reach{.lead = operands[0].lead}
                                                   : Reach{.lead = Reach::kEverything};
  return operands[0].lead_of_whole_row() == Reach::kNothing ? Reach{}
                                                            : Reach{.lead = Reach::kEverything};
}

Tensors spread_gradient(const Backward& b) { return {broadcast(b.g, b.x().shape())}; }

}  // namespace

std::vector<Primitive> row_primitives() {
  return {
      // (scores, first, last): keeps the columns from first to last, and puts `number` in the rest.
      // The two limits express causality, offsets, windows and padding alike.
      {.op = Op::mask,
       .name = "mask",
       .kind = Kind::elementwise,
       .shape = mask_shape,
       .reach = mask_reach,
       .gradient = [](const Backward& b) { return Tensors{mask(b.g, b.x(1), b.x(2), 0)}; }},
      {.op = Op::row_sum,
       .name = "sum",
       .kind = Kind::row_reduce,
       .shape = one_per_row,
       .reach = reach_within_rows,
       .gradient = spread_gradient},
      // Equal maxima share the gradient.
      {.op = Op::row_max,
       .name = "row_max",
       .kind = Kind::row_reduce,
       .shape = one_per_row,
       .reach = reach_within_rows,
       .gradient =
           [](const Backward& b) {
             const Tensor winners = equal(b.x(), b.y);
             return Tensors{winners * (b.g / row_sum(winners))};
           }},
      // Sums over the leading axes that have length 1 in `shape`.
      {.op = Op::sum_rows,
       .name = "sum_rows",
       .kind = Kind::accumulate,
       .shape = shape_from_attributes,
       .reach = sum_rows_reach,
       .gradient = spread_gradient,
       .step =
           [](StepContext&, const Node& node, const Tensors& x) {
             return sum_to(x[0], node.shape.with(kBatch, x[0].shape()).with(kTime, x[0].shape()));
           }},
  };
}

}  // namespace headway
