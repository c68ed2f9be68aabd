// Moves a matrix between its plain order and panels (base/storage.h).
#pragma once

#include "graph/graph.h"
#include "model/safetensors.h"

namespace headway {

// As a file declares a tensor in that order.
std::vector<int64_t> declared_dims(const Input& tensor, Order order);

// `rows` are whole panels of a matrix; for panels of columns, that is all of it.
std::vector<float> in_panels(std::span<const float> rows, int64_t width, Order order);

// As read_floats, of a tensor that `entry` holds in that order. Of panels, it reads a multiple of
// kPanelWidth rows.
void read_rows(const File& file, const TensorEntry& entry, Order order, int64_t first,
               std::span<float> rows);

}  // namespace headway
