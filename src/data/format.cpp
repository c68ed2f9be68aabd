// The one place that decides a file's format.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/unicode.h"
#include "data/records.h"

namespace headway {
namespace {

using Kind = FileFormat::Kind;
using Names = std::vector<std::string>;

std::string extension_of(const std::string& file) {
  fs::path path = key_of(replace_invalid_utf8(file));
  if (path.extension() == ".gz" || path.extension() == ".zst") path.replace_extension();
  return path.extension().string();
}

// A tab within a sentence cannot be told from the one between the sides, so its line is left out.
FileFormat tabbed_pairs(Source source) {
  source.format = {.kind = Kind::delimited,
                   .fields = {"column 1", "column 2"},
                   .delimiter = '\t',
                   .ragged = true};
  source.format.width = usual_width(source);
  if (source.format.width < 2) {
    refuse(
        "{} has no tab between the two sides of its lines; use tabs, or JSON Lines named .jsonl, "
        "or two files with --source and --target",
        source.name);
  }
  return source.format;
}

FileFormat json_lines(Source source, Names fields) {
  source.format = {Kind::json_lines};
  Names names;
  read_records(
      source,
      [&](const Record& record) {
        if (names.empty()) names = names_of(record);
      },
      Reading::sample);
  for (std::string& field : fields) {
    if (std::ranges::count(names, field) == 0 &&
        std::ranges::count(names, "translation." + field) > 0)
      field.insert(0, "translation.");
  }
  return {Kind::json_lines, fields};
}

FileFormat rows_format(Source source, const std::string& extension, const Names& likely) {
  if (extension == ".xlsx" || extension == ".xls" || extension == ".ods" || extension == ".parquet")
    refuse("{} is not a text file; save it as CSV", source.name);
  std::string sample;
  read_pieces(
      source, [&](std::string_view piece, int64_t /*line*/) { sample += piece; }, Reading::sample);
  const std::string_view start = trim(sample);
  const bool is_table = extension == ".csv" || extension == ".tsv";
  if (extension.starts_with(".json") || extension == ".ndjson" ||
      (!is_table &&
       (start.starts_with('{') || start.starts_with("[{") || start.starts_with("[\n")))) {
    const bool by_line =
        start.starts_with('{') && nlohmann::json::accept(start.substr(0, start.find('\n')));
    return {by_line ? Kind::json_lines : Kind::json};
  }
  source.format = {Kind::delimited};
  if (start.find('\n') == std::string_view::npos) source.format.line_end = '\r';  // as old Macs do
  const auto [table, known_names, regularity] = guess_table(source, likely);
  const bool has_header = table.delimiter == '\n'
                              ? known_names > 0 && !table.has_title
                              : regularity > 0.5 && (known_names > (table.has_title ? 1 : 0) ||
                                                     table.delimiter == '\t');
  if (!is_table && !has_header) return source.format;
  source.format = table;
  source.format.quotes = uses_quotes(source, Reading::all);
  return source.format;
}

}  // namespace

FileFormat detect_format(const Source& source, Use use, const TextFormat& wanted) {
  const std::string extension = extension_of(source.name);
  if (use == Use::rows) return rows_format(source, extension, wanted.fields);
  if (extension == ".jsonl" || extension == ".ndjson" ||
      (wanted.expect_records && extension != ".txt" && extension != ".md")) {
    return json_lines(source, !wanted.fields.empty() ? wanted.fields
                              : use == Use::text     ? Names{"text"}
                                                     : Names{"source", "target"});
  }
  return use == Use::pairs ? tabbed_pairs(source) : FileFormat{};
}

}  // namespace headway
