#include "model/panel_order.h"

#include <algorithm>

namespace headway {

std::vector<int64_t> declared_dims(const Input& tensor, Order order) {
  const int64_t rows = tensor.shape.rows();
  const int64_t width = tensor.shape.width();
  if (order == Order::plain)
    return {tensor.shape.dims.end() - tensor.rank, tensor.shape.dims.end()};
  if (rows % kPanelWidth != 0 || width % kPanelWidth != 0) return {rows, width, 0};  // like none
  if (order == Order::row_panels) return {rows / kPanelWidth, width, kPanelWidth};
  return {width / kPanelWidth, rows, kPanelWidth};
}

std::vector<float> in_panels(std::span<const float> rows, int64_t width, Order order) {
  const int64_t count = std::ssize(rows) / width;
  std::vector<float> panels(rows.size());
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < width; ++j) {
      const int64_t place = order == Order::row_panels
                                ? (i / kPanelWidth * width + j) * kPanelWidth + i % kPanelWidth
                                : (j / kPanelWidth * count + i) * kPanelWidth + j % kPanelWidth;
      panels[place] = rows[i * width + j];
    }
  }
  return panels;
}

void read_rows(const File& file, const TensorEntry& entry, Order order, int64_t first,
               std::span<float> rows) {
  if (order == Order::plain) return read_floats(file, entry, first, rows);
  if (order == Order::row_panels) {
    const int64_t width = entry.dims[1];
    std::vector<float> panel(width * kPanelWidth);
    for (int64_t at = 0; at < std::ssize(rows); at += std::ssize(panel)) {
      read_floats(file, entry, first + at, panel);
      for (int64_t i = 0; i < kPanelWidth; ++i) {
        for (int64_t j = 0; j < width; ++j) rows[at + i * width + j] = panel[j * kPanelWidth + i];
      }
    }
    return;
  }
  const int64_t width = entry.dims[0] * kPanelWidth;
  const int64_t count = std::ssize(rows) / width;
  std::vector<float> part(count * kPanelWidth);
  for (int64_t j = 0; j < width; j += kPanelWidth) {
    read_floats(file, entry, j * entry.dims[1] + first / width * kPanelWidth, part);
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(&part[i * kPanelWidth], kPanelWidth, &rows[i * width + j]);
  }
}

}  // namespace headway
