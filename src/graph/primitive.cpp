#include "graph/primitive.h"

#include <algorithm>

namespace headway {

const Primitive& primitive(Op op) {
  static const auto table = [] {
    std::array<Primitive, static_cast<size_t>(Op::count)> all;
    for (const auto& family :
         {source_primitives(), elementwise_primitives(), row_primitives(), layout_primitives(),
          product_primitives(), indexing_primitives(), tuned_primitives()}) {
      for (const Primitive& entry : family) all[static_cast<size_t>(entry.op)] = entry;
    }
    return all;
  }();
  return table[static_cast<size_t>(op)];
}

Shape shape_from_attributes(Shapes /*shapes*/, const Attributes& attributes) {
  return attributes.shape;
}

Reach reach_within_rows(const Graph& /*graph*/, const Node& /*node*/, Reaches operands) {
  Reach reach;
  for (const Reach& operand : operands) {
    reach.lead = std::max(reach.lead, operand.lead_of_whole_row());
  }
  return reach;
}

}  // namespace headway
