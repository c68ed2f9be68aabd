// Running a fine-tuned model on the items of a task.
#pragma once

#include "downstream/scores.h"
#include "downstream/sequences.h"
#include "tasks/evaluation.h"

namespace headway::downstream {

struct Predicted {
  std::vector<Prediction> predictions;  // one for each item
  Score score;                          // of the targets, if there are any
};

// `workspace` holds the weights. Nothing if `keep_going`, which is told the share that is done,
// says to stop.
std::optional<Predicted> predict(const Model& model, Workspace& workspace, const TaskData& data,
                                 const Sequences& sequences,
                                 const std::function<bool(double)>& keep_going = {});

}  // namespace headway::downstream
