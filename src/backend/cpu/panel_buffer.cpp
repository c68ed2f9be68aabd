#include "backend/cpu/panel_buffer.h"

#include "base/fail.h"

namespace headway::cpu {
namespace {

static_assert(kRowsInAWrite % kBlockSide == 0);

using BlockValues = std::array<float, kBlockSide * kBlockSide>;

// The corner of `from` that has so many rows and columns, `transposed` or not, and then zeros.
void copy_block(const float* from, int64_t stride, int64_t rows, int64_t columns, bool transposed,
                BlockValues& to) {
  if (rows < kBlockSide || columns < kBlockSide) to.fill(0);
  for (int64_t i = 0; i < rows; ++i, from += stride) {
    if (!transposed) std::copy_n(from, columns, &to[i * kBlockSide]);
    for (int64_t j = 0; transposed && j < columns; ++j) to[j * kBlockSide + i] = from[j];
  }
}

}  // namespace

PanelBuffer::PanelBuffer(const WeightMatrix& matrix, const Team& team, Mapped mapped)
    : matrix_(matrix),
      team_(team),
      panels_{nullptr, matrix.storage, matrix.depth},
      mapped_(std::move(mapped)),
      memory_(mapped_ ? 0
                      : ceil_div(matrix.columns, kBlockSide) * panels_.panel_bytes() /
                            int64_t{sizeof(float)}) {
  panels_.data = mapped_ ? reinterpret_cast<uint8_t*>(const_cast<char*>(mapped_.get()))
                         : reinterpret_cast<uint8_t*>(memory_.data());
}

void PanelBuffer::write(std::span<const float> values, int64_t offset) {
  const int64_t width = matrix_.width();
  const int64_t first = offset / width;
  const int64_t rows = std::ssize(values) / width;
  const int64_t rest = matrix_.rows() - first - rows;
  if (mapped_ || expanded_ || turned_ || offset < 0 || offset % (kBlockSide * width) != 0 ||
      std::ssize(values) % width != 0 || rest < 0 || (rest > 0 && rows % kBlockSide != 0))
    fail("{} values at {} are not whole blocks of a matrix that is being loaded", values.size(),
         offset);
  const int64_t across = ceil_div(width, kBlockSide);
  split_copying(team_, ceil_div(rows, kBlockSide) * across, 4 * rows * width, [&](Range own) {
    BlockValues block;
    for (int64_t number = own.begin; number < own.end; ++number) {
      const int64_t i = number / across * kBlockSide;
      const int64_t j = number % across * kBlockSide;
      copy_block(&values[i * width + j], width, std::min(kBlockSide, rows - i),
                 std::min(kBlockSide, width - j), matrix_.transposed, block);
      team_.kernels.store_block(block.data(), panels_, matrix_.transposed ? j : first + i,
                                matrix_.transposed ? first + i : j);
    }
  });
}

void PanelBuffer::write(std::span<const int32_t> /*values*/) {
  fail("a matrix of weights cannot hold indices");
}

void PanelBuffer::read(std::span<float> values, int64_t offset) const {
  expanded().read(values, offset);
}

CpuBuffer& PanelBuffer::expanded() const {
  if (expanded_) return *expanded_;
  float* const all = expanded_.emplace(matrix_.depth * matrix_.columns, DType::float32).data();
  std::vector<float> column(matrix_.depth);
  for (int64_t j = 0; j < matrix_.columns; ++j) {
    team_.kernels.read_column(panels_, j, column.data());
    for (int64_t k = 0; k < matrix_.depth; ++k)
      all[matrix_.transposed ? j * matrix_.depth + k : k * matrix_.columns + j] = column[k];
  }
  return *expanded_;
}

const StoredPanels& PanelBuffer::turned() const {
  if (turned_) return turned_->panels_;
  turned_ = std::make_unique<PanelBuffer>(
      WeightMatrix{.depth = matrix_.columns, .columns = matrix_.depth, .storage = matrix_.storage},
      team_, nullptr);
  split_copying(team_, ceil_div(matrix_.columns, kBlockSide), 4 * matrix_.depth * matrix_.columns,
                [&](Range own) {
                  BlockValues block;
                  BlockValues across;
                  for (int64_t j = own.begin * kBlockSide; j < own.end * kBlockSide;
                       j += kBlockSide) {
                    for (int64_t k = 0; k < matrix_.depth; k += kBlockSide) {
                      team_.kernels.read_block(panels_, k, j, block.data(), kBlockSide);
                      copy_block(block.data(), kBlockSide, std::min(kBlockSide, matrix_.depth - k),
                                 kBlockSide, true, across);
                      team_.kernels.store_block(across.data(), turned_->panels_, j, k);
                    }
                  }
                });
  return turned_->panels_;
}

}  // namespace headway::cpu
