// An instruction prepared for the CPU: everything but its addresses is settled, so running it
// allocates nothing.
#pragma once

#include <functional>
#include <span>

#include "backend/cpu/kernels.h"
#include "backend/cpu/threads.h"
#include "compile/plan.h"

namespace headway::cpu {

struct Team {
  Kernels kernels;
  int threads = 1;
};

struct Frame {
  std::span<float* const> inputs;
  std::span<float* const> outputs;
  float* shared = nullptr;
  float* own = nullptr;
  int64_t own_floats = 0;

  [[nodiscard]] float* scratch(int part) const { return own + part * own_floats; }
  // Null for a result that nothing uses.
  [[nodiscard]] float* output(size_t i) const { return i < outputs.size() ? outputs[i] : nullptr; }
};

struct Task {
  std::function<void(const Frame&)> run;
  int64_t thread_scratch = 0;  // in floats
  int64_t shared_scratch = 0;
};

Task prepare_region(const Instruction& instruction, const Team& team);
Task prepare_product(const Instruction& instruction, const Team& team);
Task prepare_attention(const Instruction& instruction, const Team& team);
Task prepare_head(const Instruction& instruction, const Team& team);
Task prepare_indexing(const Instruction& instruction, const Team& team);

// One matrix product, on all threads that it can use. Each needs kProductScratch.
void multiply_in_parallel(const Team& team, const Product& product, const Frame& frame);

}  // namespace headway::cpu
