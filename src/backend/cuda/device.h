// What the buffers and plans on one GPU share.
#pragma once

#include "backend/cuda/cuda.h"
#include "backend/cuda/driver/attention.h"
#include "backend/cuda/driver/blas.h"
#include "backend/cuda/driver/compiler.h"
#include "backend/cuda/driver/nccl.h"

namespace headway::cuda {

class Device {
 public:
  Device(CudaOptions options, int local_rank, int threads);

  // These libraries are slow to open, so that waits until a plan needs them.
  const AttentionLibrary& attention_library();
  // Null if there is no library, or with a warning if it refuses this shape.
  const FusedAttention* fused_attention(const AttentionShape& shape);
  const Collectives& collectives();
  // Null for a process that works alone.
  [[nodiscard]] const Cluster* cluster() const { return options_.cluster.get(); }

  // Plans take turns, so one arena holds the temporaries of all. Growing it moves it.
  void reserve_arena(int64_t bytes);
  [[nodiscard]] Pointer arena() const { return arena_.get(); }
  [[nodiscard]] int64_t arena_bytes() const { return arena_bytes_; }

  Gpu gpu;
  Compiler compiler;
  Blas blas;
  std::vector<std::string> warnings;

 private:
  CudaOptions options_;
  std::optional<AttentionLibrary> attention_;
  std::map<AttentionShape, std::optional<FusedAttention>> fused_;
  std::optional<Collectives> collectives_;
  Owned<Pointer> arena_;
  int64_t arena_bytes_ = 0;
};

}  // namespace headway::cuda
