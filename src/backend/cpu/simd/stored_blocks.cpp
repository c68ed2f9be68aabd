// Putting weights into the blocks of stored_panels.h, and reading them back.
#include "backend/cpu/simd/register_tile.h"
#include "backend/cpu/simd/rotation.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {
namespace {

// Each function of a `block` works on a vector of its columns.

HWY_INLINE Floats reciprocal_or_zero(Floats x) {
  return hn::IfThenZeroElse(hn::Abs(x) < splat(1e-30F), splat(1) / x);
}

template <Storage kStorage>
HWY_INLINE Floats level_of(Floats value, Floats inverse_scale) {
  constexpr auto kZero = static_cast<float>(zero_level(kStorage));
  return hn::Min(hn::Max(hn::Round(value * inverse_scale), splat(-kZero)), splat(kZero - 1));
}

// The value that is farthest from 0, with its sign. A NaN is passed on.
HWY_INLINE Floats extreme_of(const float* block) {
  Floats extreme = splat(0);
  for (int64_t k = 0; k < kBlockSide; ++k) {
    const Floats value = load(block + k * kBlockSide);
    extreme =
        hn::IfThenElse(hn::Or(hn::Abs(value) > hn::Abs(extreme), hn::IsNaN(value)), value, extreme);
  }
  return extreme;
}

// With 16 levels, it pays to try a few places for the extreme, and to fit a scale to the levels
// that each gives. Errors count by the size of their weight, as clipping the largest does harm.
HWY_INLINE Floats fitted_scale(const float* block, Floats extreme) {
  const Floats unit = reciprocal_or_zero(extreme);
  Floats best_scale = splat(-1.0F / 8);
  Floats best_fit = splat(0);
  for (const float level : {-8.0F, -7.5F, -8.5F, -7.0F, -9.0F}) {
    Floats products = splat(0);
    Floats squares = splat(0);
    for (int64_t k = 0; k < kBlockSide; ++k) {
      const Floats value = load(block + k * kBlockSide) * unit;
      const Floats own = level_of<Storage::q4>(value, splat(level));
      const Floats weighted = hn::Abs(value) * own;
      products = hn::MulAdd(weighted, value, products);
      squares = hn::MulAdd(weighted, own, squares);
    }
    const Floats scale = products * reciprocal_or_zero(squares);
    const auto is_better = scale * products > best_fit;
    best_scale = hn::IfThenElse(is_better, scale, best_scale);
    best_fit = hn::IfThenElse(is_better, scale * products, best_fit);
  }
  return best_scale * extreme;
}

// The levels are those for the scale as it is stored, so its rounding adds no error of its own.
template <Storage kStorage>
HWY_INLINE void quantise(const float* block, uint32_t* words, uint16_t* scales) {
  const Floats extreme = extreme_of(block);
  std::array<float, kLanes> rounded{};
  store(kStorage == Storage::q8 ? extreme / splat(-127) : fitted_scale(block, extreme),
        rounded.data());
  for (int64_t j = 0; j < kLanes; ++j) {
    scales[j] = to_bfloat16(rounded[j]);
    rounded[j] = from_bfloat16(scales[j]);
  }
  const Floats inverse = reciprocal_or_zero(load(rounded.data()));
  constexpr int kRowsInAWord = kStorage == Storage::q8 ? 4 : 8;
  for (int64_t first = 0; first < kBlockSide; first += kRowsInAWord, words += kBlockSide) {
    Words word = hn::Zero(kWords);
#pragma GCC unroll 8
    for (int k = 0; k < kRowsInAWord; ++k) {
      const Floats level = level_of<kStorage>(load(block + (first + k) * kBlockSide), inverse);
      const Integers raised =
          hn::ConvertTo(kIntegers, level) + hn::Set(kIntegers, zero_level(kStorage));
      word = word | hn::ShiftLeftSame(hn::BitCast(kWords, raised), k % 4 * 8 + k / 4 * 4);
    }
    hn::StoreU(word, kWords, words);
  }
}

template <Storage kStorage>
void store_quantised(const float* values, uint8_t* block) {
  auto* const scales = reinterpret_cast<uint16_t*>(block + block_value_bytes(kStorage));
  std::array<float, kBlockSide * kBlockSide> rotated;
  if constexpr (is_rotated(kStorage)) {
    for (int64_t j = 0; j < std::ssize(rotated); j += kLanes)
      store(load(values + j) * splat(kFlips[j / kBlockSide] / kBlockSide), &rotated[j]);
    hadamard<kBlockSide>(rotated.data());
    values = rotated.data();
  }
  for (int64_t j = 0; j < kBlockSide; j += kLanes)
    quantise<kStorage>(values + j, reinterpret_cast<uint32_t*>(block) + j, scales + j);
}

float* float_at(const StoredPanels& panels, int64_t row, int64_t column) {
  return reinterpret_cast<float*>(panels.data) +
         (column / kTileColumns * panels.depth + row) * kTileColumns + column % kTileColumns;
}

// At row `k` and column `j` of a block that is not f32.
HWY_INLINE float value_in(const uint8_t* block, Storage storage, int64_t k, int64_t j) {
  if (!is_quantised(storage)) {
    const uint16_t bits = reinterpret_cast<const uint16_t*>(block)[k * kBlockSide + j];
    return storage == Storage::bf16 ? from_bfloat16(bits) : from_float16(bits);
  }
  const auto* const words = reinterpret_cast<const uint32_t*>(block);
  const uint32_t level = storage == Storage::q8
                             ? words[k / 4 * kBlockSide + j] >> (k % 4 * 8) & 255U
                             : words[k / 8 * kBlockSide + j] >> (k % 4 * 8 + k / 4 % 2 * 4) & 15U;
  return static_cast<float>(static_cast<int>(level) - zero_level(storage)) *
         from_bfloat16(reinterpret_cast<const uint16_t*>(block + block_value_bytes(storage))[j]);
}

template <typename Half>
void read_halves(const uint8_t* block, float* values, int64_t stride) {
  for (int64_t k = 0; k < kBlockSide; ++k) {
    for (int64_t j = 0; j < kBlockSide; j += kLanes)
      store(load_halves<Half>(block, k * kBlockSide + j), values + k * stride + j);
  }
}

}  // namespace

