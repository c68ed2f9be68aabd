// Racing architectures against each other, from text files to a folder of results.
#pragma once

#include "experiment/compare/race.h"
#include "train/train.h"

namespace headway {

constexpr double kDefaultRaceSeconds = 30;

struct CompareOptions {
  TrainOptions train;                 // what the entrants share, and the folder
  std::vector<std::string> entrants;  // NAME or FILE, then optionally :KEY=VALUE,...
  std::vector<std::string> test_files;
  int seeds = 3;
  int rungs = 3;
  std::string protocol = "ladder";  // or "first-crossing"
  bool own_settings = false;        // entrants keep their own size and recipe
  bool match_parameters = false;
  bool sweep = false;
  bool ablate = false;
  std::vector<std::string> changes;  // to ablate; none means all
  bool scaling = false;
  std::vector<std::string> sizes;  // to scale over, each KEY=VALUE,...; none means three widths
};

// The race is not `finished` after an interrupt. Each of the `ranks` makes whole runs by itself.
Race compare(const CompareOptions& options, const std::shared_ptr<Backend>& backend,
             TrainObserver& observer, const Cluster& ranks = Cluster::alone());

}  // namespace headway
