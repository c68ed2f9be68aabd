// From a genome to a file that a person can read.
#pragma once

#include "experiment/search/spaces/space.h"

namespace headway::search {

// The same graph as `express` gives, in as few changes to the original architecture as will do.
Architecture tidy(const Space& space, const Genome& genome);

}  // namespace headway::search
