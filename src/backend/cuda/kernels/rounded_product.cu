// What product.cu does, for bfloat16 on the tensor cores. It is given `To`, and for each factor
// whether its terms are adjacent in memory, or else its lines: `kLeftByTerms` and `kRightByTerms`.
// Their number, and every stride but 1, is a multiple of 8. A block of 128 threads finds
// 64 x 64 of c.

constexpr int kTile = 64;
constexpr int kThreads = 128;

struct alignas(16) Tile {
  Bfloat16 items[kTile][kTile + 8];  // the padding spreads a column over the banks
};

// A factor as it lies in memory.
struct Stored {
  const Bfloat16* data;
  Count stride;
  Count rows;
  Count columns;
  const Key* keys;  // if there are any, they name the rows

  __device__ void fetch(Tile& tile, Count first_row, Count first_column) const {
    const int column = threadIdx.x % 8 * 8;
#pragma unroll
    for (int done = 0; done < kTile; done += kThreads / 8) {
      const int row = done + threadIdx.x / 8;
      const bool inside = first_row + row < rows && first_column + column < columns;
      const Count place =
          inside && keys != nullptr ? row_of(keys[first_row + row]) : first_row + row;
      start_copy(&tile.items[row][column],
                 inside ? data + place * stride + first_column + column : data, inside);
    }
  }
};

// 16 lines by 16 terms, in the order of a left factor.
template <bool kByTerms>
__device__ inline void read_square(unsigned (&to)[4], const Tile& tile, int line, int term) {
  const int lane = threadIdx.x % kWarp;
  line += lane & 8;
  term += lane / 16 * 8;
  load_fragments<!kByTerms>(
      to, kByTerms ? &tile.items[line + lane % 8][term] : &tile.items[term + lane % 8][line]);
}

// With `keys`, the heads are experts, whose keys begin at `starts`. Then, unless `sums_rows`, they
// share `down` tiles of rows.
extern "C" __global__ void __launch_bounds__(kThreads)
    rounded_product_kernel(To* c, Count c_row, Count c_batch, Count c_head, const Bfloat16* a,
                           Count a_stride, Count a_batch, Count a_head, const Bfloat16* b,
                           Count b_stride, Count b_batch, Count b_head, Count heads, Count down,
                           Count m, Count n, Count k, const Key* keys, const int* starts,
                           Count sums_rows) {
  __shared__ Tile left[2];
  __shared__ Tile right[2];
  const unsigned across = (n + kTile - 1) / kTile;
  const Count first_column = blockIdx.x % across * kTile;
  Count first_row = blockIdx.x / across % unsigned(down) * kTile;
  Count head = blockIdx.x / across / unsigned(down) % unsigned(heads);
  const Count batch = blockIdx.x / across / unsigned(down * heads);
  const bool picks_rows = keys != nullptr && sums_rows == 0;
  for (; picks_rows; ++head) {
    if (head == heads) return;
    m = starts[head + 1] - starts[head];
    if (first_row < m) break;
    first_row -= (m + kTile - 1) / kTile * kTile;
  }
  if (keys != nullptr) keys += starts[head];
  if (sums_rows != 0) k = starts[head + 1] - starts[head];
  const Stored lines{a + batch * a_batch + head * a_head, a_stride, kLeftByTerms ? m : k,
                     kLeftByTerms ? k : m, keys};
  const Stored columns{b + batch * b_batch + head * b_head, b_stride, kRightByTerms ? n : k,
                       kRightByTerms ? k : n, picks_rows ? nullptr : keys};
  const auto fetch = [&](Count term, int side) {
    lines.fetch(left[side], kLeftByTerms ? first_row : term, kLeftByTerms ? term : first_row);
    columns.fetch(right[side], kRightByTerms ? first_column : term,
                  kRightByTerms ? term : first_column);
  };

  const int y = threadIdx.x / kWarp / 2 * 32;
  const int x = threadIdx.x / kWarp % 2 * 32;
  float sums[2][4][4] = {};
  if (k > 0) fetch(0, 0);
  for (int term = 0, side = 0; term < k; term += kTile, side ^= 1) {
    finish_copies();
    __syncthreads();
    if (term + kTile < k) fetch(term + kTile, side ^ 1);
#pragma unroll
    for (int depth = 0; depth < kTile; depth += 16) {
      unsigned from_left[2][4];
      unsigned from_right[2][4];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        read_square<kLeftByTerms>(from_left[i], left[side], y + 16 * i, depth);
        read_square<kRightByTerms>(from_right[i], right[side], x + 16 * i, depth);
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const unsigned* const half = from_right[i / 2 % 2] + i % 2;
        multiply_fragments(sums[i / 4][i % 4], from_left[i / 4], half[0], half[2]);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const Count line = first_row + y + i / 4 * 8 + threadIdx.x % kWarp / 4;
    const Count column = first_column + x + i % 4 * 8 + threadIdx.x % 4 * 2;
    if (line >= m || column >= n) continue;
    const float* const found = sums[i / 8][i % 4] + i / 4 % 2 * 2;
    const float pair[2] = {found[0], found[1]};
    const Count row = picks_rows ? row_of(keys[line]) : line;
    store(c + batch * c_batch + head * c_head + row * c_row + column, pair);
  }
}
