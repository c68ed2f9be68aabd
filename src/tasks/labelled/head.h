// Turning a language model or an encoder into a model for labelled data (presets/heads.arch).
#pragma once

#include <optional>

#include "data/pair_batches.h"
#include "model/model.h"

namespace headway::labelled {

// What a fine-tuned model gives: a label, one of several choices, a span of a passage, a number, or
// any number of labels.
enum class Output : uint8_t { label, choice, span, score, labels };

// Or else it is one of an example's own choices or spans.
inline bool is_of_whole_text(Output output) {
  return output != Output::choice && output != Output::span;
}

std::string_view kind_of(Output output);
// Nothing if the model is not fine-tuned.
std::optional<Output> output_of(const Model& model);

// What a fine-tuned model adds to config.json: its labels by number, and the columns that it
// learned from.
constexpr const char* kLabels = "labels";
constexpr const char* kTextColumns = "columns";
constexpr const char* kChoiceColumns = "choice_columns";
constexpr const char* kTruthColumn = "truth_column";
// For several labels: what stands between them, and 1 if every example had one at least.
constexpr const char* kLabelSeparator = "label_separator";
constexpr const char* kFewestLabels = "fewest_labels";

// The head's parameters, if it is the usual one.
constexpr const char* kHeadWeight = "task_logits.weight";
constexpr const char* kHeadBias = "task_logits.bias";

inline const std::vector<std::string>& names_in(const Model& model, const char* field) {
  return model.field<std::vector<std::string>>(field);
}

// Without a memory, as labelled examples do not follow one another.
Architecture without_memory(Architecture architecture);

// Sets the kind and the labels, and defines `task_logits` and `task_loss`. A chooser scores each
// choice on its own, as wrong or right. With `weighs_classes`, a classifier's loss reads `truths`.
void add_head(Model& model, Output output, const std::vector<std::string>& labels,
              bool weighs_classes = false);

// Of the scores that a regression's head was made for.
struct Spread {
  double mean = 0;
  double deviation = 1;
};

Spread spread_of(const Model& model);
void set_spread(Model& model, const Spread& spread);

// Whether the head gives one row for a whole text, and not one for each token.
bool pools_text(const Model& model);

// For a batch of such examples.
Sizes sizes_for(const Model& model, const PairShape& shape);
inline PairLayout layout_for(const Model& model) {
  return {.end = model.tokenizer.end_of_document(), .aligned = true};
}

}  // namespace headway::labelled
