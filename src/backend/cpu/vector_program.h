// A fused region as a program for the vector interpreter.
//
// The region's rows are cut into tiles of about a thousand floats. A register holds one tile,
// densely, or one number for each of its rows, so most steps are a flat loop within the first-level
// cache.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "backend/cpu/threads.h"
#include "compile/plan.h"

namespace headway::cpu {

// Flat loops move in blocks of at most this many floats.
constexpr int64_t kBlockFloats = 64;

enum class Step : uint8_t {
  primitive,     // `op`, whether element-wise or on rows
  multiply_add,  // a * b + c
  twice,         // (a op b) op c, for an addition or a multiplication
  load,          // any read that is not a dense run of floats: broadcast, shifted or integer
  fill,          // a uniform value, from `attributes.number` or a scalar tensor
  stretch,       // one number for each row, copied along the row
  store_index,   // floats to an integer tensor
};

struct Location {
  enum class Space : uint8_t {
    none,
    scratch,
    uniform,  // in scratch; one block that stands for every block
    input,    // in place, in a tensor with the region's rows
    output,
    vector,  // in place, in an input that is the same for every row; tiles then have one row
  };
  Space space = Space::none;
  bool narrow = false;
  int64_t index = 0;  // an offset in scratch, or an operand's number
};

struct VectorStep {
  Step step = Step::primitive;
  Op op = Op::count;
  Location out{};
  std::array<Location, 3> args{};
  int input = -1;    // the tensor behind load, fill and random
  Operand tensor{};  // that tensor, or the one that sum_rows adds into
  Index strides{};   // its strides
  Attributes attributes{};
};

// A thread's share of a sum over rows, kept in its scratch until all threads are done.
struct PartialSum {
  int output = 0;
  int64_t offset = 0;
  int64_t size = 0;
};

struct VectorProgram {
  Shape domain;
  int64_t tile_rows = 1;
  int64_t tile_columns = 1;          // less than the width only if `tile_rows` is 1
  std::vector<VectorStep> prologue;  // once for each thread
  std::vector<VectorStep> steps;
  std::vector<PartialSum> sums;
  std::vector<Location> streams;  // the large tensors that it reads or writes in place
  int64_t scratch_floats = 0;

  [[nodiscard]] int64_t tiles_per_row() const { return ceil_div(domain.width(), tile_columns); }
  [[nodiscard]] int64_t tiles() const {
    return ceil_div(domain.rows(), tile_rows) * tiles_per_row();
  }
};

struct TileRun {
  std::span<float* const> inputs;
  std::span<float* const> outputs;
  float* scratch = nullptr;
  Range tiles;
};

VectorProgram compile_region(const Instruction& instruction);

}  // namespace headway::cpu
