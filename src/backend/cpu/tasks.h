// An instruction prepared for the CPU: everything but its addresses is settled, so running it
// allocates nothing.
#pragma once

#include <functional>
#include <span>

#include "backend/cpu/kernels.h"
#include "backend/cpu/threads.h"
#include "cluster/cluster.h"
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
  float* own = nullptr;    // the running thread's scratch
  int64_t own_floats = 0;  // from there to the next thread's

  [[nodiscard]] float* scratch(int thread) const { return own + thread * own_floats; }
  [[nodiscard]] Frame of_thread(int thread) const {
    return {inputs, outputs, shared, scratch(thread)};
  }
  // Null for a result that nothing uses.
  [[nodiscard]] float* output(size_t i) const { return i < outputs.size() ? outputs[i] : nullptr; }
};

// Work in parts that any threads may run, in any order. A part's own scratch ends with it.
struct Pass {
  int parts = 0;
  double cycles = 0;  // roughly, for all of them
  std::function<void(const Frame&, int part)> run{};
};

// An output of which the first part writes its own share of the sum. Each later part leaves its
// share in the shared scratch, one after another from `offset` on.
struct SharedSum {
  int output = 0;
  int64_t size = 0;
  int64_t offset = 0;

  [[nodiscard]] float* of_part(const Frame& frame, int part) const {
    return part == 0 ? frame.outputs[output] : frame.shared + offset + (part - 1) * size;
  }
};

// Most are one pass, and can share a meeting of the threads with others.
struct Task {
  Pass pass{};
  int64_t thread_scratch = 0;  // in floats
  int64_t shared_scratch = 0;
  std::vector<SharedSum> sums{};
  Pass sum{};  // that completes those, after the pass
  // In place of a pass: it has the team to itself, and makes it meet as often as it needs.
  std::function<void(const Frame&)> lead{};
  // Of a product by packed weights: does the work of several frames that have the same weights, in
  // one pass over them. The shared scratch must hold `stacked_scratch` for each.
  std::function<void(std::span<const Frame>)> run_stacked{};
  int64_t stacked_scratch = 0;
  // It has no shared scratch, and gains nothing from the whole team. So one thread can run all its
  // parts while others run those of other frames.
  bool self_contained = false;
};

// Adds up the shares of `sums` that `parts` parts have left. It has no parts if there is one share.
Pass summing(const Team& team, const std::vector<SharedSum>& sums, int parts);
void run_pass(const Team& team, const Pass& pass, const Frame& frame);
void run_task(const Team& team, const Task& task, const Frame& frame);

Task prepare_region(const Instruction& instruction, const Team& team);
Task prepare_product(const Instruction& instruction, const Team& team);
// The second input is the `data` of StoredPanels.
Task prepare_panel_product(const Instruction& instruction, const Team& team, Storage storage);
// By weights that are `turned`, or as they are.
Task prepare_expanding_product(const Instruction& instruction, const Team& team,
                               const StoredPanels& stored, bool turned);
Task prepare_attention(const Instruction& instruction, const Team& team);
// These two read their weights from `stored`, and not from the frame. The head's may be null.
Task prepare_stored_gather(const Instruction& instruction, const Team& team,
                           const StoredPanels& stored);
Task prepare_head(const Instruction& instruction, const Team& team, const StoredPanels* stored);
Task prepare_indexing(const Instruction& instruction, const Team& team);
Task prepare_sequence(const Instruction& instruction, const Team& team);
Task prepare_choice(const Instruction& instruction, const Team& team);
Task prepare_experts(const Instruction& instruction, const Team& team);
// Keeps a reference to `ranks`.
Task prepare_exchange(const Instruction& instruction, const Team& team, const Cluster& ranks);

inline bool within(int32_t index, int64_t length) { return index >= 0 && index < length; }

// Calls body(range) on shares of [0, count), given the number of elements that they move in all.
template <typename Body>
void split_copying(const Team& team, int64_t count, int64_t elements, const Body& body) {
  const int parts = useful_threads(team.threads, count, static_cast<double>(elements) / 4);
  in_parallel(team.threads, parts, [&](int part) { body(share_of(count, part, parts)); });
}

// The same as a task, which calls body(frame, range).
template <typename Body>
Task copying_task(const Team& team, int64_t count, int64_t elements, const Body& body) {
  const double cycles = static_cast<double>(elements) / 4;
  const int parts = useful_threads(team.threads, count, cycles);
  return {{parts, cycles,
           [=](const Frame& frame, int part) { body(frame, share_of(count, part, parts)); }}};
}

struct Table {
  const float* data;
  int64_t rows;
  int64_t width;
};

// An index out of range gives zeros.
void gather_rows(const Team& team, const Table& table, std::span<const int32_t> indices, float* to);

// The largest result of which it pays for each thread to keep a partial sum.
constexpr int64_t kMostPartialSums = int64_t{1} << 18;

// One matrix product, on all threads that it can use. Each needs kProductScratch.
void multiply_in_parallel(const Team& team, const Product& product, const Frame& frame);
// The same with `b` in place of the product's own. Each needs stored_product_scratch.
void multiply_in_parallel(const Team& team, const Product& product, const StoredPanels& b,
                          const Frame& frame);

// The same with `b`, or with its transpose if `turned`, made float32 a block at a time for the
// team's ordinary product. So a frozen matrix serves a gradient too. Each needs kExpandingScratch.
void multiply_expanding(const Team& team, const Product& product, const StoredPanels& b,
                        bool turned, const Frame& frame);
constexpr int64_t kExpandedSide = 256;
constexpr int64_t kExpandedStride = kExpandedSide + 16;
constexpr int64_t kExpandingScratch = kProductScratch + kExpandedSide * kExpandedStride;

}  // namespace headway::cpu
