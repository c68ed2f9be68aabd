// Labelled examples to fine-tune on.
#pragma once

#include "tasks/labelled/sequences.h"

namespace headway::labelled {

// Its scorer predicts every item of `valid`, and the quality is the task's first metric.
std::shared_ptr<const Dataset> make_labelled_dataset(std::vector<TokenPair> train,
                                                     LabelledData valid, Sequences valid_sequences);

}  // namespace headway::labelled
