// Primitives that choose an index for each row, and the products that follow such a choice.
#include "base/fail.h"
#include "graph/ops.h"
#include "graph/pair_hash.h"
#include "graph/primitive.h"

namespace headway {
namespace {

Shape nearest_shape(Shapes shapes, const Attributes& /*attributes*/) {
  const Shape& x = shapes[0];
  const Shape& centroids = shapes[1];
  if (centroids != Shape{{1, x[kHead], centroids[2], x.width()}}) {
    refuse("the centroids of {} must have the shape [{}, clusters, {}], not {}", to_string(x),
           x[kHead], x.width(), to_string(centroids));
  }
  return x.with(kChannel, 1);
}

Shape hash_shape(Shapes shapes, const Attributes& attributes) {
  check_one_index_per_row(shapes[0]);
  const int64_t heads = shapes[0][kHead];
  if (static_cast<double>(heads * attributes.length) > kIndexLimit) {
    refuse("{} tables of {} rows are more than the limit of {} rows in all", heads,
           attributes.length, kIndexLimit);
  }
  hash_primes(attributes.length, heads);
  return shapes[0];
}

Shape expert_shape(Shapes shapes, const Attributes& attributes) {
  const Shape& x = shapes[0];
  const Shape& w = shapes[1];
  if (w[kBatch] != 1 || w.roles != Shape{}.roles || w[attributes.transposed ? 3 : 2] != x.width()) {
    refuse("the experts of {} must have the shape [experts, {}, outputs], not {}", to_string(x),
           x.width(), to_string(w));
  }
  if (shapes[2] != x.with(kChannel, 1)) {
    refuse("expected one choice for each row of {}, not {}", to_string(x), to_string(shapes[2]));
  }
  return x.with(kChannel, w[attributes.transposed ? 2 : 3]);
}

Tensors expert_gradient(const Backward& b) {
  const bool transposed = b.attributes().transposed;
  const int64_t experts = b.x(1).shape()[1];
  const Tensor weight = transposed ? expert_outer(b.g, b.x(0), b.x(2), experts)
                                   : expert_outer(b.x(0), b.g, b.x(2), experts);
  return {expert_linear(b.g, b.x(1), b.x(2), !transposed), weight};
}

Shape one_for_each_index(Shapes shapes, const Attributes& /*attributes*/) {
  check_one_index_per_row(shapes[0]);
  return shapes[0];
}

}  // namespace

std::vector<Primitive> choice_primitives() {
  return {
      // (x [B, T, H, d], centroids [H, K, d]): the number of the first of the closest centroids.
      {.op = Op::nearest,
       .name = "nearest",
       .shape = nearest_shape,
       .reach = reach_within_rows,
       .flops =
           [](const Graph& graph, const Node& node) {
             return 2.0 * static_cast<double>(graph[node.operands[0]].shape.size()) *
                    static_cast<double>(graph[node.operands[1]].shape[2]);
           },
       .type = DType::int32},
      // (ids, previous ids), both [B, T, H, 1] and below `index`: each pair's row in a table
      // [H, length, C]; see graph/pair_hash.h.
      {.op = Op::hash_pairs,
       .name = "hash_pairs",
       .shape = hash_shape,
       .reach = reach_within_rows,
       .type = DType::int32},
      // (indices): for each row, the first row that has the same index, or -1 for a negative one.
      {.op = Op::first_alike,
       .name = "first_alike",
       .shape = one_for_each_index,
       .type = DType::int32},
      // (choices): each row's slot among `index` experts with room for `length` rows each. The
      // n-th row to choose expert e gets slot n * experts + e, or -1 when the expert is full.
      // It is the one exception to rows being independent, and is built only for training.
      {.op = Op::route,
       .name = "route",
       .shape = one_for_each_index,
       .reach = reach_within_rows,
       .type = DType::int32},
      // (x [B, T, H, K], w [E, K, N] or [E, N, K] if `transposed`, choices): each row by the matrix
      // that it chose, or zeros if it chose none.
      {.op = Op::expert_linear,
       .name = "expert_matmul",
       .shape = expert_shape,
       .reach = reach_within_rows,
       .gradient = expert_gradient,
       .flops = row_product_flops},
      // (x [B, T, H, K], y [B, T, H, N], choices), summed over each expert's rows: [length, K, N].
      {.op = Op::expert_outer,
       .name = "expert_outer",
       .shape = outer_shape,
       .gradient =
           [](const Backward& b) {
             return Tensors{expert_linear(b.x(1), b.g, b.x(2), true),
                            expert_linear(b.x(0), b.g, b.x(2))};
           },
       .flops = column_product_flops},
  };
}

}  // namespace headway
