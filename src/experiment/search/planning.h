// Settles a new search: its seed and text, and its budgets for the time and the machine.
#pragma once

#include "experiment/search/runner.h"
#include "experiment/search/space.h"

namespace headway::search {

// What follows from the options alone. Throws if they disagree.
SearchConfig settings_for(const SearchOptions& options, int workers);

// The seed, sized and with its recipe settled as for a race's longest run.
struct PlannedSeed {
  RunPlan plan;
  Dataset::Writer write_tokens;
};

PlannedSeed plan_seed(const SearchOptions& options, const SearchConfig& settings,
                      const Backend& backend, Logger& logger);

// Times the seed on every worker, and fills in the rest. Throws if the time is too short for it.
void calibrate(Runner& runner, const SearchOptions& options);

// PAR's proxy, for which its whole search takes about so long.
double par_proxy(const SearchConfig& settings, double seconds, int workers);

void describe_search(const SearchConfig& settings, int workers, TrainObserver& observer);

}  // namespace headway::search
