// The CUDA back end on the CPU; see cuda_shim/shim.h.
#pragma once

#include <gtest/gtest.h>

#include "backend/cuda/cuda.h"

#ifdef HEADWAY_HAS_SHIM
#define SKIP_WITHOUT_SHIM() static_cast<void>(0)
#else
#define HEADWAY_SHIM ""
#define SKIP_WITHOUT_SHIM() GTEST_SKIP() << "needs a build with CUDA, and without the sanitizers"
#endif

namespace headway::testing {

// For the start of a shell command.
constexpr const char* kUseShim = "export HEADWAY_CUDA_PATH='" HEADWAY_SHIM "'; ";

// It has a stand-in for cuDNN's attention, which counts its passes here.
std::shared_ptr<Backend> make_shim_backend();
inline int fused_attention_passes = 0;

}  // namespace headway::testing
