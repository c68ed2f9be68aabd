// The parts of CUDA C++ that Headway's kernels use, for a host compiler.
#include "hooks.h"

static const shim::Hooks* hooks;

#define __global__ static
#define __device__
#define __shared__ static  // blocks run one after another
#define __launch_bounds__(threads)
#define threadIdx hooks->thread
#define blockIdx hooks->block
#define blockDim hooks->block_size
#define __syncthreads hooks->meet_block
#define __ffs __builtin_ffs
#define __uint_as_float(x) __builtin_bit_cast(float, static_cast<unsigned>(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)

#define __expf expf
#define __fdividef(a, b) ((a) / (b))

extern "C" float exp2f(float), log2f(float), fminf(float, float), fabsf(float), floorf(float),
    sqrtf(float), expf(float), logf(float), sinf(float), cosf(float), tanhf(float), erff(float),
    fmaxf(float, float), fmaf(float, float, float);

inline void __syncwarp() { hooks->meet_warp(0); }

inline float __shfl_xor_sync(unsigned /*mask*/, float x, int distance) {
  const unsigned lane = threadIdx.x % 32;
  return __uint_as_float(hooks->meet_warp(__float_as_uint(x))[lane ^ distance]);
}

inline unsigned __match_any_sync(unsigned /*mask*/, int x) {
  const unsigned* const all = hooks->meet_warp(x);
  unsigned alike = 0;
  for (unsigned lane = 0; lane < 32; ++lane) alike |= unsigned{all[lane] == x} << lane;
  return alike;
}

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }

// What the prelude writes in PTX, as that manual describes it.
inline void multiply_fragments(float (&sums)[4], const unsigned (&left)[4], unsigned right,
                               unsigned right_rest) {
  const unsigned lane = threadIdx.x % 32;
  unsigned a[4][4];
  for (int i = 0; i < 4; ++i) __builtin_memcpy(a[i], hooks->meet_warp(left[i]) + lane / 4 * 4, 16);
  for (int half = 0; half < 2; ++half) {
    const unsigned* const b = hooks->meet_warp(half == 0 ? right : right_rest) + lane % 4 * 8;
    for (int i = 0; i < 16; ++i) {
      const unsigned x = a[2 * half + i / 8][i % 4];
      const unsigned y = b[i % 8];
      sums[i / 4] += __uint_as_float(x << 16) * __uint_as_float(y << 16) +
                     __uint_as_float(x & 0xFFFF0000U) * __uint_as_float(y & 0xFFFF0000U);
    }
  }
}

template <bool kTransposed>
inline void load_fragments(unsigned (&to)[4], const void* row) {
  const auto own = reinterpret_cast<unsigned long>(row);
  if (own % 16 != 0) __builtin_trap();
  const unsigned lane = threadIdx.x % 32;
  const unsigned* const rows = hooks->meet_warp(own);
  const auto item = [&](int matrix, unsigned across) -> unsigned {
    const unsigned other = rows[8 * matrix + (kTransposed ? across : lane / 4)];
    return reinterpret_cast<const unsigned short*>(
        own + static_cast<int>(other - own))[kTransposed ? lane / 4 : across];
  };
  for (int i = 0; i < 4; ++i) to[i] = item(i, lane % 4 * 2) | item(i, lane % 4 * 2 + 1) << 16;
}

// A copy leaves NaN until it is finished.
struct Copy {
  void* to;
  const void* from;
};
static Copy copies[1024][32];
static int copy_counts[1024];

inline void start_copy(void* to, const void* from, bool inside) {
  if ((reinterpret_cast<unsigned long>(to) | reinterpret_cast<unsigned long>(from)) % 16 != 0)
    __builtin_trap();
  __builtin_memset(to, 0xFF, 16);
  copies[threadIdx.x][copy_counts[threadIdx.x]++] = {to, inside ? from : nullptr};
}

inline void finish_copies() {
  for (int& count = copy_counts[threadIdx.x]; count > 0; --count) {
    const Copy copy = copies[threadIdx.x][count - 1];
    copy.from ? __builtin_memcpy(copy.to, copy.from, 16) : __builtin_memset(copy.to, 0, 16);
  }
}

// The next of a launch's parameters, as whichever type the kernel takes.
struct Parameter {
  void* address;

  template <typename Type>
  operator Type() const {
    return *static_cast<Type*>(address);
  }
};
