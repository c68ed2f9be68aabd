// Timing an architecture on a device, with no text or trained weights.
#pragma once

#include "app/device.h"
#include "arch/lower.h"
#include "base/settings.h"

namespace headway::app {

// An architecture at a size.
struct ArchitectureRequest {
  std::string architecture;
  std::vector<std::string> set;
  int64_t vocab = 0;
  int64_t context = 0;
};

// Tells the logger of its warnings.
Architecture load_requested(const ArchitectureRequest& request, Logger& logger);

struct BenchRequest {
  ArchitectureRequest shape;
  TrainSettings settings;  // its batch, accumulate, optimizer and precision
  std::optional<int64_t> repeats;
  bool profile = false;
  bool generate = false;  // time a token's decoding, in place of a training step
};

struct BenchSummary {
  std::string text;
  std::string json;
};

BenchSummary bench(const BenchRequest& request, const DeviceOptions& device, Logger& logger);

}  // namespace headway::app
