// Reading back a run's metrics.jsonl.
#pragma once

#include <vector>

#include "model/replacement.h"

namespace headway {

struct Metric {
  double step = 0;
  double seconds = 0;
  double loss = 0;
  double bits_per_byte = 0;  // of a validation
  double score = 0;          // on a task, in its place
};

struct Metrics {
  std::vector<Metric> training;
  std::vector<Metric> validation;
};

// A line that is not whole, such as the one that a run is writing, is passed over.
Metrics read_metrics(const fs::path& folder);

}  // namespace headway
