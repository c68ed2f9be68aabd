// Products by weights in 16, 8 or 4 bits. Those of 16 give the results of float32, bit for bit. For
// the others, each block of a row of activations is rounded to 8 bits too.
#include "backend/cpu/simd/integer_dot.h"
#include "backend/cpu/simd/rotation.h"
#include "backend/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array drops the vectors' attributes
namespace headway::cpu::HEADWAY_ISA {
namespace {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kBytesAhead = 1024;

// With the sanitizers' checks, unrolled tiles would take minutes to compile.
#ifdef __SANITIZE_ADDRESS__
constexpr int kUnrolledTerms = 1;
constexpr int kUnrolledQuads = 1;
#else
constexpr int kUnrolledTerms = 4;
constexpr int kUnrolledQuads = 8;
#endif

// Memory to ask for meanwhile: `step` bytes for each line of weights that is read.
struct Ahead {
  const uint8_t* from = nullptr;
  int64_t step = 0;

  // For several rows it may be a whole panel ahead, which is too much for the first-level cache.
  template <int kRows, int kPanels>
  HWY_INLINE void fetch(int64_t apart) {
#pragma GCC unroll 4
    for (int i = 0; i < kPanels; ++i) __builtin_prefetch(from + i * apart, 0, kRows == 1 ? 3 : 2);
    from += step;
  }
};

// Some rows of the left operand by one panel, or one row by a few panels.
template <typename Left>
struct PanelStrip {
  const Left* a = nullptr;
  int64_t a_stride = 0;
  const uint8_t* panel = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;  // between the results of rows, or of panels
  int64_t count = 0;     // of rows, or of panels
  int64_t columns = 0;
  int64_t depth = 0;
  Ahead ahead{};
  int64_t apart = 0;  // bytes between panels
};

// A tile's `add` sums kRows rows by kPanels panels, of which one is 1, for the kVectors vectors of
// columns from `column` on.
template <typename Half>
struct HalfTile {
  using Left = float;
  static constexpr int kMostRows = kLanes == 16 ? 8 : 6;
  static constexpr int kStreams = 3;

  // A word of bfloat16 becomes its two floats in an instruction each: the even and odd columns.
  static constexpr bool kByPairs = std::is_same_v<Half, hwy::bfloat16_t> && kLanes > 1;

  static HWY_INLINE Floats load_weights(const uint8_t* line, int64_t column, int v) {
    if (!kByPairs) return load_halves<Half>(line, column + v * kLanes);
    const Words both =
        hn::LoadU(kWords, reinterpret_cast<const uint32_t*>(line + 2 * column) + v / 2 * kLanes);
    return hn::BitCast(kFloats,
                       v % 2 == 0 ? hn::ShiftLeft<16>(both) : both & hn::Set(kWords, 0xFFFF0000U));
  }

  template <int kRows, int kPanels, int kVectors>
  static HWY_INLINE void add(const PanelStrip<Left>& strip, int64_t column, Floats* sums) {
    const int64_t a_stride = strip.a_stride;
    const int64_t apart = strip.apart;
    const uint8_t* line = strip.panel;
    Ahead ahead = strip.ahead;
#pragma GCC unroll kUnrolledTerms
    for (const float *a = strip.a, *end = a + strip.depth; a != end; ++a, line += kLineBytes) {
      ahead.fetch<kRows, kPanels>(apart);
#pragma GCC unroll 4
      for (int panel = 0; panel < kPanels; ++panel) {
        Floats weights[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          weights[v] = load_weights(line + panel * apart, column, v);
        Floats* const own = sums + int64_t{panel} * kVectors;
#pragma GCC unroll 16
        for (int i = 0; i < kRows * kVectors; ++i)
          own[i] = hn::MulAdd(splat(a[i / kVectors * a_stride]), weights[i % kVectors], own[i]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < (kByPairs ? kRows * kPanels * kVectors : 0); i += 2) {
      std::array<float, 2 * kLanes> in_order;
      hn::StoreInterleaved2(sums[i], sums[i + 1], kFloats, in_order.data());
      sums[i] = load(in_order.data());
      sums[i + 1] = load(in_order.data() + kLanes);
    }
  }
};

template <typename Dot>
struct RoundedBlock {
  Dot::Levels levels;
  float scale;
  int32_t start;  // of a sum, which takes back what the weights' zero level will add to it
};

template <typename Dot, Storage kStorage>
HWY_INLINE void round_block(const float* values, RoundedBlock<Dot>& block) {
  Floats rotated[kBlockSide / kLanes];
#pragma GCC unroll 4
  for (int64_t j = 0; j < kBlockSide; j += kLanes) rotated[j / kLanes] = load(values + j);
  if constexpr (is_rotated(kStorage)) rotate(rotated);
  Floats top = splat(0);
#pragma GCC unroll 4
  for (const Floats x : rotated) {
    top = hn::Max(top, hn::Abs(x));
    if constexpr (Dot::kLimitsPairs) top = hn::Max(top, hn::Abs(x + hn::Reverse2(kFloats, x)));
  }
  const float largest = max_of_lanes(top);
  const Floats inverse = splat(largest > 1e-30F ? 127 / largest : 0);
  const hn::Rebind<int8_t, decltype(kIntegers)> bytes;
  BlockLevels levels;
  Floats total = splat(0);
#pragma GCC unroll 4
  for (int64_t j = 0; j < kBlockSide; j += kLanes) {
    const Floats level = hn::Round(rotated[j / kLanes] * inverse);
    hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(kIntegers, level)), bytes, levels.data() + j);
    total = total + level;
  }
  Dot::arrange(levels, block.levels);
  // It is NaN if any value is not finite, and is passed on so that divergence shows.
  const float sum = sum_of_lanes(total);
  block.scale = std::isnan(sum) ? sum : largest * (1.0F / 127);
  block.start = std::isnan(sum) ? 0 : -zero_level(kStorage) * static_cast<int32_t>(sum);
}

template <typename Dot, Storage kStorage>
struct IntegerTile {
  using Left = RoundedBlock<Dot>;
  static constexpr int kMostRows = kLanes == 16 ? 6 : 5;
  static constexpr int kStreams = kStorage == Storage::q8 ? 3 : 2;  // as the registers allow
  static constexpr int64_t kQuadLines = block_value_bytes(kStorage) / (kBlockSide / 4) / kLineBytes;