void store_block(const float* values, const StoredPanels& panels, int64_t row, int64_t column) {
  if (panels.storage == Storage::f32) {
    for (int64_t k = 0; k < std::min(kBlockSide, panels.depth - row); ++k) {
      for (int64_t j = 0; j < kBlockSide; j += kLanes)
        store(load(values + k * kBlockSide + j), float_at(panels, row + k, column + j));
    }
    return;
  }
  uint8_t* const block = panels.block(row, column);
  if (panels.storage == Storage::q8) return store_quantised<Storage::q8>(values, block);
  if (panels.storage == Storage::q4) return store_quantised<Storage::q4>(values, block);
  auto* const halves = reinterpret_cast<uint16_t*>(block);
  if (panels.storage == Storage::f16) {
    for (int64_t i = 0; i < kBlockSide * kBlockSide; ++i) halves[i] = to_float16(values[i]);
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < kBlockSide * kBlockSide; ++i) halves[i] = to_bfloat16(values[i]);
}

void read_block(const StoredPanels& panels, int64_t row, int64_t column, float* values,
                int64_t stride) {
  if (panels.storage == Storage::f32) {
    for (int64_t k = 0; k < kBlockSide; ++k) {
      for (int64_t j = 0; j < kBlockSide; j += kLanes)
        store(row + k < panels.depth ? load(float_at(panels, row + k, column + j)) : splat(0),
              values + k * stride + j);
    }
    return;
  }
  const uint8_t* const block = panels.block(row, column);
  if (panels.storage == Storage::bf16) return read_halves<hwy::bfloat16_t>(block, values, stride);
  if (panels.storage == Storage::f16) return read_halves<hwy::float16_t>(block, values, stride);
  std::array<float, kBlockSide * kBlockSide> rotated;
  for (int64_t i = 0; i < std::ssize(rotated); ++i)
    rotated[i] = value_in(block, panels.storage, i / kBlockSide, i % kBlockSide);
  if (is_rotated(panels.storage)) hadamard<kBlockSide>(rotated.data());
  for (int64_t k = 0; k < kBlockSide; ++k) {
    for (int64_t j = 0; j < kBlockSide; j += kLanes)
      store(load(&rotated[k * kBlockSide + j]) * splat(is_rotated(panels.storage) ? kFlips[k] : 1),
            values + k * stride + j);
  }
}

void read_column(const StoredPanels& panels, int64_t column, float* values) {
  if (panels.storage == Storage::f32) {
    const float* const first = float_at(panels, 0, column);
    for (int64_t k = 0; k < panels.depth; ++k) values[k] = first[k * kTileColumns];
    return;
  }
  for (int64_t first = 0; first < panels.depth; first += kBlockSide) {
    const uint8_t* const block = panels.block(first, column);
    const int64_t count = std::min(kBlockSide, panels.depth - first);
    if (panels.storage == Storage::bf16) {
      for (int64_t k = 0; k < count; ++k)
        values[first + k] = value_in(block, Storage::bf16, k, column % kBlockSide);
      continue;
    }
    std::array<float, kBlockSide> own;
    for (int64_t k = 0; k < kBlockSide; ++k)
      own[k] = value_in(block, panels.storage, k, column % kBlockSide);
    if (is_rotated(panels.storage)) {
      hadamard<1>(own.data());
      std::ranges::transform(own, kFlips, own.begin(), std::multiplies());
    }
    std::copy_n(own.begin(), count, values + first);
  }
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
