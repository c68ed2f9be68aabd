#include "backend/cuda/device.h"

#include "base/fail.h"

namespace headway::cuda {

Device::Device(CudaOptions options, int local_rank, int threads)
    : gpu(local_rank),
      compiler(gpu, options.cache_folder, threads),
      blas(gpu),
      options_(std::move(options)) {}

const AttentionLibrary& Device::attention_library() {
  if (!attention_)
    attention_ = options_.open_attention ? options_.open_attention(gpu) : open_cudnn(gpu);
  return *attention_;
}

const FusedAttention* Device::fused_attention(const AttentionShape& shape) {
  const auto& prepare = attention_library().prepare;
  if (!prepare) return nullptr;
  const auto [known, added] = fused_.try_emplace(shape);
  try {
    if (added) known->second = prepare(shape);
  } catch (const InputError& error) {
    warnings.push_back(fmt::format(
        "{} refuses attention over {} steps with {} heads of width {} ({}), so Headway's own "
        "kernel runs, which may be slower",
        attention_->description, shape.steps, shape.heads, shape.width, error.what()));
  }
  return known->second ? &*known->second : nullptr;
}

const Collectives& Device::collectives() {
  if (!collectives_) collectives_ = open_nccl(gpu, *options_.cluster);
  return *collectives_;
}

void Device::reserve_arena(int64_t bytes) {
  if (bytes <= arena_bytes_) return;
  arena_.reset();  // first, as there may not be room for both
  arena_bytes_ = 0;
  arena_ = gpu.allocate(bytes);
  arena_bytes_ = bytes;
}

}  // namespace headway::cuda
