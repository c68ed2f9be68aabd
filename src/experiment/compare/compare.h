// Racing architectures against each other, from text files to a folder of results.
#pragma once

#include "experiment/compare/race.h"
#include "train/train.h"

namespace headway {

constexpr double kDefaultRaceSeconds = 30;

struct CompareOptions : RaceSettings {
  TrainRequest train{};  // what the entrants share, and the folder
};

// The race is not `finished` after an interrupt. Each of the `ranks` makes whole runs by itself.
Race compare(const CompareOptions& options, const std::shared_ptr<Backend>& backend,
             TrainObserver& observer, const Cluster& ranks = Cluster::alone());

}  // namespace headway
