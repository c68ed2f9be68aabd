// `compare`'s race, made by a search's workers on the text that the search has not seen.
#pragma once

#include "experiment/compare/analysis.h"
#include "experiment/search/runner.h"

namespace headway::search {

struct Rival {
  std::string label;
  Architecture architecture;
  double rate = 0;  // or 0 for its own
};

// For each rival, in runs of the proxy's length: three rates, and often one or two more.
constexpr double kSweepRuns = 4.5;

// Gives each rival the multiple of its rate at which it does best in a run of the proxy's length,
// on the text that the search chooses by. All get the same sweep, which widens while any is best at
// its edge.
void sweep_rates(Runner& runner, std::vector<Rival>& rivals);

struct RaceTerms {
  double seconds = 0;
  int seeds = 0;
  int first_seed = 0;
  int rungs = 0;  // at least; shorter runs are added where they are needed
};

struct Raced {
  Race race;
  Analysis analysis;
};

// The first rival is the baseline.
Raced run_race(Runner& runner, const std::vector<Rival>& rivals, const RaceTerms& terms);
// Saves it in the folder of that name, as one that the findings rest on.
void keep_race(const Runner& runner, const Race& race, const char* name, Findings& findings);

// Fills in the speedup and its verdict.
void take_verdict(const Speedup& speedup, Findings& findings);

}  // namespace headway::search
