#include "data/sheet.h"

#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "data/reader.h"
#include "tokenize/imported/characters.h"

namespace headway {
namespace {

std::string extension_of(const std::string& file) {
  fs::path path = key_of(replace_invalid_utf8(file));
  if (path.extension() == ".gz" || path.extension() == ".zst") path.replace_extension();
  return path.extension().string();
}

}  // namespace

std::string key_of(std::string_view name) {
  std::string key;
  for (const char32_t code : lower_case(code_points(compose(trim(name))))) {
    if (!is_white_space(code) || !key.ends_with(' '))
      append_character(is_white_space(code) ? ' ' : code, key);
  }
  const size_t point = key.find_first_not_of("-0123456789");
  if (point > 0 && point + 1 < key.size() && point != std::string::npos && key[point] == '.' &&
      key.find_first_not_of('0', point + 1) == std::string::npos)
    key.resize(point);
  return key;
}

std::optional<size_t> Sheet::find(std::string_view column) const {
  const auto found = std::ranges::find(columns, key_of(replace_invalid_utf8(column)), key_of);
  return found == columns.end() ? std::nullopt : std::optional<size_t>(found - columns.begin());
}

size_t Sheet::require(std::string_view column) const {
  const std::optional<size_t> found = find(column);
  if (!found) {
    refuse("{}, {}: there is no column '{}'; the columns are {}", file, rows.at(0).place, column,
           join(columns));
  }
  return *found;
}

void Sheet::refuse_row(const Row& row, std::string_view why) const {
  refuse("{}, {}: {}", file, row.place, why);
}

Sheet read_sheet(const std::string& path, const std::vector<std::string>& likely) {
  const std::string extension = extension_of(path);
  if (extension == ".xlsx" || extension == ".xls" || extension == ".ods" || extension == ".parquet")
    refuse("{} is not a text file; save it as CSV", path);
  const Lines read = read_lines(path);
  std::string text = join(read.lines, "\n");
  if (read.lines.size() == 1)
    std::ranges::replace(text, '\r', '\n');  // as old Macs end their lines

  Sheet sheet{read.file};
  const std::string_view start = trim(text);
  const bool is_table = extension == ".csv" || extension == ".tsv";
  if (extension.starts_with(".json") || extension == ".ndjson" ||
      (!is_table &&
       (start.starts_with('{') || start.starts_with("[{") || start.starts_with("[\n")))) {
    sheet = parse_records(read.file, text);
  } else if (is_table || has_header(text, likely)) {
    sheet = parse_delimited(read.file, text, likely);
  } else {
    sheet.columns = {"text"};
    for (const std::string& line : read.lines)
      sheet.rows.push_back({fmt::format("line {}", sheet.rows.size() + 1), {{line}}});
  }
  if (sheet.rows.empty())
    refuse("{} has no rows{}", read.file, sheet.columns.empty() ? "" : " below its header");
  return sheet;
}

}  // namespace headway
