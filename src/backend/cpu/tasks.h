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
  // Of a product by packed weights: does the work of several frames that have the same weights, in
  // one pass over them. The shared scratch must hold `stacked_scratch` for each.
  std::function<void(std::span<const Frame>)> run_stacked{};
  int64_t stacked_scratch = 0;
  // It has no shared scratch, and no part's scratch is read after that part. So one thread can run
  // all its parts while others run those of other frames.
  bool self_contained = false;
};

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

struct Table {
  const float* data;
  int64_t rows;
  int64_t width;
};

// An index out of range gives zeros.
void gather_rows(const Team& team, const Table& table, std::span<const int32_t> indices, float* to);

// The largest result of which it pays for each thread to keep a partial sum.
constexpr int64_t kMostPartialSums = int64_t{1} << 18;

// Adds to `total` what each part after the first has left at `offset` in its scratch.
void add_parts(const Team& team, const Frame& frame, int parts, int64_t offset,
               std::span<float> total);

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
