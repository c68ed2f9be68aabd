// Keeps what a model's frozen layers made of each example (compile/frozen_part.h).
#pragma once

#include <unordered_map>

#include "backend/workspace.h"
#include "data/batches.h"

namespace headway {

// Those layers, for one shape of batch.
struct FrozenLayers {
  FrozenLayers(const Plan& plan, Workspace& workspace);

  Program program;
  std::vector<std::pair<std::string, size_t>> outputs;  // with the size of a row of each
};

class FrozenCache {
 public:
  // Once it holds so many bytes, any other example is computed each time.
  explicit FrozenCache(int64_t most_bytes) : free_bytes_(most_bytes) {}

  // Gives `rest` the layers' outputs, and runs them only if the batch has a new row.
  void supply(FrozenLayers& layers, const Batch& batch, Program& rest);

 private:
  std::unordered_map<uint64_t, std::vector<float>> rows_;
  int64_t free_bytes_;
};

}  // namespace headway
