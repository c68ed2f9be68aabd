// From the fittest candidates, who are also the luckiest, to a gain that can be trusted.
#pragma once

#include "experiment/search/runner.h"
#include "experiment/search/space.h"

namespace headway::search {

// The runs that confirming gets, out of so much of the workers' time.
double confirmation_runs(const SearchConfig& settings, double worker_seconds);
// What the settings' runs take by the wall, at the machine's usual speed.
double confirmation_seconds(const SearchConfig& settings, int workers);

// A play-off on new seeds, a race of the best few against the seed, the pruning of its winner, and
// a second race for what is left.
Findings confirm(Runner& runner, const Space& space);

// Findings that give this architecture, at this rate.
Findings findings_for(const Runner& runner, const Architecture& architecture, double rate,
                      const std::string& summary);

}  // namespace headway::search
