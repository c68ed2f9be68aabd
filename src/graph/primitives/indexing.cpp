// Primitives that read or write by index. An index out of range reads zeros and writes nothing.
// A table is any tensor, seen as a list of rows.
#include <algorithm>

#include "base/fail.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

Shape gather_shape(Shapes shapes, const Attributes& /*attributes*/) {
  check_one_index_per_row(shapes[1]);
  return shapes[1].with(kChannel, shapes[0]);
}

Reach gather_reach(const Graph& /*graph*/, const Node& /*node*/, Reaches operands) {
  if (operands[0].lead_of_whole_row() != Reach::kNothing) return {.lead = Reach::kEverything};
  return {.lead = operands[1].lead_of_whole_row()};
}

Shape checked_table(const Shape& table, const Shape& rows, const Shape& indices) {
  check_one_index_per_row(indices);
  if (!rows.same_rows(indices) || rows.width() != table.width()) {
    refuse("the rows {} with indices {} do not fit the table {}", to_string(rows),
           to_string(indices), to_string(table));
  }
  return table;
}

Tensors put_gradient(const Backward& b) {
  const Tensor indices = b.x(2);
  const Tensor zeros = broadcast(b.g.graph->constant(0), b.x(1).shape());
  return {put(b.g, zeros, indices), gather(b.g, indices)};
}

Shape take_shape(Shapes shapes, const Attributes& /*attributes*/) {
  return broadcast_shapes(shapes[0].with(kChannel, 1), shapes[1]);
}

Reach take_reach(const Graph& /*graph*/, const Node& /*node*/, Reaches operands) {
  return {.lead = std::max(operands[0].lead_of_whole_row(), operands[1].lead),
          .key_lead = operands[1].key_lead};
}

}  // namespace

std::vector<Primitive> indexing_primitives() {
  return {
      // (table, indices [B, T, H, 1]): the rows named, [B, T, H, C].
      {.op = Op::gather,
       .name = "lookup",
       .shape = gather_shape,
       .reach = gather_reach,
       .gradient = [](const Backward& b) { return Tensors{scatter(b.g, b.x(1), b.x(0).shape())}; }},
      // (rows, indices): a table of zeros of `shape`, with each row added at its index.
      {.op = Op::scatter,
       .name = "scatter",
       .shape = [](Shapes s, const Attributes& a) { return checked_table(a.shape, s[0], s[1]); },
       .gradient = [](const Backward& b) { return Tensors{gather(b.g, b.x(1))}; }},
      // (table, rows, distinct indices): the table with those rows replaced.
      {.op = Op::put,
       .name = "put",
       .shape = [](Shapes s, const Attributes&) { return checked_table(s[0], s[1], s[2]); },
       .gradient = put_gradient},
      // (x, indices): y[b, t, h, j] = x[b, t, h, indices[b, t, h, j]]. Rows broadcast.
      {.op = Op::take,
       .name = "take",
       .shape = take_shape,
       .reach = take_reach,
       .gradient = [](const Backward& b) { return Tensors{untake(b.g, b.x(1), b.x(0).shape())}; }},
      // (y, indices): zeros of `shape`, with each element added where `take` would read it.
      {.op = Op::untake,
       .name = "untake",
       .shape = shape_from_attributes,
       .gradient = [](const Backward& b) { return Tensors{take(b.g, b.x(1))}; }},
  };
}

}  // namespace headway
