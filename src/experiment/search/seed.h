// Primer's conceptual initialisation, for any architecture: its functions become the subprograms.
#pragma once

#include "arch/lower.h"
#include "experiment/search/genome.h"

namespace headway::search {

// A function is cut up if the blocks use it and it maps activations to an activation. Each `if`
// that always goes one way is resolved. With `unwrap`, a function that only passes its work on to
// another takes in that one's body.
Genome genome_of(const Architecture& architecture, const Sizes& sizes, bool unwrap);

}  // namespace headway::search
