#include "tasks/labelled/label_forms.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway::labelled {
namespace {

constexpr size_t kMostGrades = 21;  // as on a scale from 0 to 10 in halves
// The others are as likely to be within a label's name.
constexpr std::string_view kPlainSeparators = "|;,#";
constexpr std::string_view kSeparators = "|;,#+/& ";

using ValueCounts = std::map<std::string, int64_t>;

ValueCounts values_of(const Sheet& sheet, size_t column) {
  ValueCounts counts;
  for (const Row& row : sheet.rows) ++counts[key_of(join(row.cells[column]))];
  counts.erase("");
  return counts;
}

bool is_named_as_score(const std::string& column) {
  const std::string key = key_of(column);
  return std::ranges::any_of(std::array{"score", "rating", "similarity", "price", "relatedness"},
                             [&](const char* word) { return key.find(word) != std::string::npos; });
}

// Codes such as 250.01 are classes, but then each recurs.
bool holds_scores(const Sheet& sheet, size_t column, const ValueCounts& values) {
  size_t numbers = 0;
  size_t fractions = 0;
  size_t rare = 0;
  for (const auto& [text, count] : values) {
    const std::optional<double> number = parse_score(text);
    numbers += number ? 1 : 0;
    fractions += number && *number != std::floor(*number) ? 1 : 0;
    rare += count <= 2 ? 1 : 0;
  }
  if (10 * numbers < 9 * values.size()) return false;
  const bool mostly_fractions = 2 * fractions > values.size();
  if (values.size() <= kMostGrades)
    return mostly_fractions && values.size() > 5 && 2 * rare > values.size();
  return is_named_as_score(sheet.columns[column]) || 5 * values.size() > sheet.rows.size() ||
         (mostly_fractions && 5 * rare > values.size());
}

bool is_bracketed(std::string_view text) { return text.starts_with('[') && text.ends_with(']'); }

// Whether it parts some values into labels that also stand alone, or many into a few labels. A
// fixed number of parts, as in "food#price", is one label.
bool separates(const ValueCounts& values, const std::string& separator) {
  std::set<std::string> parts;
  std::set<size_t> lengths;
  int64_t lists = 0;
  for (const auto& [text, count] : values) {
    const std::vector<std::string> own = split_labels({text}, separator);
    const auto is_value = [&](const std::string& part) { return values.contains(part); };
    lists += own.size() > 1 && std::ranges::all_of(own, is_value) ? 1 : 0;
    parts.insert(own.begin(), own.end());
    lengths.insert(own.size());
  }
  const bool is_plain = kPlainSeparators.find(separator) != std::string_view::npos;
  return lists > (is_plain && separator != "," ? 0 : 1) ||
         (is_plain && lengths.size() > 1 && parts.size() < values.size());
}

// Empty if each value is one label.
std::string detect_separator(const ValueCounts& values) {
  for (const char separator : kSeparators) {
    if (separates(values, {separator})) return {separator};
  }
  return "";
}

std::string commonest_separator(const ValueCounts& values) {
  return {*std::ranges::max_element(kPlainSeparators, {}, [&](char separator) {
    return std::ranges::count_if(values, [&](const auto& value) {
      return value.first.find(separator) != std::string::npos;
    });
  })};
}

}  // namespace

std::optional<double> parse_score(std::string_view text) {
  text = trim(text);
  const std::string plain =
      replace_all(std::string(text.substr(text.starts_with('+') ? 1 : 0)), ",", ".");
  double number = 0;
  const char* const last = plain.data() + plain.size();
  const auto [end, error] = std::from_chars(plain.data(), last, number);
  constexpr double kLargestScore = 1e15;  // its square has to fit float32
  return error == std::errc() && end == last && std::abs(number) <= kLargestScore
             ? std::optional(number)
             : std::nullopt;
}

void check_decimal_commas(const Sheet& sheet, size_t column) {
  const Row* first = nullptr;
  for (const Row& row : sheet.rows) {
    const std::string text(trim(join(row.cells[column])));
    const size_t comma = text.find(',');
    if (comma == std::string::npos) continue;
    if (comma + 4 != text.size() || text.starts_with('0') || text.starts_with("-0")) return;
    if (first == nullptr) first = &row;
  }
  if (first != nullptr) {
    sheet.refuse_row(*first,
                     fmt::format("the comma of '{}' may mark thousands or decimals; save the "
                                 "scores with a decimal point, and no other mark",
                                 join(first->cells[column])));
  }
}

