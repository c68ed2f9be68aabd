// Timing an architecture on a device, with no text or trained weights.
#pragma once

#include "app/device.h"
#include "decode/timing.h"
#include "train/benchmark.h"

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
};

struct TrainingTimed {
  Benchmark benchmark;
  Recipe recipe;
  std::string device;
  std::string json;
};

struct GeneratingTimed {
  DecodingTime time;
  double read_seconds = 0;  // of the weights, once
  std::string device;
  std::string json;
};

TrainingTimed bench_training(const BenchRequest& request, const DeviceOptions& device,
                             Logger& logger);
GeneratingTimed bench_generating(const BenchRequest& request, const DeviceOptions& device,
                                 Logger& logger);

double total_seconds(const Profile& profile);

}  // namespace headway::app
