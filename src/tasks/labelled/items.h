// The examples of a task, from a file or a program, and checked.
#pragma once

#include "base/logger.h"
#include "tasks/labelled/benchmarks.h"
#include "tasks/labelled/columns.h"

namespace headway::labelled {

struct Item {
  std::vector<std::string> texts{};  // for an answerer, the question and the passage
  std::vector<std::string> choices{};
  // Any of them is right: a label, a score, the texts of choices, or answers. None if the file has
  // none. Several labels are right only together.
  std::vector<std::string> truths{};
  std::optional<size_t> answer_start{};  // of the first answer, in bytes, if it is in the passage
  double score = 0;
};

struct LabelledData {
  Sheet sheet;
  Columns columns;
  const Benchmark* benchmark = nullptr;
  std::vector<Item> items{};              // one for each row
  std::vector<std::string> labels{};      // that a classifier's file has, each spelt in one way
  std::vector<std::string> unlabelled{};  // the places of the rows that were left out for that
  bool has_truths = false;
};

// Without `needs_truth`, the truths are not read.
LabelledData read_labelled(const std::string& path, const ColumnOptions& options,
                           const Model& model, bool needs_truth);
LabelledData labelled_data_of(Sheet sheet, const ColumnOptions& options, const Model& model,
                              bool needs_truth);

void note_unlabelled(const LabelledData& data, Logger& logger);

// How many items have each of the data's labels.
std::vector<int64_t> count_labels(const LabelledData& data);
// Whether some label has under half of an equal share of the items, or of several, under a quarter.
bool has_rare_label(const LabelledData& data);

// One item in `spacing`, and for a classifier, that share of each label and at least one.
LabelledData sample_of(const LabelledData& data, int64_t spacing);

// For each of the data's labels, the number of the one in `known` that means the same. Throws, with
// its line, if a label that is in use has none.
std::vector<int32_t> match_labels(const LabelledData& data, const std::vector<std::string>& known,
                                  std::string_view whose);

// Moves about a tenth of the items, and no more than 1,000, to the result. Those with the same
// first text, or on the same passage, stay together. `by_label` takes that share of each
// label, and at least one; an item with several labels counts for its rarest.
LabelledData hold_out(LabelledData& data, bool by_label);

// Of inputs to a fine-tuned model that come from a program, and not from a file.
struct InputForm {
  std::vector<std::string> texts;  // their names
  bool may_have_pair = false;      // an imported classifier does not say if it reads two texts
  bool has_choices = false;
};

InputForm input_form(const Model& model);

// Throws unless every item has that form.
LabelledData data_to_predict(const Model& model, std::vector<Item> items);

}  // namespace headway::labelled
