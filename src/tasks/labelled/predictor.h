// From what a fine-tuned model gives to labels, scores, choices and answers.
#pragma once

#include "tasks/dataset.h"
#include "tasks/labelled/readout.h"
#include "tasks/labelled/scores.h"

namespace headway::labelled {

// One for each item that the sequences are of.
std::vector<Prediction> predictions_of(const Model& model, const LabelledData& data,
                                       const Sequences& sequences,
                                       std::span<const Readout> readouts,
                                       bool with_probabilities = false);

// The loss of the data's truths, in which no label weighs more than another.
Score score_truths(const Model& model, const LabelledData& data, const Sequences& sequences,
                   std::span<const Readout> readouts);

struct Predicted {
  std::vector<Prediction> predictions{};  // one for each item
  Overflow cut{};
  Overflow windowed{};
};

// A part of the data at a time. `progressed` is told the share that is done, and may throw. So does
// this, if the model's output is not finite.
Predicted predict(const Model& model, Workspace& workspace, const LabelledData& data,
                  bool with_probabilities, const std::function<void(double)>& progressed);

}  // namespace headway::labelled
