// A graph made ready to run: a list of instructions over buffers whose places are fixed in advance.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace headway {

// One operation of a fused region, on a row of the region's width or on one number for each row.
struct RegionOp {
  Op op = Op::input;  // `input` loads an operand of the instruction, broadcasting it
  std::array<int, 3> args{-1, -1, -1};  // earlier operations of the region
  int input = -1;                       // the operand read by `input`, `window` and `random`
  int output = -1;      // where the value is stored, if it is; `sum_rows` adds into it
  bool narrow = false;  // one number for each row
  Attributes attributes{};
};

// Element-wise work, row reductions and short convolutions, done in one pass over `domain`'s rows.
struct Region {
  Shape domain;
  std::vector<RegionOp> ops;
};

constexpr int kNoBuffer = -1;

struct Operand {
  int buffer = kNoBuffer;  // none: a result of a kernel that nothing uses
  Shape shape{};
  DType type = DType::float32;
};

// A region, if `region.ops` is not empty, and otherwise the kernel `op`. An output may share a
// buffer with an input: then the region reads each element before the operation that replaces it,
// or the kernel is a `put` into its own table.
struct Instruction {
  Op op = Op::count;
  Attributes attributes{};
  Region region{};
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};
  double flops = 0;       // of its matrix products
  NodeId node = kNoNode;  // of a kernel, in the plan's graph

  [[nodiscard]] bool is_region() const { return !region.ops.empty(); }
};

// A named input or output, or else a temporary at `offset` in the arena.
struct PlanBuffer {
  int64_t bytes = 0;
  std::string name{};
  int64_t offset = 0;
};

// What the operands of matrix products may be rounded to. Tensors and sums are always float32.
enum class Precision : uint8_t { float32, bfloat16 };

struct Plan {
  Graph graph;  // pruned
  std::vector<Instruction> instructions{};
  std::vector<PlanBuffer> buffers{};
  int64_t arena_bytes = 0;
  Precision precision = Precision::float32;
  bool steady_weights = false;  // they seldom change between runs, so packing them once pays
};

// Fuses the graph and places its buffers.
Plan make_plan(const Graph& graph);

}  // namespace headway
