#include "tasks/labelled/label_checks.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/words.h"

namespace headway::labelled {
namespace {

constexpr size_t kMostGrades = 21;  // as on a scale from 0 to 10 in halves

bool is_fraction(const std::string& label) {
  const std::string text = replace_all(label, ",", ".");
  double number = 0;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, number).ptr == end && number != std::floor(number);
}

// Whether it is two or more of the `labels`, with a separator between them.
bool is_list(const std::string& label, const std::set<std::string>& labels) {
  size_t parts = 0;
  for (size_t start = 0; start <= label.size(); ++parts) {
    const size_t end = std::min(label.find_first_of(",;|#+/&", start), label.size());
    if (!labels.contains(key_of(label.substr(start, end - start)))) return false;
    start = end + 1;
  }
  return parts > 1;
}

std::vector<std::string> columns_of_0_and_1(const Sheet& sheet) {
  std::vector<std::string> names;
  for (size_t i = 0; i < sheet.columns.size(); ++i) {
    const auto is_bit = [&](const Row& row) {
      const std::string key = key_of(join(row.cells[i]));
      return key == "0" || key == "1";
    };
    if (std::ranges::all_of(sheet.rows, is_bit)) names.push_back(sheet.columns[i]);
  }
  return names;
}

}  // namespace

void check_one_class_each(const LabelledData& data, const ColumnOptions& options) {
  if (data.columns.output != Output::label || data.benchmark != nullptr) return;
  const std::string& file = data.sheet.file;
  const std::string& column = data.sheet.columns[data.columns.truth.value_or(0)];
  const std::vector<std::string>& labels = data.labels;
  // Codes such as 250.01 are classes, but then each recurs.
  if (labels.size() > kMostGrades && 5 * labels.size() > data.items.size() &&
      2 * std::ranges::count_if(labels, is_fraction) > std::ssize(labels)) {
    refuse(
        "{}: the column '{}' holds {} different scores, and a classifier cannot learn a number; "
        "round them to a few grades",
        file, column, labels.size());
  }
  std::set<std::string> keys;
  for (const std::string& label : labels) keys.insert(key_of(label));
  const auto lists = [&](const std::string& label) { return is_list(label, keys); };
  if (std::ranges::count_if(labels, lists) > 1) {
    refuse(
        "{}: the column '{}' holds several labels in a row, such as '{}', and a classifier gives "
        "one; make a column of 0 and 1 for each, and train a model for each with --label",
        file, column, *std::ranges::find_if(labels, lists));
  }
  if (!options.label.empty() || key_of(column).find("label") != std::string::npos) return;
  const std::vector<std::string> bits = columns_of_0_and_1(data.sheet);
  if (bits.size() > 2 && std::ranges::count(bits, column) > 0) {
    refuse(
        "{}: the columns {} look like several labels for a row, and a classifier gives one; name "
        "one of them with --label",
        file, join(bits));
  }
}

bool has_rare_label(const LabelledData& data) {
  std::map<std::string, size_t> counts;
  for (const Item& item : data.items) ++counts[item.truths[0]];
  return std::ranges::any_of(counts, [&](const auto& label) {
    return 2 * label.second * counts.size() < data.items.size();
  });
}

}  // namespace headway::labelled
