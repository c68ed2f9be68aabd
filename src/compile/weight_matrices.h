// Finds the parameters that a device may hold only in the order that its products read.
#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace headway {

// The right operand of products, [depth, columns]. If the parameter is that `transposed`, its rows
// may also be looked up.
struct WeightMatrix {
  int64_t depth = 0;
  int64_t columns = 0;
  bool transposed = false;
  bool multiplied = false;  // or else it is only looked up
  bool by_token = false;    // an embedding or a head, which 4 bits would harm the most
  Storage storage = Storage::f32;

  // Of the parameter.
  [[nodiscard]] int64_t rows() const { return transposed ? columns : depth; }
  [[nodiscard]] int64_t width() const { return transposed ? depth : columns; }
  // In which a file's copy of it could be used where it lies.
  [[nodiscard]] Order mappable_order() const {
    const bool is_half = storage == Storage::bf16 || storage == Storage::f16;
    if (!is_half || depth % kPanelWidth != 0 || columns % kPanelWidth != 0) return Order::plain;
    return transposed ? Order::row_panels : Order::column_panels;
  }
};

// By name, those that `graph` uses in no other way and that are at least 32 by 32.
std::map<std::string, WeightMatrix> weight_matrices(const Graph& graph, int64_t vocab);

}  // namespace headway
