// Causal attention in bfloat16 as one kernel, from a library.
#pragma once

#include <functional>

#include "backend/cuda/driver/gpu.h"

namespace headway::cuda {

// Every tensor is [batch, steps, heads, width], and query t sees keys 0 to t.
struct AttentionShape {
  int64_t batch = 0;
  int64_t steps = 0;
  int64_t heads = 0;
  int64_t width = 0;
  float scale = 1;

  auto operator<=>(const AttentionShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

// The order of a pass's pointers. The forward one has no gradients.
enum AttentionPointer : size_t {
  kWorkspace,
  kQueries,
  kKeys,
  kValues,
  kMixed,
  kLogTotals,  // [batch, heads, steps] in float32, which the forward pass leaves for the backward
  kMixedGradient,
  kQueryGradient,
  kKeyGradient,
  kValueGradient,
};

struct AttentionPass {
  int64_t workspace_bytes = 0;
  std::function<void(std::span<const Pointer>)> queue;
};

struct FusedAttention {
  AttentionPass forward;
  AttentionPass backward;
};

struct AttentionLibrary {
  std::string description;  // its name and version, or why there is none
  // Empty if there is no library. It throws an InputError, with the reason, if it cannot do a
  // shape.
  std::function<FusedAttention(const AttentionShape&)> prepare{};
};

AttentionLibrary open_cudnn(const Gpu& gpu);

}  // namespace headway::cuda
