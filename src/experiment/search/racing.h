// `compare`'s race, made by a search's workers on the text that the search has not seen.
#pragma once

#include "experiment/compare/analysis.h"
#include "experiment/search/runner.h"

namespace headway::search {

struct Rival {
  std::string label;
  Architecture architecture;
};

// The factor on the search's rate at which each architecture does best in a run of the proxy's
// length. All get the same sweep, which widens while any is best at its edge. Every run is added
// to `runs`.
void sweep_rates(Runner& runner, Race& race, bool unseen);

// A race, not yet run, at twice the proxy's budget. The first rival is the baseline, and the seeds
// count on from `first_seed`.
Race race_of(const Runner& runner, const std::vector<Rival>& rivals, int seeds, int first_seed);

// Runs it, and saves it in the folder of that name.
Analysis run_race(Runner& runner, Race& race, const char* name);

// In runs of the proxy's length.
double race_cost(int rivals, int seeds);

// Fills in the speedup and its verdict.
void take_verdict(const Speedup& speedup, Findings& findings);

}  // namespace headway::search
