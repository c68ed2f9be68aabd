// Products by weights in 16, 8 or 4 bits. Those of 16 give the results of float32, bit for bit. For
// the others, each block of a row of activations is rounded to 8 bits too.
#include "backend/cpu/simd/integer_dot.h"
#include "backend/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array drops the vectors' attributes
namespace headway::cpu::HEADWAY_ISA {
namespace {

constexpr int64_t kLineBytes = 64;

// Memory to ask for meanwhile: `step` bytes for each line of weights that is read.
struct Ahead {
  const uint8_t* from = nullptr;
  int64_t step = 0;

  // For several rows it may be a whole panel ahead, which is too much for the first-level cache.
  template <int kRows>
  HWY_INLINE void fetch() {
    __builtin_prefetch(from, 0, kRows == 1 ? 3 : 2);
    from += step;
  }
};

// Some rows of the left operand, by one panel.
template <typename Left>
struct PanelStrip {
  const Left* a = nullptr;
  int64_t a_stride = 0;
  const uint8_t* panel = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Ahead ahead{};
};

template <typename Half>
HWY_INLINE Floats load_halves(const uint8_t* line, int64_t column) {
  const hn::Rebind<uint16_t, decltype(kFloats)> bits;
  const hn::Rebind<Half, decltype(kFloats)> halves;
  return hn::PromoteTo(
      kFloats,
      hn::BitCast(halves, hn::LoadU(bits, reinterpret_cast<const uint16_t*>(line) + column)));
}

// A tile's `add` sums kRows rows by the kVectors vectors of columns from `column` on.
template <typename Half>
struct HalfTile {
  using Left = float;
  static constexpr int kMostRows = kLanes == 16 ? 8 : 6;

  template <int kRows, int kVectors>
  static HWY_INLINE void add(const PanelStrip<Left>& strip, int64_t column, Floats* sums) {
    const int64_t a_stride = strip.a_stride;
    const uint8_t* line = strip.panel;
    Ahead ahead = strip.ahead;
    for (const float *a = strip.a, *end = a + strip.depth; a < end; ++a, line += kLineBytes) {
      ahead.fetch<kRows>();
      Floats weights[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) weights[v] = load_halves<Half>(line, column + v * kLanes);
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kVectors; ++i)
        sums[i] = hn::MulAdd(splat(a[i / kVectors * a_stride]), weights[i % kVectors], sums[i]);
    }
  }
};

template <typename Dot>
struct RoundedBlock {
  Dot::Levels levels;
  float scale;
  int32_t start;  // of a sum, which takes back what the weights' zero level will add to it
};

template <typename Dot>
HWY_INLINE void round_block(const float* values, int zero, RoundedBlock<Dot>& block) {
  Floats top = splat(0);
  Floats fault = splat(0);  // NaN if any value is not finite, so that divergence shows
  for (int64_t j = 0; j < kBlockSide; j += kLanes) {
    top = hn::Max(top, hn::Abs(load(values + j)));
    fault = hn::MulAdd(load(values + j), splat(0), fault);
  }
  const float largest = max_of_lanes(top);
  const Floats inverse = splat(largest > 1e-30F ? 127 / largest : 0);
  const hn::Rebind<int8_t, decltype(kIntegers)> bytes;
  BlockLevels levels;
  Floats total = splat(0);
  for (int64_t j = 0; j < kBlockSide; j += kLanes) {
    const Floats level = hn::Round(load(values + j) * inverse);
    hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(kIntegers, level)), bytes, levels.data() + j);
    total = total + level;
  }
  Dot::arrange(levels, block.levels);
  block.scale = largest / 127 + sum_of_lanes(fault);
  block.start = std::isnan(block.scale) ? 0 : -zero * static_cast<int32_t>(sum_of_lanes(total));
}

template <typename Dot, Storage kStorage>
struct IntegerTile {
  using Left = RoundedBlock<Dot>;
  static constexpr int kMostRows = kLanes == 16 ? 6 : 3;
  static constexpr int64_t kQuadBytes = block_value_bytes(kStorage) / (kBlockSide / 4);

  // The first or the `second` four rows from `from` on, a byte for each.
  static HWY_INLINE Words load_quad(const uint8_t* from, bool second, int64_t column) {
    const auto* const words = reinterpret_cast<const uint32_t*>(from) + column;
    if (kStorage == Storage::q8) return hn::LoadU(kWords, words + (second ? kBlockSide : 0));
    const Words both = hn::LoadU(kWords, words);
    return (second ? hn::ShiftRight<4>(both) : both) & hn::Set(kWords, 0x0F0F0F0FU);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add(const PanelStrip<Left>& strip, int64_t column, Floats* sums) {
    constexpr int64_t kBytes = block_bytes(kStorage);
    constexpr int64_t kLines = kBytes / kLineBytes;
    const int64_t a_stride = strip.a_stride;
    const uint8_t* block = strip.panel;
    Ahead ahead = strip.ahead;
    for (const Left *a = strip.a, *end = a + a_stride; a < end; ++a, block += kBytes) {
#pragma GCC unroll 17
      for (int64_t line = 0; line < kLines; ++line) ahead.fetch<kRows>();
      Integers dots[kRows * kVectors];
#pragma GCC unroll 12
      for (int i = 0; i < kRows * kVectors; ++i)
        dots[i] = hn::Set(kIntegers, a[i / kVectors * a_stride].start);
#pragma GCC unroll 2
      for (int64_t quad = 0; quad < kBlockSide / 4; quad += 2) {
#pragma GCC unroll 2
        for (int64_t next = 0; next < 2; ++next) {
          Words weights[kVectors];
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v)
            weights[v] = load_quad(block + quad * kQuadBytes, next == 1, column + v * kLanes);
#pragma GCC unroll 12
          for (int i = 0; i < kRows * kVectors; ++i) {
            dots[i] = Dot::add(dots[i], weights[i % kVectors], a[i / kVectors * a_stride].levels,
                               quad + next);
          }
        }
      }
#pragma GCC unroll 12
      for (int i = 0; i < kRows * kVectors; ++i) {
        const Floats scales = load_halves<hwy::bfloat16_t>(block + block_value_bytes(kStorage),
                                                           column + i % kVectors * kLanes);
        sums[i] = hn::MulAdd(hn::ConvertTo(kFloats, dots[i]),
                             scales * splat(a[i / kVectors * a_stride].scale), sums[i]);
      }
    }
  }
};

