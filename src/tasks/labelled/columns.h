// What each column of a sheet is for.
#pragma once

#include "data/sheet.h"
#include "tasks/labelled/head.h"
#include "tasks/records.h"

namespace headway::labelled {

struct Columns {
  Output output = Output::label;
  std::vector<size_t> texts{};  // for an answerer, the question and the passage
  std::vector<size_t> choices{};
  std::optional<size_t> truth{};  // the label, the right choice, or the answer
  std::optional<size_t> answer_start{};
  std::optional<size_t> first_choice{};  // its number, 0 or 1, if the right choices are numbers
  // Several labels are listed in `truth` with a separator, or else each has a column.
  std::string separator{};
  std::vector<size_t> switches{};

  [[nodiscard]] bool is_truth(size_t column) const {
    return column == truth || std::ranges::count(switches, column) > 0;
  }
};

// The names that a header is likely to have.
std::vector<std::string> likely_names(const ColumnOptions& options, const Model& model);

// A fine-tuned `model` settles the kind, and has first say on the columns after the options.
Columns find_columns(const Sheet& sheet, const ColumnOptions& options, const Model& model,
                     bool needs_truth);

// Makes `model` look for these in later files.
void remember(const Columns& columns, const Sheet& sheet, Model& model);

// Such as "text: review; label: stars".
std::string describe(const Columns& columns, const Sheet& sheet);

}  // namespace headway::labelled
