// Matrix products. The five forms are closed under differentiation.
#include <algorithm>

#include "base/fail.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

Shape linear_shape(Shapes shapes, const Attributes& attributes) {
  const Shape& x = shapes[0];
  const Shape& w = shapes[1];
  if (w[kBatch] != 1 || w.roles != Shape{}.roles) {
    refuse("the second operand of a product must be a matrix of weights, not {}", to_string(w));
  }
  const int64_t inputs = w[attributes.transposed ? 3 : 2];
  if (inputs != x.width()) {
    refuse("the matrix {} takes {} channels, but {} has {}", to_string(w), inputs, to_string(x),
           x.width());
  }
  if (w[1] != 1 && w[1] != x[kHead]) {
    refuse("{} holds {} matrices, but {} has {} heads", to_string(w), w[1], to_string(x), x[kHead]);
  }
  return x.with(kChannel, w[attributes.transposed ? 2 : 3]);
}

Tensors linear_gradient(const Backward& b) {
  const bool transposed = b.attributes().transposed;
  const int64_t groups = b.x(1).shape()[1];
  // The weight's gradient comes first: the other then feeds the next region while it is in cache.
  const Tensor weight = transposed ? outer(b.g, b.x(0), groups) : outer(b.x(0), b.g, groups);
  return {linear(b.g, b.x(1), !transposed), weight};
}

Shape scores_shape(Shapes shapes, const Attributes& /*attributes*/) {
  if (shapes[0].width() != shapes[1].width()) {
    refuse("queries {} and keys {} differ in width", to_string(shapes[0]), to_string(shapes[1]));
  }
  return shapes[0].with(kChannel, shapes[1][kTime], Role::key_time);
}

Reach scores_reach(const Graph& /*graph*/, const Node& /*node*/, Reaches operands) {
  const int64_t keys = operands[1].lead_of_whole_row();
  if (keys == Reach::kEverything) return {.lead = keys};
  return {.lead = operands[0].lead_of_whole_row(), .key_lead = keys};
}

Shape mix_shape(Shapes shapes, const Attributes& /*attributes*/) {
  if (shapes[0].width() != shapes[1][kTime]) {
    refuse("the weights {} need one column for each step of the values {}", to_string(shapes[0]),
           to_string(shapes[1]));
  }
  return shapes[0].with(kChannel, shapes[1]);
}

Reach mix_reach(const Graph& /*graph*/, const Node& /*node*/, Reaches operands) {
  const Reach& weights = operands[0];
  int64_t values = operands[1].lead_of_whole_row();
  if (values != Reach::kNothing) {
    const bool zero_beyond_edge = weights.edge && weights.fill == 0;
    values = zero_beyond_edge ? Reach::moved(values, *weights.edge) : Reach::kEverything;
  }
  return {.lead = std::max(weights.lead_of_whole_row(), values)};
}

}  // namespace

std::vector<Primitive> product_primitives() {
  return {
      // x [B, T, H, K] by w [G, K, N], or [G, N, K] if `transposed`: [B, T, H, N]. G is 1 or H.
      {.op = Op::linear,
       .name = "matmul",
       .shape = linear_shape,
       .reach = reach_within_rows,
       .gradient = linear_gradient,
       .flops = row_product_flops},
      // x [B, T, H, K] and y [B, T, H, N], summed over rows: [G, K, N], with G = `length`.
      {.op = Op::outer,
       .name = "outer",
       .shape = outer_shape,
       .gradient =
           [](const Backward& b) {
             return Tensors{linear(b.x(1), b.g, true), linear(b.x(0), b.g)};
           },
       .flops = column_product_flops},
      // q [B, T, H, d] against k [B, S, H, d]: [B, T, H, S].
      {.op = Op::scores,
       .name = "scores",
       .shape = scores_shape,
       .reach = scores_reach,
       .gradient =
           [](const Backward& b) {
             return Tensors{mix(b.g, b.x(1)), spread(b.g, b.x(0), b.x(1).shape().roles[kTime])};
           },
       .step = [](StepContext& step, const Node&,
                  const Tensors& x) { return scores(x[0], step.history(x[1])); },
       .flops = row_product_flops},
      // p [B, T, H, S] over v [B, S, H, d]: [B, T, H, d].
      {.op = Op::mix,
       .name = "mix",
       .shape = mix_shape,
       .reach = mix_reach,
       .gradient =
           [](const Backward& b) {
             return Tensors{scores(b.g, b.x(1)), spread(b.x(0), b.g, b.x(1).shape().roles[kTime])};
           },
       .step = [](StepContext& step, const Node&,
                  const Tensors& x) { return mix(x[0], step.history(x[1])); },
       .flops = row_product_flops},
      // p [B, T, H, S] and x [B, T, H, d], summed over T: `shape`, which is [B, S, H, d].
      {.op = Op::spread,
       .name = "spread",
       .shape = shape_from_attributes,
       .gradient =
           [](const Backward& b) {
             return Tensors{scores(b.x(1), b.g), mix(b.x(0), b.g)};
           },
       .flops = column_product_flops},
  };
}

}  // namespace headway
