// From the champion, which has had some luck, to a gain that can be trusted.
#pragma once

#include "experiment/search/runner.h"
#include "experiment/search/spaces/designs.h"

namespace headway::search {

// The runs that confirming gets, out of so much of the workers' time.
double confirmation_runs(const SearchConfig& settings, double worker_seconds);
// What the settings' runs take by the wall, at the machine's usual speed.
double confirmation_seconds(const SearchConfig& settings, int workers);

// Prunes the champion, and races it against the seed on text that has had no say in any choice. A
// winner is raced again at four times the budget.
Findings confirm(Runner& runner, Designs& designs);

}  // namespace headway::search
