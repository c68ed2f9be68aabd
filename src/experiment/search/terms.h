// Settles a new search: its seed and text, and its budgets for the time and the machine.
#pragma once

#include "experiment/search/runner.h"
#include "experiment/search/space.h"

namespace headway::search {

// What follows from the options alone. Throws if they disagree.
Terms terms_of(const SearchOptions& options, int workers);

// The seed, sized and with its recipe settled as for a race's longest run.
RunSetup set_up_seed(const SearchOptions& options, const Terms& terms, const Backend& backend,
                     TrainObserver& observer);

// Times the seed on every worker, and fills in the rest. Throws if the time is too short for it.
void calibrate(Runner& runner, const SearchOptions& options);

// PAR's proxy, for which its whole search takes about so long.
double par_proxy(const Terms& terms, double seconds, int workers);

void describe_terms(const Terms& terms, int workers, TrainObserver& observer);

}  // namespace headway::search
