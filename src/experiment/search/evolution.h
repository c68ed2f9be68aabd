// Regularized evolution with halving hurdles, and its controls.
#pragma once

#include "experiment/search/runner.h"
#include "experiment/search/space.h"

namespace headway::search {

// The shares of the budget after which half of the candidates stop. Each stretch is twice as long
// as the last.
std::vector<double> hurdle_shares(int hurdles);

// Judges candidates, the seed first, for as long as `more` says so.
void evolve(Runner& runner, const Space& space, const std::function<bool()>& more);

}  // namespace headway::search
