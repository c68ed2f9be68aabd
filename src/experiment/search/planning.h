// Settles a new search: its budgets for the time and the machine, and its seed.
#pragma once

#include "experiment/search/runner.h"

namespace headway::search {

// What follows from the options alone. Throws if they disagree.
SearchConfig settings_for(const SearchOptions& options, const Workers& workers);

// The seed as `train` would run it for the search's budget, with its recipe written in.
struct PlannedSeed {
  RunPlan plan;
  std::unique_ptr<Records> records;
  SeedText text;
};

PlannedSeed plan_seed(const SearchOptions& options, const SearchConfig& settings, Backend& backend,
                      Logger& logger);

// Times the seed on every worker, and fills in the rest. Throws if the time is too short for it.
void calibrate(Runner& runner, const SearchOptions& options);

// PAR's proxy, for which its whole search takes about so long.
double par_proxy(const SearchConfig& settings, double seconds, int workers);

void describe_search(const SearchConfig& settings, int workers, Logger& logger);
// Once the seed's noise has been measured.
std::string describe_baseline(const SearchConfig& settings);

}  // namespace headway::search
