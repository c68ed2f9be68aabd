// Leaving a part of a model as it is.
#pragma once

#include "model/model.h"

namespace headway {

// Optimiser groups with a learning rate of 0, for what `TrainRequest::frozen` names.
std::vector<std::string> frozen_groups(const Model& model, const std::vector<std::string>& frozen,
                                       const std::string& optimizer, bool rate_is_given);

}  // namespace headway
