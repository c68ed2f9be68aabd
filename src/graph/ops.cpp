#include "graph/ops.h"

#include <utility>

#include "base/fail.h"

namespace headway {
namespace {

Tensor as_number(Tensor x) { return x.node().type == DType::float32 ? x : broadcast(x, {}); }
Tensor as_index(Tensor x) { return apply(Op::to_index, x); }

// Gives both operands of a batched product the same batch and heads.
std::pair<Tensor, Tensor> align_batches(Tensor a, Tensor b) {
  const auto batch_of = [](Tensor x) { return x.shape().with(kTime, 1).with(kChannel, 1); };
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  return {broadcast(a, batch), broadcast(b, batch)};
}

}  // namespace

Tensor apply(Op op, Tensor x) { return x.graph->add(op, {x}); }

Tensor apply(Op op, Term a, Term b) {
  Graph& graph = a.graph() != nullptr ? *a.graph() : *b.graph();
  return graph.add(op, {a.in(graph), b.in(graph)});
}

Tensor select(Tensor condition, Term yes, Term no) {
  Graph& graph = *condition.graph;
  return graph.add(Op::select, {condition, yes.in(graph), no.in(graph)});
}

Tensor iota(Graph& graph, int axis, int64_t length, Role role) {
  return graph.add(Op::iota, {}, {.axis = axis, .shape = Shape{}.with(axis, length, role)});
}

Tensor random_uniform(Tensor key, const Shape& shape, int64_t stream) {
  return key.graph->add(Op::random, {key}, {.index = stream, .shape = shape});
}

Tensor broadcast(Tensor x, const Shape& shape) {
  return x.graph->add(Op::broadcast, {x}, {.shape = broadcast_shapes(x.shape(), shape)});
}

Tensor reshape(Tensor x, const Shape& shape) {
  return x.graph->add(Op::reshape, {as_number(x)}, {.shape = shape});
}

Tensor split_heads(Tensor x, int64_t heads) {
  const Shape& shape = x.shape();
  if (heads < 1 || shape.width() % heads != 0) {
    refuse("{} channels cannot be split into {} heads; choose a width that the heads divide",
           shape.width(), heads);
  }
  return reshape(x, shape.with(kHead, shape[kHead] * heads).with(kChannel, shape.width() / heads));
}

Tensor merge_heads(Tensor x) {
  const Shape& shape = x.shape();
  return reshape(x, shape.with(kHead, 1).with(kChannel, shape[kHead] * shape.width()));
}

Tensor window(Tensor x, int axis, int64_t start, int64_t length) {
  return x.graph->add(Op::window, {x}, {.axis = axis, .index = start, .length = length});
}

Tensor shift(Tensor x, int64_t steps) { return window(x, kTime, -steps, x.shape()[kTime]); }

Tensor concatenate(Tensor a, Tensor b, int axis) {
  const int64_t length = a.shape()[axis] + b.shape()[axis];
  return window(a, axis, 0, length) + window(b, axis, -a.shape()[axis], length);
}

Tensor join(Tensor earlier, Tensor x) {
  return x.graph->add(Op::join, {as_number(earlier), as_number(x)});
}

Tensor scan(Tensor gate, Tensor x, bool backwards) {
  return x.graph->add(Op::scan, {broadcast(gate, x.shape()), broadcast(x, gate.shape())},
                      {.transposed = backwards});
}

Tensor mask(Tensor scores, Term first, Term last, double fill) {
  Graph& graph = *scores.graph;
  return graph.add(Op::mask, {scores, as_number(first.in(graph)), as_number(last.in(graph))},
                   {.number = fill});
}

Tensor row_sum(Tensor x) { return apply(Op::row_sum, x); }
Tensor row_max(Tensor x) { return apply(Op::row_max, x); }

Tensor sum_to(Tensor x, const Shape& shape) {
  if (shape.width() == 1) x = row_sum(x);
  if (!x.shape().same_rows(shape)) {
    x = x.graph->add(Op::sum_rows, {x}, {.shape = shape.with(kChannel, x.shape())});
  }
  return reshape(x, shape);  // only roles can still differ
}

Tensor linear(Tensor x, Tensor weights, bool transposed) {
  return x.graph->add(Op::linear, {as_number(x), as_number(weights)}, {.transposed = transposed});
}

Tensor outer(Tensor x, Tensor y, int64_t groups) {
  return x.graph->add(Op::outer, {x, y}, {.length = groups});
}

Tensor scores(Tensor queries, Tensor keys) {
  const auto [q, k] = align_batches(queries, keys);
  return q.graph->add(Op::scores, {q, k});
}

Tensor mix(Tensor weights, Tensor values) {
  const auto [p, v] = align_batches(weights, values);
  return p.graph->add(Op::mix, {p, v});
}

Tensor spread(Tensor weights, Tensor x, Role time_role) {
  const Shape shape = x.shape().with(kTime, weights.shape().width(), time_role);
  return x.graph->add(Op::spread, {weights, x}, {.shape = shape});
}

Tensor gather(Tensor table, Tensor indices) {
  return table.graph->add(Op::gather, {as_number(table), as_index(indices)});
}

Tensor scatter(Tensor rows, Tensor indices, const Shape& table) {
  return rows.graph->add(Op::scatter, {as_number(rows), as_index(indices)}, {.shape = table});
}

Tensor put(Tensor table, Tensor rows, Tensor indices) {
  return table.graph->add(Op::put, {as_number(table), as_number(rows), as_index(indices)});
}

Tensor take(Tensor x, Tensor indices) {
  return x.graph->add(Op::take, {as_number(x), as_index(indices)});
}

Tensor untake(Tensor y, Tensor indices, const Shape& shape) {
  return y.graph->add(Op::untake, {y, as_index(indices)}, {.shape = shape});
}

Tensor nearest(Tensor x, Tensor centroids) {
  return x.graph->add(Op::nearest, {as_number(x), as_number(centroids)});
}

Tensor hash_pairs(Tensor ids, Tensor previous, int64_t id_count, int64_t rows, int64_t heads) {
  const Shape shape =
      broadcast_shapes(broadcast_shapes(ids.shape(), previous.shape()), Shape{}.with(kHead, heads));
  return ids.graph->add(Op::hash_pairs,
                        {as_index(broadcast(ids, shape)), as_index(broadcast(previous, shape))},
                        {.index = id_count, .length = rows});
}

Tensor first_alike(Tensor indices) { return apply(Op::first_alike, as_index(indices)); }

Tensor route(Tensor choices, int64_t experts, int64_t capacity) {
  return choices.graph->add(Op::route, {as_index(choices)}, {.index = experts, .length = capacity});
}

Tensor expert_linear(Tensor x, Tensor weights, Tensor choices, bool transposed) {
  return x.graph->add(Op::expert_linear, {as_number(x), as_number(weights), as_index(choices)},
                      {.transposed = transposed});
}

Tensor expert_outer(Tensor x, Tensor y, Tensor choices, int64_t experts) {
  return x.graph->add(Op::expert_outer, {x, y, as_index(choices)}, {.length = experts});
}

Tensor result(Tensor kernel, int index, const Shape& shape) {
  return kernel.graph->add(Op::result, {kernel}, {.index = index, .shape = shape});
}

}  // namespace headway
