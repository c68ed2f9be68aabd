// c [m, n] = a [m, k] b [k, n] with operands of type `From` and a result of type `To`, for what
// cuBLASLt cannot do in one call: many small products over two batch axes, and experts. A block of
// 256 threads finds 64 x 64 of c.

constexpr int kTile = 64;
constexpr int kDepth = 16;

// One operand, as the lines that stay in the result by the terms that are summed.
struct Side {
  const From* data;
  Count line_stride;
  Count term_stride;
  Count lines;
  const Key* line_keys;  // if there are any, they name the lines,
  const Key* term_keys;  // or the terms
};

__device__ inline void fetch(float (&tile)[kDepth][kTile + 1], const Side& side, Count first_line,
                             Count first_term, Count terms) {
  const bool along_terms = side.term_stride == 1;  // so that neighbours read neighbours
#pragma unroll
  for (int i = threadIdx.x; i < kTile * kDepth; i += 256) {
    const int line = along_terms ? i / kDepth : i % kTile;
    const int term = along_terms ? i % kDepth : i / kTile;
    float value = 0;
    if (first_line + line < side.lines && first_term + term < terms) {
      const Count l =
          side.line_keys != nullptr ? row_of(side.line_keys[first_line + line]) : first_line + line;
      const Count t =
          side.term_keys != nullptr ? row_of(side.term_keys[first_term + term]) : first_term + term;
      value = widen(side.data[l * side.line_stride + t * side.term_stride]);
    }
    tile[term][line] = value;
  }
}

// With `keys`, the heads are experts, and each takes only the rows that chose it: of a and c, or
// with `sums_rows` of a and b.
extern "C" __global__ void __launch_bounds__(256)
    product_kernel(To* c, Count c_row, Count c_batch, Count c_head, const From* a, Count a_row,
                   Count a_column, Count a_batch, Count a_head, const From* b, Count b_row,
                   Count b_column, Count b_batch, Count b_head, Count heads, Count m, Count n,
                   Count k, Count accumulate, const Key* keys, Count sums_rows) {
  __shared__ float left[kDepth][kTile + 1];
  __shared__ float right[kDepth][kTile + 1];
  const Count across = (n + kTile - 1) / kTile;
  const Count down = (m + kTile - 1) / kTile;
  const Count first_column = blockIdx.x % across * kTile;
  const Count first_row = blockIdx.x / across % down * kTile;
  const Count head = blockIdx.x / (across * down) % heads;
  const Count batch = blockIdx.x / (across * down * heads);
  if (keys != nullptr) {
    const Count all = sums_rows != 0 ? k : m;
    const Count begin = first_place(keys, all, head);
    const Count chosen = first_place(keys, all, head + 1) - begin;
    k = sums_rows != 0 ? chosen : k;
    m = sums_rows != 0 ? m : chosen;
    keys += begin;
  }
  if (first_row >= m) return;
  const Key* const row_keys = sums_rows != 0 ? nullptr : keys;
  const Key* const term_keys = sums_rows != 0 ? keys : nullptr;
  const Side rows{a + batch * a_batch + head * a_head, a_row, a_column, m, row_keys, term_keys};
  const Side columns{b + batch * b_batch + head * b_head, b_column, b_row, n, nullptr, term_keys};

  const int y = threadIdx.x / 16;
  const int x = threadIdx.x % 16;
  const bool idle = first_row + y >= m || first_column + x >= n;
  float sums[4][4] = {};
  for (Count first_term = 0; first_term < k; first_term += kDepth) {
    fetch(left, rows, first_row, first_term, k);
    fetch(right, columns, first_column, first_term, k);
    __syncthreads();
    if (!idle) {
#pragma unroll
      for (int term = 0; term < kDepth; ++term) {
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          float& sum = sums[i / 4][i % 4];
          sum = fmaf(left[term][y + 16 * (i / 4)], right[term][x + 16 * (i % 4)], sum);
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const Count line = first_row + y + 16 * (i / 4);
    const Count column = first_column + x + 16 * (i % 4);
    if (line >= m || column >= n) continue;
    const Count row = row_keys != nullptr ? row_of(row_keys[line]) : line;
    To& to = c[batch * c_batch + head * c_head + row * c_row + column];
    assign(to, accumulate != 0 ? widen(to) + sums[i / 4][i % 4] : sums[i / 4][i % 4]);
  }
}
