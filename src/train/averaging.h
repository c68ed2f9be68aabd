// Checkpoint averaging: the mean of the weights at the last few validations.
#pragma once

#include "backend/workspace.h"

namespace headway {

// The copies that it has kept after so many validations, which a checkpoint has to hold. None for
// an average of one.
std::vector<Input> averaged_copies(const std::vector<Input>& parameters, int64_t count,
                                   int64_t validations);
// The memory for all of them. Throws if they do not fit beside `other_bytes`.
int64_t averaging_bytes(const std::vector<Input>& parameters, int64_t count, int64_t other_bytes,
                        const Backend& backend);

// Keeps the weights as those of validation `number`, from 0, and puts the mean in their place.
void swap_in_average(Workspace& workspace, const std::vector<Input>& parameters, int64_t count,
                     int64_t number);
// Puts back the weights that were kept then.
void swap_out_average(Workspace& workspace, const std::vector<Input>& parameters, int64_t count,
                      int64_t number);

}  // namespace headway
