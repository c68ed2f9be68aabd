// The default architecture's size and recipe for a budget and a text. docs/sizing.md has the rule,
// and how close it comes to the best.
#pragma once

#include "arch/architecture.h"
#include "train/options.h"

namespace headway {

// What the rule knows of the device. Under a budget of steps, only its memory has a say.
struct Capacity {
  double flops = 0;  // that a step can expect in a second
  int threads = 1;
  int64_t free_bytes = 0;
};

Capacity measure_capacity(const Backend& backend, const TrainOptions& options);

// The share of a text of so many bytes that is worth preparing: all, unless it is far longer than
// any model could read within the budget.
double excerpt_share(const TrainOptions& options, int threads, double text_bytes);

int64_t size_vocabulary(const TrainOptions& options, const Capacity& capacity, int64_t text_bytes);

struct TextSize {
  int64_t tokens = 0;
  int64_t bytes = 0;
  int64_t vocab = 0;
};

struct Sizing {
  TrainOptions options;  // the user's, with the rest filled in; their settings come last
  double tokens = 0;     // that the run should read
};

Sizing size_run(const Architecture& architecture, const TrainOptions& options,
                const Capacity& capacity, const TextSize& text);

}  // namespace headway
