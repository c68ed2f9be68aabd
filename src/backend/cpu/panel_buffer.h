// A matrix of weights that is held only in the order that products read, in any storage type.
#pragma once

#include "backend/cpu/buffer.h"

namespace headway::cpu {

class PanelBuffer final : public Buffer {
 public:
  PanelBuffer(const WeightMatrix& matrix, const Team& team, Mapped mapped);

  void write(std::span<const float> values, int64_t offset) override;
  void write(std::span<const int32_t> values) override;
  void read(std::span<float> values, int64_t offset) const override;

  [[nodiscard]] const WeightMatrix& matrix() const { return matrix_; }
  [[nodiscard]] const StoredPanels& panels() const { return panels_; }
  // A plain copy, made when it is first asked for. A graph for other sizes than those that
  // weight_matrices saw may use the matrix in another way.
  [[nodiscard]] CpuBuffer& expanded() const;
  // Its transpose in the same type, likewise. Integer products need that for a gradient.
  [[nodiscard]] const StoredPanels& turned() const;

 private:
  WeightMatrix matrix_;
  Team team_;
  StoredPanels panels_;
  Mapped mapped_;
  Memory memory_;  // unless it is mapped
  mutable std::optional<CpuBuffer> expanded_;
  mutable std::unique_ptr<PanelBuffer> turned_;
};

}  // namespace headway::cpu
