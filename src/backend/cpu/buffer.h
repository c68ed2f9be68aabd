// A tensor in the processor's memory.
#pragma once

#include <array>
#include <optional>

#include "backend/backend.h"
#include "backend/cpu/memory.h"
#include "backend/cpu/tasks.h"

namespace headway::cpu {

// The right operand of a product, [depth, columns], which is stored `transposed` or as it is.
struct WeightShape {
  int64_t depth = 0;
  int64_t columns = 0;
  bool transposed = false;

  [[nodiscard]] int64_t packed_floats() const { return depth * round_up(columns, kColumnUnit); }
};

class CpuBuffer final : public Buffer {
 public:
  CpuBuffer(int64_t elements, DType type, Pages pages = Pages::huge)
      : memory_(elements, pages), type_(type) {}

  void write(std::span<const float> values, int64_t offset) override;
  void write(std::span<const int32_t> values) override;
  void read(std::span<float> values, int64_t offset) const override;

  [[nodiscard]] float* data() const { return memory_.data(); }

  // Whatever writes through `data` has to say so.
  void changed() { fresh_ = {}; }
  // A copy in the order that products read, made again only after a change. It stays in place.
  float* packed(const WeightShape& shape, const Team& team);

 private:
  void check(DType type, int64_t offset, size_t count) const;

  Memory memory_;
  DType type_;
  std::array<std::optional<Memory>, 2> packed_;  // as it is, and transposed
  std::array<bool, 2> fresh_{};
};

}  // namespace headway::cpu