template <typename Tile, int kRows>
HWY_NOINLINE void multiply_panel(const PanelStrip<typename Tile::Left>& strip) {
  if constexpr (kRows > 1) {
    if (strip.rows < kRows) return multiply_panel<Tile, kRows - 1>(strip);
  }
  // One row needs more sums in flight to keep up with memory.
  constexpr int kVectors = kRows == 1 && kLanes < 16 ? 4 : 2;
  for (int64_t j = 0; j < strip.columns; j += kVectors * kLanes) {
    Floats sums[kRows * kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = splat(0);
    Tile::template add<kRows, kVectors>(strip, j, sums);
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int64_t column = j + i % kVectors * kLanes;
      store_first(sums[i], strip.c + i / kVectors * strip.c_stride + column,
                  strip.columns - column);
    }
  }
}

// Each panel comes from memory once. If several strips use it, each fetches a share of the next.
template <typename Tile>
void multiply_tiles(const typename Tile::Left* a, int64_t a_stride, const Product& p,
                    const StoredPanels& b) {
  constexpr int64_t kBytesAhead = 4096;
  const int64_t strips = ceil_div(p.m, Tile::kMostRows);
  const int64_t bytes = b.panel_bytes();
  const int64_t step = ceil_div(kLineBytes, strips);
  for (int64_t j = 0; j < p.n; j += kBlockSide) {
    const uint8_t* const panel = b.block(0, j);
    for (int64_t strip = 0; strip < strips; ++strip) {
      const Range rows = share_of(p.m, strip, strips);
      const int64_t ahead = strips == 1 ? kBytesAhead : bytes + strip * bytes / strips;
      multiply_panel<Tile, Tile::kMostRows>({.a = a + rows.begin * a_stride,
                                             .a_stride = a_stride,
                                             .panel = panel,
                                             .c = p.c + rows.begin * p.c_stride + j,
                                             .c_stride = p.c_stride,
                                             .rows = rows.size(),
                                             .columns = std::min(kBlockSide, p.n - j),
                                             .depth = p.k,
                                             .ahead = {panel + ahead, step}});
    }
  }
}

template <typename Dot>
void multiply_quantised(const Product& p, const StoredPanels& b, float* scratch) {
  static_assert(sizeof(RoundedBlock<Dot>) <= kRoundedBlockFloats * sizeof(float));
  auto* const rounded = reinterpret_cast<RoundedBlock<Dot>*>(scratch);
  const int64_t blocks = ceil_div(p.k, kBlockSide);
  std::array<float, kBlockSide> last{};
  for (int64_t row = 0; row < p.m; ++row) {
    for (int64_t i = 0; i < blocks; ++i) {
      const float* const values = p.a.from(row, i * kBlockSide).data;
      const int64_t left = p.k - i * kBlockSide;
      if (left < kBlockSide) std::copy_n(values, left, last.begin());
      round_block(left < kBlockSide ? last.data() : values, zero_level(b.storage),
                  rounded[row * blocks + i]);
    }
  }
  if (b.storage == Storage::q8)
    return multiply_tiles<IntegerTile<Dot, Storage::q8>>(rounded, blocks, p, b);
  multiply_tiles<IntegerTile<Dot, Storage::q4>>(rounded, blocks, p, b);
}

void multiply_stored_rows(const Product& p, const StoredPanels& b, float* scratch) {
  if (b.storage == Storage::bf16)
    return multiply_tiles<HalfTile<hwy::bfloat16_t>>(p.a.data, p.a.row_stride, p, b);
  if (b.storage == Storage::f16)
    return multiply_tiles<HalfTile<hwy::float16_t>>(p.a.data, p.a.row_stride, p, b);
#if HWY_TARGET == HWY_AVX3
  if (VnniDot::is_supported()) return multiply_quantised<VnniDot>(p, b, scratch);
#endif
  multiply_quantised<WidenedDot>(p, b, scratch);
}

}  // namespace

void multiply_stored(const Product& p, const StoredPanels& b, float* scratch) {
  if (b.storage == Storage::f32) {
    return multiply_packed(
        {p.a, {reinterpret_cast<const float*>(b.data)}, p.c, p.c_stride, p.m, p.n, p.k});
  }
  const int64_t rows = block_size(p.m, kRoundedRows, 1);
  for (int64_t i = 0; i < p.m; i += rows) {
    multiply_stored_rows(
        {p.a.from(i, 0), {}, p.c + i * p.c_stride, p.c_stride, std::min(rows, p.m - i), p.n, p.k},
        b, scratch);
  }
}

}  // namespace headway::cpu::HEADWAY_ISA
// NOLINTEND(modernize-avoid-c-arrays)
HWY_AFTER_NAMESPACE();
