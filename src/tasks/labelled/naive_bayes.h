// What counting tells of each n-gram, as the first weights of a model that reads those
// (presets/bag.arch).
#pragma once

#include "tasks/labelled/sequences.h"
#include "tasks/labelled/truths.h"

namespace headway::labelled {

// Sets whichever of these parameters the model has:
//   importance [vocab, 1]: greater if the n-gram is rare, is a word, or says much about the labels.
//   naive_bayes [vocab, labels]: the direction in which it moves the logits, of length 1.
void count_ngrams(const Model& model, const Sequences& train, const Truths& truths,
                  Workspace& workspace);

}  // namespace headway::labelled
