// Labelled examples to train on, and the scorer of those that are held out.
#pragma once

#include "tasks/dataset.h"
#include "tasks/labelled/sequences.h"
#include "tasks/labelled/truths.h"

namespace headway::labelled {

struct Examples {
  Sequences train;
  Truths truths;  // of those
  LabelledData valid;
  Sequences valid_sequences;
  std::string metric;   // that chooses the weights to keep
  bool probes = false;  // the model has learned, but its head is new
};

std::shared_ptr<const Dataset> make_labelled_dataset(Examples examples);
// The model learns from `all`, which has no examples to validate on. Its score and its calibration
// are those of a rehearsal on `split`.
std::shared_ptr<const Dataset> make_rehearsed_dataset(Examples all, Examples split);

}  // namespace headway::labelled
