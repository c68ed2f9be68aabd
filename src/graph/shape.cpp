#include "graph/shape.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "base/words.h"

namespace headway {

Shape Shape::with(int axis, int64_t length, Role role) const {
  Shape shape = *this;
  shape.dims[axis] = length;
  shape.roles[axis] = role;
  return shape;
}

Shape Shape::with(int axis, const Shape& other) const {
  return with(axis, other[axis], other.roles[axis]);
}

bool Shape::same_rows(const Shape& other) const {
  return std::equal(dims.begin(), dims.begin() + kChannel, other.dims.begin());
}

Index Shape::strides() const {
  Index strides{};
  int64_t stride = 1;
  for (int axis = kChannel; axis >= 0; --axis) {
    strides[axis] = dims[axis] == 1 ? 0 : stride;
    stride *= dims[axis];
  }
  return strides;
}

Shape plain_shape(std::span<const int64_t> dims) {
  if (dims.size() > kRank) refuse("a tensor has at most {} axes, not {}", kRank, dims.size());
  Shape shape;
  std::copy_backward(dims.begin(), dims.end(), shape.dims.end());
  return shape;
}

Shape sequence_shape(int64_t batch, int64_t time, int64_t width, Role time_role) {
  return {{batch, time, 1, width}, {Role::batch, time_role, Role::plain, Role::plain}};
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a;
  for (int axis = 0; axis < kRank; ++axis) {
    const auto stretches = [axis](const Shape& s) {
      return s[axis] == 1 && s.roles[axis] == Role::plain;
    };
    // Key time may stand for channels. No other role mixes, or a weight could pose as a sequence.
    const bool alike = a[axis] == b[axis] && (axis == kChannel || a.roles[axis] == b.roles[axis]);
    if (stretches(a) || (alike && a.roles[axis] == Role::plain)) {
      result = result.with(axis, b);
    } else if (!alike && !stretches(b)) {
      refuse("the shapes {} and {} do not match; each axis must be equal, or 1 on one side",
             to_string(a), to_string(b));
    }
  }
  return result;
}

void check_size(const Shape& shape) {
  constexpr double kMostElements = 0x1p44;
  double elements = 1;
  for (const int64_t length : shape.dims) {
    if (length < 1) refuse("the shape {} has an axis shorter than 1", to_string(shape));
    elements *= static_cast<double>(length);
  }
  if (elements > kMostElements) {
    refuse("a tensor of shape {} alone needs {} of memory; make the model smaller",
           to_string(shape), format_bytes(elements * sizeof(float)));
  }
}

std::string to_string(const Shape& shape) {
  constexpr std::array kPrefixes = {"", "batch ", "time ", "known ", "keys ", "source "};
  std::vector<std::string> axes;
  for (int axis = 0; axis < kRank; ++axis) {
    const Role role = shape.roles[axis];
    if (axes.empty() && axis != kChannel && shape[axis] == 1 && role == Role::plain) continue;
    axes.push_back(fmt::format("{}{}", kPrefixes[static_cast<size_t>(role)], shape[axis]));
  }
  return "[" + join(axes) + "]";
}

}  // namespace headway
