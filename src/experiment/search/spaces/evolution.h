// Regularized evolution of the champion's primitives, and its controls.
#pragma once

#include "experiment/search/spaces/designs.h"
#include "experiment/search/spaces/random.h"

namespace headway::search {

// False if nothing was accepted. Counts the mutants that are no model in `refused`.
bool offer_mutant(const Search& search, Designs& designs, RandomGenerator& random,
                  const Accept& accept, int64_t& refused);

}  // namespace headway::search
