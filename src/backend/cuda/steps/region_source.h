// A fused region as CUDA source.
//
// Each row goes to a group of lanes, and each lane has a few packs of neighbouring columns. A group
// is a slot, and slot i takes the rows i, i + slots, and so on. Reductions along the row cut the
// work into stages, between which the lanes combine what they have.
#pragma once

#include "backend/cuda/steps/schedule.h"

namespace headway::cuda {

struct RegionGrid {
  int64_t pack = 1;
  int64_t lanes = 1;
  int64_t passes = 1;  // packs to a lane
  int64_t block_threads = 128;
  bool whole_rows = false;  // a row's lanes are in one block, and can wait for each other
};

// Where each operand is. A result goes to all of its views. That of a `sum_rows` is
// [slots, its width], to be summed further.
struct RegionViews {
  std::vector<View> inputs;
  std::vector<std::vector<View>> outputs;
};

RegionGrid region_grid(const Instruction& instruction, const RegionViews& views);

// It takes the pointers `parameters`, then the numbers of rows and of slots.
struct RegionKernel {
  Kernel kernel;
  std::vector<View> parameters;
};

RegionKernel write_region(const Instruction& instruction, const RegionViews& views,
                          const RegionGrid& grid);

}  // namespace headway::cuda
