#include "backend/cpu/buffer.h"

#include <utility>

#include "base/fail.h"

namespace headway::cpu {

void CpuBuffer::write(std::span<const float> values, int64_t offset) {
  check(DType::float32, offset, values.size());
  std::ranges::copy(values, data() + offset);
  changed();
}

void CpuBuffer::write(std::span<const int32_t> values) {
  check(DType::int32, 0, values.size());
  std::ranges::copy(values, as_integers(data()));
}

void CpuBuffer::read(std::span<float> values, int64_t offset) const {
  check(type_, offset, values.size());
  if (type_ == DType::float32) {
    std::copy_n(data() + offset, values.size(), values.begin());
  } else {
    for (float& value : values) value = static_cast<float>(as_integers(data())[offset++]);
  }
}

float* CpuBuffer::packed(const WeightShape& shape, const Team& team) {
  const size_t side = shape.transposed ? 1 : 0;
  std::optional<Memory>& copy = packed_[side];
  float* const panels = (copy ? *copy : copy.emplace(shape.packed_floats())).data();
  if (std::exchange(fresh_[side], true)) return panels;
  const Matrix b =
      shape.transposed ? Matrix{data(), 1, shape.depth} : Matrix{data(), shape.columns};
  split_copying(team, ceil_div(shape.columns, kColumnUnit), shape.packed_floats(), [&](Range own) {
    const int64_t first = own.begin * kColumnUnit;
    team.kernels.strips.pack_panels(b.from(0, first), shape.depth,
                                    std::min(own.end * kColumnUnit, shape.columns) - first,
                                    panels + first * shape.depth);
  });
  return panels;
}

void CpuBuffer::check(DType type, int64_t offset, size_t count) const {
  if (type != type_ || offset < 0 || offset + static_cast<int64_t>(count) > memory_.size()) {
    fail("{} values at {} do not fit the type or size of a buffer of {}", count, offset,
         memory_.size());
  }
}

}  // namespace headway::cpu
