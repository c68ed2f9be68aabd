// What every kernel includes. It needs none of the toolkit's headers, so they need not be installed
// where Headway runs, and compiling is quick.
#pragma once

using Count = long long;
using Key = unsigned long long;

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

struct Bfloat16 {
  unsigned short bits;
};

__device__ inline float widen(float x) { return x; }
__device__ inline float widen(int x) { return static_cast<float>(x); }
__device__ inline float widen(Bfloat16 x) { return __uint_as_float(unsigned{x.bits} << 16); }

__device__ inline void assign(float& to, float x) { to = x; }
__device__ inline void assign(int& to, float x) { to = static_cast<int>(x); }

// Two bfloat16 in one word, each rounded to the nearest, and to even in a tie.
__device__ inline unsigned round_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto rounded = [](float x) {
    const unsigned bits = __float_as_uint(x);
    return x != x ? 0x7FFFU : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  return rounded(high) << 16 | rounded(low);
#endif
}
__device__ inline float low_of(unsigned pair) { return __uint_as_float(pair << 16); }
__device__ inline float high_of(unsigned pair) { return __uint_as_float(pair & 0xFFFF0000U); }
__device__ inline void assign(Bfloat16& to, float x) { to.bits = round_pair(x, 0); }

// Neighbours that move in one access. Their address must be a multiple of their size.
template <typename Item, int kCount>
struct alignas(sizeof(Item) * kCount) Pack {
  Item items[kCount];
};

template <typename Item, int kCount>
constexpr bool kInPairs = sizeof(Item) == 2 && kCount % 2 == 0;

template <typename Item, int kCount>
__device__ inline void load(float (&to)[kCount], const Item* from) {
  if constexpr (kInPairs<Item, kCount>) {
    const auto pack = *reinterpret_cast<const Pack<unsigned, kCount / 2>*>(from);
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      to[i] = i % 2 == 0 ? low_of(pack.items[i / 2]) : high_of(pack.items[i / 2]);
  } else {
    const auto pack = *reinterpret_cast<const Pack<Item, kCount>*>(from);
#pragma unroll
    for (int i = 0; i < kCount; ++i) to[i] = widen(pack.items[i]);
  }
}

template <typename Item, int kCount>
__device__ inline void load_if(bool inside, float (&to)[kCount], const Item* from) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) to[i] = 0;
  if (inside) load(to, from);
}

template <typename Item, int kCount>
__device__ inline void store(Item* to, const float (&from)[kCount]) {
  if constexpr (kInPairs<Item, kCount>) {
    Pack<unsigned, kCount / 2> pack;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) pack.items[i] = round_pair(from[2 * i], from[2 * i + 1]);
    *reinterpret_cast<Pack<unsigned, kCount / 2>*>(to) = pack;
  } else {
    Pack<Item, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) assign(pack.items[i], from[i]);
    *reinterpret_cast<Pack<Item, kCount>*>(to) = pack;
  }
}

#if __CUDA_ARCH__ >= 800
// The tensor cores, in the layouts that PTX's manual gives for these instructions.

// sums [16, 8] += left [16, 16] right [16, 8]
__device__ inline void multiply_fragments(float (&sums)[4], const unsigned (&left)[4],
                                          unsigned right, unsigned right_rest) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right), "r"(right_rest));
}

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Four matrices [8, 8] from shared memory. Each lane names one row.
template <bool kTransposed>
__device__ inline void load_fragments(unsigned (&to)[4], const void* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)));
  }
}

// 16 bytes to shared memory, or zeros. They have arrived when this thread has finished its copies.
__device__ inline void start_copy(void* to, const void* from, bool inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(from), "r"(inside ? 16 : 0)
               : "memory");
}
__device__ inline void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif

__device__ inline Count thread_number() { return Count{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline bool within(Count index, Count length) { return index >= 0 && index < length; }
__device__ inline float lowest() { return __uint_as_float(0xFF800000U); }

// Both pass on a NaN from either side.
__device__ inline float larger(float a, float b) { return a > b || a != a ? a : b; }
__device__ inline float smaller(float a, float b) { return a < b || a != a ? a : b; }

// The sum, or the largest, over each group of `kLanes` neighbouring threads, given to all of them.
// Every thread of the block must call it.
template <int kLanes, bool kSum>
__device__ inline float combine_lanes(float x) {
#pragma unroll
  for (int distance = (kLanes < kWarp ? kLanes : kWarp) / 2; distance > 0; distance /= 2) {
    const float other = __shfl_xor_sync(kWholeWarp, x, distance);
    x = kSum ? x + other : larger(x, other);
  }
  if constexpr (kLanes > kWarp) {
    __shared__ float of_warps[kWarp];
    __syncthreads();  // the last call may still be reading
    if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = x;
    __syncthreads();
    const float* const own = of_warps + threadIdx.x / kLanes * (kLanes / kWarp);
    x = own[0];
#pragma unroll
    for (int i = 1; i < kLanes / kWarp; ++i) x = kSum ? x + own[i] : larger(x, own[i]);
  }
  return x;
}

// The block is a grid with `across` columns, a power of two. Gives the first row each column's sum.
__device__ inline float sum_down(float x, unsigned across) {
  __shared__ float parts[1024];
  __syncthreads();
  parts[threadIdx.x] = x;
  for (unsigned distance = blockDim.x / 2; distance >= across; distance /= 2) {
    __syncthreads();
    if (threadIdx.x < distance) parts[threadIdx.x] = x += parts[threadIdx.x + distance];
  }
  return x;
}

// The noise of graph/noise.h.
__device__ inline Key fold_in(Key key, Key value) {
  Key z = key + (value + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
  return z ^ z >> 31;
}

__device__ inline Key row_noise(const int* key, Count stream, Count batch_row) {
  const Key step = Key{static_cast<unsigned>(key[1])} << 32 | static_cast<unsigned>(key[0]);
  return fold_in(fold_in(step, stream), key[2] + batch_row);
}

__device__ inline float noise_at(Key row, unsigned element) {
  unsigned x = (element + static_cast<unsigned>(row)) * 0x9E3779B1U;
  x = (x ^ x >> 16 ^ static_cast<unsigned>(row >> 32)) * 0x85EBCA6BU;
  x = (x ^ x >> 13) * 0xC2B2AE35U;
  return static_cast<float>(x >> 8) * 0x1p-24F;
}

// A key is a row's index above the row's number, so sorted keys list the rows of each index in
// their own order. Negative indices come last.
__device__ inline int index_of(Key key) { return static_cast<int>(key >> 32); }
__device__ inline Count row_of(Key key) { return static_cast<unsigned>(key); }

// The place of the first sorted key whose index is `index` or more.
__device__ inline Count first_place(const Key* keys, Count count, Count index) {
  Count low = 0;
  while (low < count) {
    const Count middle = (low + count) / 2;
    if (keys[middle] < static_cast<Key>(index) << 32) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}
