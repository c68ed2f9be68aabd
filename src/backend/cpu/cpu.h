// The tuned back end for processors.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/machine.h"
#include "cluster/cluster.h"

namespace headway {

struct CpuOptions {
  int threads = 0;  // 0: all that the process may use, or its share of those among ranks
  // Empty: the environment's HEADWAY_ISA, or else the best that this machine has.
  std::string instruction_set{};
  bool tuned_kernels = true;  // or else composites run as the primitives that define them
  std::shared_ptr<const Cluster> cluster{};  // the ranks that plans exchange with
  std::optional<Storage> weights{};          // for every WeightMatrix, in place of its own
  Caches caches = core_caches();
  bool pins = false;  // see spread_team. Not for a library, which shares its threads with its host
};

// Those that this build and this machine both have, best first.
std::vector<std::string> cpu_instruction_sets();

std::shared_ptr<Backend> make_cpu_backend(const CpuOptions& options = {});

}  // namespace headway
