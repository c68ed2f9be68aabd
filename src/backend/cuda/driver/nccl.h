// Exchanges between the GPUs of several ranks.
#pragma once

#include "backend/cuda/driver/gpu.h"
#include "cluster/cluster.h"

namespace headway::cuda {

// Each works in place on `count` floats, on a stream of its own, and so beside the plan's kernels.
struct Collectives {
  Owned<CUstream> stream;
  std::function<void(Pointer values, int64_t count)> sum;
  // Each rank has filled its own equal part.
  std::function<void(Pointer values, int64_t count)> gather;
};

// All the ranks call it together. Throws if NCCL is missing, or if two of them have the same GPU.
// From then on, a wait for the GPU throws if NCCL has lost a rank.
Collectives open_nccl(Gpu& gpu, const Cluster& cluster);

}  // namespace headway::cuda
