// The types that weights are kept in. Sums are float32 whatever the type.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace headway {

// The last two are blocks of integers that share a scale, and exist only in memory.
enum class Storage : uint8_t { f32, bf16, f16, q8, q4 };

constexpr bool is_quantised(Storage storage) {
  return storage == Storage::q8 || storage == Storage::q4;
}

// How a matrix lies in a file. A panel is so many of its columns, or of its rows, side by side:
// [panels, the other side, kPanelWidth]. The CPU's products read that as it is.
enum class Order : uint8_t { plain, column_panels, row_panels };
constexpr int64_t kPanelWidth = 32;

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); }

// The nearest, with ties to even.
inline uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;  // rounding could carry it over to 0
  return static_cast<uint16_t>((is_nan ? bits | 0x400000U : bits + 0x7FFFU + (bits >> 16U & 1U)) >>
                               16U);
}

inline float from_float16(uint16_t bits) {
  const uint32_t rest = bits & 0x7FFFU;
  const uint32_t more_exponent = rest >= 0x7C00U ? 224 : 112;
  const float size = rest < 0x400U ? static_cast<float>(rest) * 0x1p-24F
                                   : std::bit_cast<float>((rest + (more_exponent << 10U)) << 13U);
  return (bits & 0x8000U) != 0 ? -size : size;
}

// The nearest, with ties to even, of a value that is not NaN.
inline uint16_t to_float16(float value) {
  const float size = std::abs(value);
  const auto bits = std::bit_cast<uint32_t>(size);
  const uint32_t rest = size < 0x1p-14F ? static_cast<uint32_t>(std::nearbyint(size * 0x1p24F))
                        : size < 65520
                            ? ((bits + 0xFFFU + (bits >> 13U & 1U)) >> 13U) - (112U << 10U)
                            : 0x7C00U;
  return static_cast<uint16_t>((std::signbit(value) ? 0x8000U : 0U) | rest);
}

}  // namespace headway
