#include "backend/cpu/simd/register_tile.h"

namespace headway::cpu::HEADWAY_ISA {

Kernels kernels() {
  return {multiply,      {pack_panels, multiply_strip},
          store_block,   read_block,
          read_column,   multiply_stored,
          attend,        attend_backward,
          cross_entropy, largest_sum,
          run_tiles,     multiply_idly,
          read_idly};
}

}  // namespace headway::cpu::HEADWAY_ISA
