// Turning a language model or an encoder into a model for labelled data (presets/heads.arch).
#pragma once

#include <optional>

#include "data/pair_batches.h"
#include "model/model.h"

namespace headway::labelled {

// What a fine-tuned model gives: a label, one of several choices, or a span of a passage.
enum class Output : uint8_t { label, choice, span };

std::string_view kind_of(Output output);
// Nothing if the model is not fine-tuned.
std::optional<Output> output_of(const Model& model);

// What a fine-tuned model adds to config.json: its labels by number, and the columns that it
// learned from.
constexpr const char* kLabels = "labels";
constexpr const char* kTextColumns = "columns";
constexpr const char* kChoiceColumns = "choice_columns";
constexpr const char* kTruthColumn = "truth_column";

inline const std::vector<std::string>& names_in(const Model& model, const char* field) {
  return model.field<std::vector<std::string>>(field);
}

// Without a memory, as labelled examples do not follow one another.
Architecture without_memory(Architecture architecture);

// Sets the kind and the labels, and defines `task_logits`. A chooser scores each choice on its own,
// as wrong or right.
void add_head(Model& model, Output output, const std::vector<std::string>& labels);

// For a batch of such examples.
Sizes sizes_for(const Model& model, const PairShape& shape);
inline PairLayout layout_for(const Model& model) {
  return {.end = model.tokenizer.end_of_document(), .aligned = true};
}

}  // namespace headway::labelled
