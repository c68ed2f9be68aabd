// The single-threaded kernels, of which each instruction set has its own build. They see pointers
// and sizes only.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "backend/cpu/stored_panels.h"
#include "base/machine.h"
#include "graph/noise.h"

namespace headway::cpu {

inline int32_t* as_integers(float* memory) { return reinterpret_cast<int32_t*>(memory); }

// One of the two strides is 1.
struct Matrix {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  [[nodiscard]] Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  [[nodiscard]] Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// c [m, n] = a [m, k] b [k, n], added to c if `accumulate`. Every element is summed in order of k,
// so its value depends neither on the other rows nor on how the work is cut.
struct Product {
  Matrix a;
  Matrix b;
  float* c = nullptr;
  int64_t c_stride = 0;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool accumulate = false;

  // The part for at most `depth` terms of the sum and `columns` columns, from the given ones on.
  [[nodiscard]] Product block(int64_t term, int64_t depth, int64_t column, int64_t columns) const {
    return {a.from(0, term),
            b.from(term, column),
            c + column,
            c_stride,
            m,
            std::min(columns, n - column),
            std::min(depth, k - term),
            accumulate || term > 0};
  }
};

// The size of each of the fewest even blocks of at most `most`.
constexpr int64_t block_size(int64_t count, int64_t most, int64_t unit) {
  return round_up(ceil_div(count, ceil_div(count, most)), unit);
}

// Multiples of every instruction set's strips and panels.
constexpr int64_t kRowUnit = 12;
constexpr int64_t kColumnUnit = kBlockSide;
constexpr int64_t kWidestTile = 2 * kColumnUnit;

constexpr int64_t kMostRightFloats = int64_t{256} * 1024;
constexpr int64_t kPackedLeftRows = 48;
constexpr int64_t kMostDepth = 512;
constexpr int64_t kMostPackedDepth = 256;  // where the left operand is packed too
constexpr int64_t kProductScratch = kMostRightFloats + (kPackedLeftRows + kRowUnit) * kMostDepth;

// How a product is cut up for one core's caches. No result depends on it.
struct Blocking {
  explicit Blocking(const Caches& caches = {})
      : right_floats(std::clamp<int64_t>(caches.second_bytes / 8, 1 << 15, kMostRightFloats)),
        most_depth(std::clamp<int64_t>(right_floats / 256, 256, kMostDepth)),
        ways(caches.first_ways),
        way_floats(caches.first_bytes / caches.first_ways / 4) {}

  // A left operand that has to be packed is packed again for each block of columns, so its blocks
  // are wide. Otherwise they are deep, so that the result is gone over less often.
  [[nodiscard]] int64_t depth(const Product& p) const {
    return block_size(p.k, p.a.column_stride == 1 ? most_depth : kMostPackedDepth, 1);
  }
  [[nodiscard]] int64_t most_columns(const Product& p) const {
    return std::min<int64_t>(right_floats / depth(p), 1024) / kWidestTile * kWidestTile;
  }
  // Whether so many rows of that stride crowd into the same sets of the first-level cache.
  [[nodiscard]] bool crowds(int64_t rows, int64_t stride) const {
    return rows * std::gcd(stride, way_floats) >= ways * way_floats;
  }

  int64_t right_floats;  // of a packed block of the right operand: half the second-level cache
  int64_t most_depth;
  int64_t ways;
  int64_t way_floats;
};

// Cache lines that are needed soon. A product asks for them one by one as it multiplies, because
// many requests at once would stall the core.
class Upcoming {  // NOLINT(cppcoreguidelines-pro-type-member-init): the lines are set when added
 public:
  // The lines of x [rows, columns], whose columns are adjacent, or as many as there is room for.
  void add(const Matrix& x, int64_t rows, int64_t columns) {
    constexpr int64_t kLineFloats = 16;
    const int64_t across = ceil_div(columns, kLineFloats);
    const float* row = x.data;
    int64_t count = count_;
    for (int64_t r = 0; r < rows && count + across <= kMostLines; ++r, row += x.row_stride) {
      // Whole vectors are written. The next row replaces what is too much.
      for (int64_t i = 0; i < across; i += kAtOnce) {
        for (int64_t j = 0; j < kAtOnce; ++j)
          lines_[count + i + j] = row + i * kLineFloats + j * kLineFloats;
      }
      count += across;
    }
    count_ = count;
  }
  std::span<const float* const> take(int64_t most) {
    const int64_t first = std::exchange(taken_, std::min(taken_ + most, count_));
    return {lines_.data() + first, lines_.data() + taken_};
  }
  void clear() { taken_ = count_ = 0; }

 private:
  static constexpr int64_t kMostLines = 2048;
  static constexpr int64_t kAtOnce = 4;

