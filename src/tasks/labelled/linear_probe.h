// A new head's first weights: the regression on what the inherited model makes of the examples.
// However short the training that follows, the head is then a sound one.
#pragma once

#include "base/settings.h"
#include "tasks/labelled/readout.h"
#include "tasks/labelled/truths.h"

namespace headway::labelled {

// Whether a new head of this model gets them.
bool takes_probe(const Model& model);

// Reads a few hundred examples, or if the budget is too short to tune the model, all that it can.
// Gives how many.
int64_t fit_probe(const Model& model, const Sequences& train, const Truths& truths,
                  const Recipe& recipe, Workspace& workspace);

}  // namespace headway::labelled
