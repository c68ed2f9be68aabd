// Running a fine-tuned model on the items of a task.
#pragma once

#include "tasks/dataset.h"
#include "tasks/labelled/scores.h"
#include "tasks/labelled/sequences.h"

namespace headway::labelled {

struct Predicted {
  std::vector<Prediction> predictions;  // one for each item
  Score score;                          // of the targets, if there are any
};

// `workspace` holds the weights. Nothing if `keep_going`, which is told the share that is done,
// says to stop.
std::optional<Predicted> predict(const Model& model, Workspace& workspace, const LabelledData& data,
                                 const Sequences& sequences,
                                 const std::function<bool(double)>& keep_going = {});

}  // namespace headway::labelled
