// Settles a run of a translator or a parser before its first step.
#pragma once

#include "train/setup.h"

namespace headway {

constexpr const char* kDefaultPairArchitecture = "transformer";

// What the flags that name data ask for. Throws if they contradict one another.
ModelKind kind_wanted(const TrainOptions& options);

BatchLimit batch_limit(const Recipe& recipe);

RunSetup set_up_pair_run(const TrainOptions& options, const Backend& backend,
                         TrainObserver& observer);

// From the options' files, or else the stored ones. Throws if the data has changed.
RunSetup set_up_pairs_again(const TrainOptions& options, const StoredModel& stored);

}  // namespace headway
