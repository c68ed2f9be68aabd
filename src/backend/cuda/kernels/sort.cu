// A bitonic sort of keys, and the kernels that read sorted keys. Sorting takes the place of atomic
// additions, whose order would change from run to run.

constexpr int kLongestTile = 2048;

// The lower of the two places that comparison number `pair` joins.
__device__ inline Count lower_place(Count pair, Count distance) {
  return 2 * pair - (pair & (distance - 1));
}

__device__ inline void order(Key& low, Key& high, bool ascending) {
  const Key a = low;
  const Key b = high;
  if ((a > b) != ascending) return;
  low = b;
  high = a;
}

// All the comparisons within a tile, of two keys for each thread. With `indices`, it makes the keys
// and sorts runs of a tile's length. Without, it finishes the merge of runs of `length`.
extern "C" __global__ void __launch_bounds__(kLongestTile / 2)
    sort_tile_kernel(Key* keys, const int* indices, Count count, Count length) {
  __shared__ Key tile[kLongestTile];
  const Count first = Count{blockIdx.x} * 2 * blockDim.x;
  for (unsigned i = threadIdx.x; i < 2 * blockDim.x; i += blockDim.x) {
    const Count row = first + i;
    tile[i] = indices == nullptr ? keys[row]
              : row < count      ? Key{static_cast<unsigned>(indices[row])} << 32 | row
                                 : ~Key{0};
  }
  for (Count run = indices == nullptr ? length : 2; run <= length; run *= 2) {
    for (Count distance = run / 2 < blockDim.x ? run / 2 : blockDim.x; distance > 0;
         distance /= 2) {
      __syncthreads();
      const Count low = lower_place(threadIdx.x, distance);
      order(tile[low], tile[low + distance], ((first + low) & run) == 0);
    }
  }
  __syncthreads();
  for (unsigned i = threadIdx.x; i < 2 * blockDim.x; i += blockDim.x) keys[first + i] = tile[i];
}

// One round of comparisons between tiles.
extern "C" __global__ void sort_across_kernel(Key* keys, Count length, Count distance) {
  const Count low = lower_place(thread_number(), distance);
  order(keys[low], keys[low + distance], (low & length) == 0);
}

// One block for each key and each 4 * `across` columns. That of an index's first key adds up its
// rows; `table` is zero beforehand.
extern "C" __global__ void scatter_kernel(float* __restrict__ table, const float* __restrict__ rows,
                                          const Key* __restrict__ keys, Count count,
                                          Count table_rows, Count width, Count across) {
  const Count tiles = (width + 4 * across - 1) / (4 * across);
  const Count begin = blockIdx.x / tiles;
  const int index = index_of(keys[begin]);
  if (!within(index, table_rows) || (begin > 0 && index_of(keys[begin - 1]) == index)) return;
  const bool alone = begin + 1 == count || index_of(keys[begin + 1]) != index;
  const Count end = alone ? begin + 1 : first_place(keys, count, index + Count{1});
  const Count column = blockIdx.x % tiles * 4 * across + threadIdx.x % across;
  float sums[4] = {};
  for (Count place = begin + threadIdx.x / across; place < end; place += blockDim.x / across) {
    const float* const row = rows + row_of(keys[place]) * width;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (column + i * across < width) sums[i] += row[column + i * across];
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (!alone && i * across < width) sums[i] = sum_down(sums[i], across);
    if (threadIdx.x < across && column + i * across < width)
      table[index * width + column + i * across] = sums[i];
  }
}

extern "C" __global__ void first_alike_kernel(int* to, const Key* keys, Count count) {
  if (thread_number() >= count) return;
  const Key key = keys[thread_number()];
  to[row_of(key)] = index_of(key) < 0 ? -1 : row_of(keys[first_place(keys, count, index_of(key))]);
}

extern "C" __global__ void route_kernel(int* to, const Key* keys, Count count, Count experts,
                                        Count capacity) {
  if (thread_number() >= count) return;
  const Key key = keys[thread_number()];
  const int expert = index_of(key);
  const Count before =
      within(expert, experts) ? thread_number() - first_place(keys, count, expert) : capacity;
  to[row_of(key)] = before < capacity ? before * experts + expert : -1;
}

// Where the keys of each index below `indices` begin.
extern "C" __global__ void starts_kernel(int* to, const Key* keys, Count count, Count indices) {
  if (thread_number() < indices) to[thread_number()] = first_place(keys, count, thread_number());
}
