// Matrix products whose operands are rounded to bfloat16. Tensors and sums stay in float32.
#pragma once

#include <optional>

#include "backend/cpu/kernels.h"

namespace headway::cpu {

// `avx512` with its products replaced, if the processor has AVX512-BF16.
std::optional<Kernels> with_bfloat16(Kernels avx512);

// Whether those beat float32's. AMD's instruction does twice the work of a multiply-add in the same
// time. Intel's is not known to, and has not been measured.
bool bfloat16_is_faster();

}  // namespace headway::cpu
