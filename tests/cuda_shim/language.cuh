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

extern "C" float fabsf(float), floorf(float), sqrtf(float), expf(float), logf(float), sinf(float),
    cosf(float), tanhf(float), erff(float), fmaxf(float, float), fmaf(float, float, float);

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

// The next of a launch's parameters, as whichever type the kernel takes.
struct Parameter {
  void* address;

  template <typename Type>
  operator Type() const {
    return *static_cast<Type*>(address);
  }
};
