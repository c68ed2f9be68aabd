// Predicting labels, choices and answers, and scoring a model on a labelled file.
#pragma once

#include "app/loaded_model.h"
#include "app/observer.h"
#include "data/sheet.h"

namespace headway::app {

struct PredictedFile {
  Sheet sheet;
  PredictSummary summary;
};

// What a summary need not have, to save time and memory on a long file.
struct PredictParts {
  bool probabilities = true;
  bool json = true;
};

PredictedFile predict_file(LoadedModel& loaded, const std::string& file,
                           const ColumnOptions& columns, Observer& observer,
                           PredictParts parts = {});
PredictSummary predict(LoadedModel& loaded, std::span<const PredictInput> inputs,
                       Observer& observer);

// With a fine-tuned model, or with a language model and a prompt.
LabelledScore evaluate_labelled(LoadedModel& loaded, const std::string& file,
                                const LabelledEvalSettings& settings, Observer& observer);
bool has_prompt(const LabelledEvalSettings& settings);

}  // namespace headway::app
