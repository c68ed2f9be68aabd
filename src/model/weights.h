// Giving a model's parameters their first values.
#pragma once

#include <vector>

#include "backend/workspace.h"

namespace headway {

// Each parameter's values depend on the seed and its name only, so two architectures start alike in
// the parameters that they share.
void initialise(Workspace& workspace, const std::vector<Input>& parameters, uint64_t seed);

// The same, with noise in every parameter. Checks use it, since a weight of exactly 0 or 1 can
// hide a fault.
void initialise_with_noise(Workspace& workspace, std::vector<Input> parameters, uint64_t seed);

}  // namespace headway