  // Those four rows of a block, a byte for each.
  static HWY_INLINE Words load_quad(const uint8_t* block, int64_t quad, int64_t column) {
    const auto* const words = reinterpret_cast<const uint32_t*>(block) + column;
    if (kStorage == Storage::q8) return hn::LoadU(kWords, words + quad * kBlockSide);
    const Words both = hn::LoadU(kWords, words + quad / 2 * kBlockSide);
    return (quad % 2 == 1 ? hn::ShiftRight<4>(both) : both) & hn::Set(kWords, 0x0F0F0F0FU);
  }

  template <int kRows, int kPanels, int kVectors>
  static HWY_INLINE void add(const PanelStrip<Left>& strip, int64_t column, Floats* sums) {
    constexpr int64_t kBytes = block_bytes(kStorage);
    constexpr int kSums = kRows * kPanels * kVectors;
    const int64_t a_stride = strip.a_stride;
    const int64_t apart = strip.apart;
    const uint8_t* block = strip.panel;
    Ahead ahead = strip.ahead;
    for (const Left *a = strip.a, *end = a + a_stride; a < end; ++a, block += kBytes) {
      const auto left = [&](int sum) -> const Left& {
        return a[kPanels > 1 ? 0 : sum / kVectors * a_stride];
      };
      Integers dots[kSums];
#pragma GCC unroll 16
      for (int i = 0; i < kSums; ++i) dots[i] = Dot::begin(left(i).start);
#pragma GCC unroll kUnrolledQuads
      for (int64_t quad = 0; quad < kBlockSide / 4; ++quad) {
#pragma GCC unroll 2
        for (int64_t line = 0; line < kQuadLines; ++line) ahead.fetch<kRows, kPanels>(apart);
#pragma GCC unroll 4
        for (int panel = 0; panel < kPanels; ++panel) {
          Words weights[kVectors];
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v)
            weights[v] = load_quad(block + panel * apart, quad, column + v * kLanes);
#pragma GCC unroll 16
          for (int i = 0; i < kRows * kVectors; ++i) {
            Integers& dot = dots[panel * kVectors + i];
            dot = Dot::add(dot, weights[i % kVectors], left(i).levels, quad);
          }
        }
      }
      ahead.fetch<kRows, kPanels>(apart);
#pragma GCC unroll 16
      for (int i = 0; i < kSums; ++i) {
        const uint8_t* const own = block + (kPanels > 1 ? i / kVectors * apart : 0);
        const Floats scales = load_halves<hwy::bfloat16_t>(own + block_value_bytes(kStorage),
                                                           column + i % kVectors * kLanes);
        sums[i] = hn::MulAdd(hn::ConvertTo(kFloats, Dot::end(dots[i], left(i).start)),
                             scales * splat(left(i).scale), sums[i]);
      }
    }
  }
};

template <typename Tile, int kRows, int kPanels>
HWY_NOINLINE void multiply_panel(const PanelStrip<typename Tile::Left>& strip) {
  if constexpr (kRows * kPanels > 1) {
    if (strip.count < kRows * kPanels)
      return multiply_panel<Tile, std::max(kRows - 1, 1), std::max(kPanels - 1, 1)>(strip);
  }
  // One row reads whole lines, to keep up with memory.
  constexpr int kVectors = kRows == 1 && kLanes < 16 ? 4 : 2;
  constexpr int kSums = kRows * kPanels * kVectors;
  for (int64_t j = 0; j < strip.columns; j += kVectors * kLanes) {
    Floats sums[kSums];
#pragma GCC unroll 16
    for (int i = 0; i < kSums; ++i) sums[i] = splat(0);
    Tile::template add<kRows, kPanels, kVectors>(strip, j, sums);
#pragma GCC unroll 16
    for (int i = 0; i < kSums; ++i) {
      const int64_t column = j + i % kVectors * kLanes;
      store_first(sums[i], strip.c + i / kVectors * strip.c_stride + column,
                  strip.columns - column);
    }
  }
}

// Memory delivers more to several streams than to one. Gives how many columns it has done.
template <typename Tile>
int64_t multiply_streams(const typename Tile::Left* a, int64_t a_stride, const Product& p,
                         const StoredPanels& b) {
  constexpr int kStreams = Tile::kStreams;
  const int64_t panels = p.n / kBlockSide;
  const int64_t apart = ceil_div(panels, kStreams);
  for (int64_t i = 0; i < apart; ++i) {
    const uint8_t* const panel = b.block(0, i * kBlockSide);
    multiply_panel<Tile, 1, kStreams>({.a = a,
                                       .a_stride = a_stride,
                                       .panel = panel,
                                       .c = p.c + i * kBlockSide,
                                       .c_stride = apart * kBlockSide,
                                       .count = ceil_div(panels - i, apart),
                                       .columns = kBlockSide,
                                       .depth = p.k,
                                       .ahead = {panel + kBytesAhead, kLineBytes},
                                       .apart = apart * b.panel_bytes()});
  }
  return panels * kBlockSide;
}

// Each panel comes from memory once. If several strips use it, each fetches a share of the next.
template <typename Tile>
void multiply_tiles(const typename Tile::Left* a, int64_t a_stride, const Product& p,
                    const StoredPanels& b) {
  const int64_t strips = ceil_div(p.m, Tile::kMostRows);
  const int64_t bytes = b.panel_bytes();
  const int64_t step = ceil_div(kLineBytes, strips);
  const int64_t done = p.m == 1 ? multiply_streams<Tile>(a, a_stride, p, b) : 0;
  for (int64_t j = done; j < p.n; j += kBlockSide) {
    const uint8_t* const panel = b.block(0, j);
    for (int64_t strip = 0; strip < strips; ++strip) {
      const Range rows = share_of(p.m, strip, strips);
      const int64_t ahead = strips == 1 ? 4 * kBytesAhead : bytes + strip * bytes / strips;
      multiply_panel<Tile, Tile::kMostRows, 1>({.a = a + rows.begin * a_stride,
                                                .a_stride = a_stride,
                                                .panel = panel,
                                                .c = p.c + rows.begin * p.c_stride + j,
                                                .c_stride = p.c_stride,
                                                .count = rows.size(),
                                                .columns = std::min(kBlockSide, p.n - j),
                                                .depth = p.k,
                                                .ahead = {panel + ahead, step}});
    }
  }
}

template <typename Dot, Storage kStorage>
void multiply_quantised(const Product& p, const StoredPanels& b, float* scratch) {
  static_assert(sizeof(RoundedBlock<Dot>) <= kRoundedBlockFloats * sizeof(float));
  auto* const rounded = reinterpret_cast<RoundedBlock<Dot>*>(scratch);
  const int64_t blocks = ceil_div(p.k, kBlockSide);
  std::array<float, kBlockSide> last{};
  // Another core has just written half of each row.
  const auto fetch_row = [&](int64_t row) {
    for (int64_t j = 0; j < p.k; j += 16) __builtin_prefetch(p.a.from(row, j).data);
  };
  fetch_row(0);
  for (int64_t row = 0; row < p.m; ++row) {
    if (row + 1 < p.m) fetch_row(row + 1);
    for (int64_t i = 0; i < blocks; ++i) {
      const float* const values = p.a.from(row, i * kBlockSide).data;
      const int64_t left = p.k - i * kBlockSide;
      if (left < kBlockSide) std::copy_n(values, left, last.begin());
      round_block<Dot, kStorage>(left < kBlockSide ? last.data() : values,
                                 rounded[row * blocks + i]);
    }
  }
  multiply_tiles<IntegerTile<Dot, kStorage>>(rounded, blocks, p, b);
}

void multiply_stored_rows(const Product& p, const StoredPanels& b, float* scratch) {
  if (b.storage == Storage::bf16)
    return multiply_tiles<HalfTile<hwy::bfloat16_t>>(p.a.data, p.a.row_stride, p, b);
  if (b.storage == Storage::f16)
    return multiply_tiles<HalfTile<hwy::float16_t>>(p.a.data, p.a.row_stride, p, b);
  const bool is_q8 = b.storage == Storage::q8;
#if HWY_TARGET == HWY_AVX3
  if (VnniDot::is_supported()) {
    return is_q8 ? multiply_quantised<VnniDot, Storage::q8>(p, b, scratch)
                 : multiply_quantised<VnniDot, Storage::q4>(p, b, scratch);
  }
#endif
  return is_q8 ? multiply_quantised<ByteDot, Storage::q8>(p, b, scratch)
               : multiply_quantised<NibbleDot, Storage::q4>(p, b, scratch);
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
