#include "data/pairs.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/reader.h"

namespace headway {
namespace {

void add_pair(std::string_view source, std::string_view target, size_t index, ParallelText& text) {
  const auto line = static_cast<int64_t>(index) + 1;
  if (trim(source).empty() || trim(target).empty()) return text.empty.add(line);
  text.pairs.push_back({std::string(trim(source)), std::string(trim(target)), line});
}

ParallelText pair_files(const Lines& source, const Lines& target) {
  if (source.lines.size() != target.lines.size()) {
    refuse("{} has {} lines and {} has {}; line N of one must translate line N of the other",
           source.file, source.lines.size(), target.file, target.lines.size());
  }
  ParallelText text{source.file};
  for (size_t i = 0; i < source.lines.size(); ++i)
    add_pair(source.lines[i], target.lines[i], i, text);
  return text;
}

// A tab within a sentence cannot be told from the one between the sides, so its line is left out.
ParallelText pair_columns(const Lines& table) {
  const auto columns_of = [](const std::string& line) -> size_t {
    return std::ranges::count(line, '\t') + 1;
  };
  std::map<size_t, int64_t> counts;
  for (const std::string& line : table.lines)
    counts[columns_of(line)] += trim(line).empty() ? 0 : 1;
  ParallelText text{table.file};
  text.columns =
      std::ranges::max_element(counts, {}, [](auto entry) { return entry.second; })->first;
  if (text.columns < 2) {
    refuse(
        "{} has no tab between the two sides of its lines; use tabs, or JSON Lines named .jsonl, "
        "or two files with --source and --target",
        table.file);
  }
  for (size_t i = 0; i < table.lines.size(); ++i) {
    const std::string_view line = table.lines[i];
    if (trim(line).empty()) continue;
    if (columns_of(table.lines[i]) != text.columns) {
      text.misshapen.add(static_cast<int64_t>(i) + 1);
      continue;
    }
    const std::string_view rest = line.substr(line.find('\t') + 1);
    add_pair(line.substr(0, line.find('\t')), rest.substr(0, rest.find('\t')), i, text);
  }
  return text;
}

std::string side_of(const nlohmann::json& record, const std::string& field,
                    const std::string& place) {
  const bool nested = !record.contains(field) && record.contains("translation") &&
                      record["translation"].is_object();
  const nlohmann::json& holder = nested ? record["translation"] : record;
  if (!holder.contains(field)) {
    std::vector<std::string> present;
    for (const auto& item : holder.items()) present.push_back(item.key());
    refuse("{}: the record has no field \"{}\"; give --text-field for each side, from: {}", place,
           field, join(present));
  }
  const nlohmann::json& value = holder[field];
  if (value.is_null()) return "";
  if (!value.is_string())
    refuse("{}: the field \"{}\" holds {}, not a string", place, field, value.type_name());
  return replace_all(replace_all(value.get<std::string>(), "\r\n", " "), "\n", " ");
}

ParallelText pair_fields(const Lines& records, std::vector<std::string> fields) {
  if (fields.empty()) fields = {"source", "target"};
  if (fields.size() != 2) refuse("give --text-field twice: for the source, then for the target");
  ParallelText text{records.file};
  for (size_t i = 0; i < records.lines.size(); ++i) {
    if (trim(records.lines[i]).empty()) continue;
    const std::string place = fmt::format("{}:{}", records.file, i + 1);
    const auto record = nlohmann::json::parse(records.lines[i], nullptr, false);
    if (!record.is_object()) refuse("{}: this line is not one whole JSON object", place);
    const std::string source = side_of(record, fields[0], place);
    add_pair(source, side_of(record, fields[1], place), i, text);
  }
  return text;
}

}  // namespace

ParallelText read_pairs(const std::vector<std::string>& files,
                        const std::vector<std::string>& fields) {
  const Lines first = read_lines(files.at(0));
  ParallelText text = files.size() > 1 ? pair_files(first, read_lines(files[1]))
                      : holds_records(files[0], {fields, !fields.empty()})
                          ? pair_fields(first, fields)
                          : pair_columns(first);
  if (text.pairs.empty()) refuse("{} has no pair with text on both sides", text.name);
  return text;
}

}  // namespace headway
