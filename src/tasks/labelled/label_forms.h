// What a sheet's labels are: one class for each row, a score, or any number of labels, which may be
// listed in one column or have a column each.
#pragma once

#include "tasks/labelled/columns.h"

namespace headway::labelled {

// ColumnOptions::learn, for a file that is to decide for itself.
constexpr const char* kLearnAny = "auto";

// With a decimal point or a decimal comma.
std::optional<double> parse_score(std::string_view text);
// Throws if its commas could as well be marks of thousands.
void check_decimal_commas(const Sheet& sheet, size_t column);

// Nothing unless it is 0 or 1, true or false, or yes or no. An empty cell is off.
std::optional<bool> parse_switch(const Cell& cell);
// Those that hold nothing else.
std::vector<size_t> switch_columns(const Sheet& sheet);

// From a JSON list, one that is written out as "['a', 'b']", or a text with that separator.
std::vector<std::string> split_labels(const Cell& cell, std::string_view separator);
// The separator that leaves the fewest labels unknown. `usual` wins a tie.
std::string separator_for(const Sheet& sheet, size_t column, const std::vector<std::string>& known,
                          const std::string& usual);

// Sets `output` and `separator` by the values of the column `truth`, or as `learn` says.
void settle_label_form(const Sheet& sheet, const std::string& learn, Columns& columns);
// The only column that is named or filled as scores are. If scores are asked for, a name is enough.
std::optional<size_t> detect_score_column(const Sheet& sheet, bool is_asked_for);

}  // namespace headway::labelled
