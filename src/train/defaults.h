// The settings that a run gets when the user gives none.
#pragma once

#include "arch/lower.h"
#include "train/options.h"

namespace headway {

constexpr const char* kDefaultArchitecture = "fast";
constexpr double kDefaultSeconds = 300;
constexpr int64_t kDefaultContext = 128;
constexpr int64_t kDefaultVocabulary = 4096;
// For looking at an architecture before the data is known.
constexpr Sizes kNominalSizes{kDefaultVocabulary, kDefaultContext};
constexpr int64_t kMostAveraged = 100;
// For a model with a memory. Longer passages would leave a short run with few parts of the text.
constexpr int64_t kMemoryPassage = 8;

// Smaller for a small text, in which most of a large vocabulary would be seen too rarely to learn.
int64_t default_vocabulary(int64_t text_bytes);

// About the same number of tokens whatever the context, and a multiple of `micro_batches`.
int64_t default_batch(int64_t context, int64_t micro_batches);

// The architecture is told of --optimizer, as its rates may depend on it.
Architecture with_optimizer(Architecture architecture, const std::optional<std::string>& name);

// The project's defaults, then the architecture's `train.` settings, then the options.
Recipe choose_recipe(const Architecture& architecture, const Sizes& sizes,
                     const TrainOptions& options);

}  // namespace headway
