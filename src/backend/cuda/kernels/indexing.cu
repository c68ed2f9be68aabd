// Reading and writing by index, and scanning along time. A thread has one element unless a comment
// says otherwise.

extern "C" __global__ void gather_kernel(float* __restrict__ to, const float* __restrict__ table,
                                         const int* __restrict__ indices, Count size,
                                         Count table_rows, Count width) {
  const Count at = thread_number();
  if (at >= size) return;
  const int index = indices[at / width];
  to[at] = within(index, table_rows) ? table[index * width + at % width] : 0;
}

extern "C" __global__ void put_kernel(float* __restrict__ table, const float* __restrict__ rows,
                                      const int* __restrict__ indices, Count size, Count table_rows,
                                      Count width) {
  const Count at = thread_number();
  if (at >= size) return;
  const int index = indices[at / width];
  if (within(index, table_rows)) table[index * width + at % width] = rows[at];
}

// The rows of what is taken, [B, steps, heads], and which of these axes an operand has: one bit for
// each, with the batch lowest.
struct Rows {
  Count steps;
  Count heads;

  __device__ Count in_operand(Count row, Count axes) const {
    Count own = axes & 1 ? row / (steps * heads) : 0;
    if (axes & 2) own = own * steps + row / heads % steps;
    return axes & 4 ? own * heads + row % heads : own;
  }
};

// Where in the source each element is taken from, or -1.
__device__ inline Count place_taken(Count at, const int* indices, Rows rows, Count width,
                                    Count index_axes, Count source_axes, Count source_width) {
  const int index = indices[rows.in_operand(at / width, index_axes) * width + at % width];
  if (!within(index, source_width)) return -1;
  return rows.in_operand(at / width, source_axes) * source_width + index;
}

extern "C" __global__ void take_kernel(float* __restrict__ to, const float* __restrict__ source,
                                       const int* __restrict__ indices, Count size, Count steps,
                                       Count heads, Count width, Count index_axes,
                                       Count source_axes, Count source_width) {
  const Count at = thread_number();
  if (at >= size) return;
  const Count place =
      place_taken(at, indices, {steps, heads}, width, index_axes, source_axes, source_width);
  to[at] = place < 0 ? 0 : source[place];
}

extern "C" __global__ void places_kernel(int* to, const int* indices, Count size, Count steps,
                                         Count heads, Count width, Count index_axes,
                                         Count source_axes, Count source_width) {
  const Count at = thread_number();
  if (at < size)
    to[at] = place_taken(at, indices, {steps, heads}, width, index_axes, source_axes, source_width);
}

// A warp adds a row of `taken` into its own row of `to`, which is zero beforehand. Of the lanes
// that have the same index, the lowest adds for all.
extern "C" __global__ void untake_kernel(float* to, const float* taken, const int* indices,
                                         Count count, Count steps, Count heads, Count width,
                                         Count index_axes, Count to_width) {
  const Count row = thread_number() / kWarp;
  if (row >= count) return;
  const int lane = threadIdx.x % kWarp;
  const int* const own = indices + Rows{steps, heads}.in_operand(row, index_axes) * width;
  for (Count first = 0; first < width; first += kWarp) {
    const int index = first + lane < width ? own[first + lane] : -1;
    unsigned alike = __match_any_sync(kWholeWarp, index);
    if (within(index, to_width) && __ffs(alike) - 1 == lane) {
      float sum = to[row * to_width + index];
      for (; alike != 0; alike &= alike - 1) sum += taken[row * width + first + __ffs(alike) - 1];
      to[row * to_width + index] = sum;
    }
    __syncwarp();
  }
}

// A thread follows one channel of one sequence.
extern "C" __global__ void scan_kernel(float* __restrict__ y, const float* __restrict__ gate,
                                       const float* __restrict__ x, Count sequences, Count steps,
                                       Count width, Count backwards) {
  if (thread_number() >= sequences * width) return;
  const Count stride = backwards != 0 ? -width : width;
  Count at = (thread_number() / width * steps + (backwards != 0 ? steps - 1 : 0)) * width +
             thread_number() % width;
  float value = y[at] = x[at];
#pragma unroll 8
  for (Count step = 1; step < steps; ++step) {
    const float factor = gate[backwards != 0 ? at : at + stride];
    at += stride;
    y[at] = value = fmaf(factor, value, x[at]);
  }
}
