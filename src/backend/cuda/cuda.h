// The back end for NVIDIA's GPUs. This header needs no toolkit.
#pragma once

#include <functional>

#include "backend/backend.h"
#include "base/files.h"
#include "cluster/cluster.h"
#include "headway/error.h"

namespace headway {

namespace cuda {
class Gpu;
struct AttentionLibrary;
}  // namespace cuda

struct CudaOptions {
  int threads = 0;            // on the host; 0 as in CpuOptions
  fs::path cache_folder{};    // for compiled kernels; empty for the usual one
  bool tuned_kernels = true;  // or else composites run as the primitives that define them
  std::shared_ptr<const Cluster> cluster{};  // that exchanges go through
  // Takes cuDNN's place.
  std::function<cuda::AttentionLibrary(const cuda::Gpu&)> open_attention{};
};

// There is no driver, or it sees no GPU, or the build lacks this back end.
class NoGpu : public InputError {
 public:
  using InputError::InputError;
};

// What this build has, as "CUDA 13.0 + cuDNN + NCCL". Empty if it lacks the back end.
std::string cuda_build();

// Throws, saying what is missing, unless there is a GPU that it can use.
std::shared_ptr<Backend> make_cuda_backend(const CudaOptions& options = {});

}  // namespace headway
