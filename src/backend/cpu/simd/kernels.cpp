#include "backend/cpu/simd/vectors.h"

namespace headway::cpu::HEADWAY_ISA {

Kernels kernels() {
  return {multiply, attend, attend_backward, cross_entropy, largest_sum, run_tiles};
}

}  // namespace headway::cpu::HEADWAY_ISA
