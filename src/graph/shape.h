// Every tensor has four axes, stored densely: [batch, time, head, channel].
//
// One layout serves activations [B, T, 1, D], heads [B, T, H, d], attention scores [B, T, H, S]
// and weights [1, G, K, N], so splitting heads is free and nothing is ever transposed in memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace headway {

enum class DType : uint8_t { float32, int32 };

constexpr int64_t bytes_per_element(DType /*type*/) { return 4; }

enum class Role : uint8_t {
  plain,
  batch,
  time,         // the axis that a decoder generates along
  source_time,  // a sequence that is known in full: a memory, a cache
  key_time,     // the last axis of attention scores
  padded_time,  // an encoder's input: known in full, with a length for each row
};

constexpr int kBatch = 0;
constexpr int kTime = 1;
constexpr int kHead = 2;
constexpr int kChannel = 3;
constexpr int kRank = 4;

using Index = std::array<int64_t, kRank>;

struct Shape {
  Index dims{1, 1, 1, 1};
  std::array<Role, kRank> roles{};

  int64_t operator[](int axis) const { return dims[axis]; }
  [[nodiscard]] int64_t rows() const { return dims[kBatch] * dims[kTime] * dims[kHead]; }
  [[nodiscard]] int64_t width() const { return dims[kChannel]; }
  [[nodiscard]] int64_t size() const { return rows() * width(); }

  [[nodiscard]] Shape with(int axis, int64_t length, Role role = Role::plain) const;
  // This shape with one axis, and its role, taken from `other`.
  [[nodiscard]] Shape with(int axis, const Shape& other) const;
  [[nodiscard]] bool same_rows(const Shape& other) const;
  // In elements. An axis of length 1 has stride 0, which broadcasts it.
  [[nodiscard]] Index strides() const;

  bool operator==(const Shape&) const = default;
};

// Up to four plain axes, aligned to the right.
Shape plain_shape(std::span<const int64_t> dims);
Shape sequence_shape(int64_t batch, int64_t time, int64_t width = 1, Role time_role = Role::time);

// The shape that both stretch to. Throws if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// Throws unless every length is positive and the size is far from overflowing.
void check_size(const Shape& shape);

std::string to_string(const Shape& shape);

}  // namespace headway
