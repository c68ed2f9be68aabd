// Making a classifier's probabilities mean what they say, on held-out examples. Two numbers are
// fitted: a factor on all logits, and how much of their leaning to rare labels to take back.
#pragma once

#include "tasks/labelled/readout.h"
#include "tasks/labelled/truths.h"

namespace headway::labelled {

// A logit becomes `scale` times itself, plus its label's shift.
struct Calibration {
  float scale = 1;
  std::vector<float> shifts{};

  void apply(std::span<float> logits) const;
};

// There is a readout for each item of `truths`. `leanings` are those of the training data.
Calibration fit_calibration(Output output, std::span<const Readout> readouts, const Truths& truths,
                            std::span<const float> leanings);

// None unless the model's head is the usual weight and bias.
std::vector<Input> head_parameters(const Model& model);
// Calls `use` while those give the calibrated logits.
void with_calibration(const Calibration& calibration, const std::vector<Input>& head,
                      Workspace& workspace, const std::function<void()>& use);

}  // namespace headway::labelled
