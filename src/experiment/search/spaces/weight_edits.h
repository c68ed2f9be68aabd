// Mutations of a model's weights, which reach its tables as well as its blocks: how large they
// start, how fast they learn, and whether they are shared.
#pragma once

#include "experiment/search/spaces/random.h"
#include "experiment/search/spaces/space.h"

namespace headway::search {

// The seed's definitions that are each one call of `param`, and that its model uses.
std::vector<std::string> shared_weights_of(const Architecture& architecture, const Sizes& sizes);

// As `mutate`.
std::string mutate_weights(const Space& space, Genome& genome, RandomGenerator& random);

}  // namespace headway::search