std::optional<bool> parse_switch(const Cell& cell) {
  const std::string key = key_of(join(cell));
  if (key == "1" || key == "true" || key == "yes") return true;
  if (key == "0" || key == "false" || key == "no" || key.empty()) return false;
  return std::nullopt;
}

std::vector<size_t> switch_columns(const Sheet& sheet) {
  std::vector<size_t> places;
  for (size_t i = 0; i < sheet.columns.size(); ++i) {
    const auto is_switch = [&](const Row& row) { return parse_switch(row.cells[i]).has_value(); };
    const auto is_filled = [&](const Row& row) { return !trim(join(row.cells[i])).empty(); };
    if (std::ranges::all_of(sheet.rows, is_switch) && std::ranges::any_of(sheet.rows, is_filled))
      places.push_back(i);
  }
  return places;
}

std::vector<std::string> split_labels(const Cell& cell, std::string_view separator) {
  std::vector<std::string> labels;
  for (const std::string& whole : cell) {
    std::string_view rest = trim(whole);
    const bool is_list = is_bracketed(rest);
    if (is_list) rest = rest.substr(1, rest.size() - 2);
    const std::string_view between = is_list ? "," : cell.size() > 1 ? "" : separator;
    for (size_t end = 0; !rest.empty(); rest.remove_prefix(std::min(end + 1, rest.size()))) {
      end = std::min(rest.find_first_of(between), rest.size());
      std::string_view label = trim(rest.substr(0, end));
      if (is_list && label.size() > 1 && (label[0] == '\'' || label[0] == '"') &&
          label.back() == label[0])
        label = trim(label.substr(1, label.size() - 2));
      if (!label.empty()) labels.emplace_back(label);
    }
  }
  return labels;
}

std::string separator_for(const Sheet& sheet, size_t column, const std::vector<std::string>& known,
                          const std::string& usual) {
  std::set<std::string> keys;
  for (const std::string& label : known) keys.insert(key_of(label));
  const ValueCounts values = values_of(sheet, column);
  const std::string candidates = usual + std::string(kSeparators);
  return {*std::ranges::min_element(candidates, {}, [&](char separator) {
    int64_t unknown = 0;
    for (const auto& [text, count] : values) {
      unknown += std::ranges::all_of(split_labels({text}, {&separator, 1}),
                                     [&](const std::string& label) { return keys.contains(label); })
                     ? 0
                     : 1;
    }
    return unknown;
  })};
}

void settle_label_form(const Sheet& sheet, const std::string& learn, Columns& columns) {
  const size_t column = columns.truth.value();
  const ValueCounts values = values_of(sheet, column);
  const bool decides = learn == kLearnAny;
  if (learn == "score" || (decides && holds_scores(sheet, column, values))) {
    columns.output = Output::score;
    return;
  }
  if (learn != "labels" && !decides) return;
  const bool has_lists = std::ranges::any_of(
      sheet.rows, [&](const Row& row) { return split_labels(row.cells[column], "").size() > 1; });
  columns.separator = has_lists ? "|" : detect_separator(values);
  if (columns.separator.empty() && !decides) columns.separator = commonest_separator(values);
  if (!columns.separator.empty()) columns.output = Output::labels;
}

std::optional<size_t> detect_score_column(const Sheet& sheet, bool is_asked_for) {
  // In order of preference.
  std::vector<size_t> named;
  std::vector<size_t> graded;  // named as scores, whatever their values
  std::vector<size_t> fractional;
  const auto has_point = [](const auto& value) {
    return value.first.find_first_of(".,") != std::string::npos;
  };
  for (size_t i = 0; i < sheet.columns.size(); ++i) {
    const ValueCounts values = values_of(sheet, i);
    if (values.empty()) continue;
    const bool holds = holds_scores(sheet, i, values);
    const bool is_named = is_named_as_score(sheet.columns[i]);
    if (is_named && holds) named.push_back(i);
    if (is_named && is_asked_for) graded.push_back(i);
    // Whole numbers under any other name are more likely to number the rows.
    if (holds && std::ranges::any_of(values, has_point)) fractional.push_back(i);
  }
  for (const std::vector<size_t>& found : {named, graded, fractional}) {
    if (found.size() > 1) return std::nullopt;
    if (found.size() == 1) return found[0];
  }
  return std::nullopt;
}

}  // namespace headway::labelled
