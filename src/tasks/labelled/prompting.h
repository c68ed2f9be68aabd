// A language model on a task that it has not been trained for: zero-, one- and few-shot.
#pragma once

#include "decode/text_row.h"
#include "tasks/labelled/prompts.h"
#include "tasks/labelled/scores.h"
#include "tasks/labelled/sequences.h"

namespace headway::labelled {

struct Prompting {
  Template form;
  int64_t shots = 0;
  std::optional<LabelledData> examples{};  // to draw the shots from, anew for each item
  bool generates = false;                  // an answer, in place of comparing their likelihoods
  uint64_t seed = 1;
};

struct Prompted {
  std::vector<Prediction> predictions;
  Overflow cut;
  int64_t unmatched = 0;  // generated answers that were none of those on offer
};

// The whole prompt for an item. No shot has the same texts as the item.
std::string prompt_for(const Prompting& prompting, const LabelledData& data, size_t item);

// `text_row` has no memory. `progress` is told the share that is done.
Prompted answer_prompts(const Model& model, TextRow& text_row, const Prompting& prompting,
                        const LabelledData& data, const std::function<void(double)>& progress);

}  // namespace headway::labelled
