#include "graph/primitive.h"

#include <algorithm>

#include "base/fail.h"

namespace headway {

const Primitive& primitive(Op op) {
  static const auto table = [] {
    std::array<Primitive, static_cast<size_t>(Op::count)> all;
    for (const auto& family :
         {source_primitives(), elementwise_primitives(), row_primitives(), layout_primitives(),
          product_primitives(), indexing_primitives(), sequence_primitives(), choice_primitives(),
          exchange_primitives(), tuned_primitives()}) {
      for (const Primitive& entry : family) all[static_cast<size_t>(entry.op)] = entry;
    }
    return all;
  }();
  return table[static_cast<size_t>(op)];
}

Shape shape_from_attributes(Shapes /*shapes*/, const Attributes& attributes) {
  return attributes.shape;
}

Shape outer_shape(Shapes shapes, const Attributes& attributes) {
  return {{1, attributes.length, shapes[0].width(), shapes[1].width()}};
}

void check_one_index_per_row(const Shape& indices) {
  if (indices.width() != 1) refuse("expected one index for each row, not {}", to_string(indices));
}

double row_product_flops(const Graph& graph, const Node& node) {
  return 2.0 * static_cast<double>(node.shape.size()) *
         static_cast<double>(graph[node.operands[0]].shape.width());
}

double column_product_flops(const Graph& graph, const Node& node) {
  return 2.0 * static_cast<double>(graph[node.operands[0]].shape.size()) *
         static_cast<double>(node.shape.width());
}

Reach reach_within_rows(const Graph& /*graph*/, const Node& /*node*/, Reaches operands) {
  Reach reach;
  for (const Reach& operand : operands) {
    reach.lead = std::max(reach.lead, operand.lead_of_whole_row());
  }
  return reach;
}

}  // namespace headway