  int64_t taken_ = 0;
  int64_t count_ = 0;
  std::array<const float*, kMostLines + kAtOnce> lines_;
};

// c [rows, columns] = a [rows, depth] times packed panels, added to c if `accumulate`. `panels`
// may point at a later row of the first panel; `panel_stride` is the distance between panels.
struct Strip {
  Matrix a;
  const float* panels = nullptr;
  int64_t panel_stride = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  bool accumulate = false;
  Upcoming* upcoming = nullptr;  // some of it is fetched meanwhile
};

// The two halves of a product, as in simd/register_tile.h.
struct StripKernels {
  void (*pack_panels)(const Matrix& b, int64_t depth, int64_t columns, float* panels) = nullptr;
  void (*multiply)(const Strip&) = nullptr;
  int64_t terms = 1;  // of the sum, in each row of a panel
};

// One head of one sequence. Gradient pointers are laid out as their tensors are, and may be null.
struct AttentionHead {
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t key_width = 0;
  int64_t value_width = 0;
  int64_t heads = 0;  // rows of a head lie this many widths apart
  const float* q = nullptr;
  const float* k = nullptr;
  const float* v = nullptr;
  bool relative = false;  // then these two are set; see AttentionOperands
  const float* distance_q = nullptr;
  const float* distance_k = nullptr;
  Matrix first{};  // [queries, 1]
  Matrix last{};
  Matrix bias{};  // [queries, keys], if `data` is set
  float scale = 1;
  float dropout = 0;
  RowNoise noise{};
  StripKernels products{};
  int64_t first_element = 0;  // of this head's scores, counted within the sequence

  float* output = nullptr;
  // Each query's log-sum-exp, as its largest score and 1 / the sum of exp(score - that). One number
  // would lose the sum beside a large bias. The forward pass writes it, if it is set.
  float* totals = nullptr;
  const float* d_output = nullptr;
  float* d_q = nullptr;
  float* d_k = nullptr;
  float* d_v = nullptr;
  float* d_distance_q = nullptr;
  float* d_distance_k = nullptr;
  float* d_bias = nullptr;  // [queries, keys], dense, added to
};

// Attention takes so many queries at a time, and holds their scores as [keys, kScoreStride]. That
// is off a power of two, so that the rows do not share cache sets.
constexpr int64_t kQueryBlock = kWidestTile;
constexpr int64_t kScoreStride = kQueryBlock + 16;

// The sizes of the parts of an attention kernel's scratch, in floats.
struct AttentionScratch {
  explicit AttentionScratch(const AttentionHead& head)
      : keys(round_up(head.keys, kColumnUnit) + 16),
        width(round_up(std::max(head.key_width, head.value_width), kColumnUnit)),
        relative(head.relative) {}

  [[nodiscard]] int64_t of_keys() const { return keys * width; }
  [[nodiscard]] int64_t of_queries() const { return kQueryBlock * width + 16; }
  // Also room for them as [kQueryBlock, keys].
  [[nodiscard]] int64_t scores() const { return keys * kScoreStride; }
  [[nodiscard]] int64_t total() const {
    const int64_t for_distances = relative ? 3 * of_keys() + 2 * scores() + of_queries() : 0;
    return 5 * of_keys() + 3 * scores() + 5 * of_queries() + for_distances;
  }

  int64_t keys;
  int64_t width;
  bool relative;
};

// Rows of logits. With `d_loss` set, they are replaced by their gradients.
struct LossRows {
  float* logits = nullptr;
  int64_t stride = 0;               // a multiple of kColumnUnit; the padding may be overwritten
  std::span<const int32_t> rows{};  // where each stands in `targets`, `loss` and `d_loss`
  int64_t classes = 0;
  const int32_t* targets = nullptr;
  const float* bias = nullptr;
  float z_loss = 0;
  float* loss = nullptr;
  const float* d_loss = nullptr;
  const float* own = nullptr;  // if set, it replaces each target's logit
  float* d_own = nullptr;
};

struct VectorProgram;
struct TileRun;

struct Kernels {
  void (*multiply_in_blocks)(const Product&, const Blocking&, float* scratch);
  StripKernels strips;
  // Puts in its place the block of values [kBlockSide, kBlockSide] that starts at a row and column.
  void (*store_block)(const float* values, const StoredPanels&, int64_t row, int64_t column);
  // The reverse, into rows that are `stride` apart.
  void (*read_block)(const StoredPanels&, int64_t row, int64_t column, float* values,
                     int64_t stride);
  void (*read_column)(const StoredPanels&, int64_t column, float* values);
  // The product with those for its `b`. The columns of its `a` are adjacent.
  void (*multiply_stored)(const Product&, const StoredPanels&, float* scratch);
  void (*attend)(const AttentionHead&, float* scratch);
  void (*attend_backward)(const AttentionHead&, float* scratch);
  void (*cross_entropy)(const LossRows&);
  // The first place where a + b is largest.
  int32_t (*largest_sum)(const float* a, const float* b, int64_t count);
  void (*run_tiles)(const VectorProgram&, const TileRun&);
  // For measuring the machine. The first gives the number of operations that it did.
  double (*multiply_idly)(int64_t rounds);
  float (*read_idly)(const float* data, int64_t count);
  Blocking blocking{};

  void multiply(const Product& product, float* scratch) const {
    multiply_in_blocks(product, blocking, scratch);
  }
};

}  // namespace headway::cpu
