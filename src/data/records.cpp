#include "data/records.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "base/fail.h"
#include "base/words.h"

namespace headway {
namespace {

constexpr int kDeepestRecord = 200;

// Finds where each object ends, be it on a line of its own, over several, or in a list.
void read_json(const Source& source, const TakeRecord& take, Reading reading) {
  const bool by_line = source.format.kind == FileFormat::Kind::json_lines;
  std::string json;
  int64_t start = 0;
  int64_t count = 0;
  int depth = 0;
  bool in_list = false;
  bool in_string = false;
  bool escaped = false;
  const auto end_record = [&](std::string_view rest) {
    json += rest;
    Record record = parse_record(json, start, source.name);
    record.place = in_list ? fmt::format("record {}", ++count) : fmt::format("line {}", start);
    take(record);
    json.clear();
  };
  const auto add = [&](std::string_view piece, int64_t line) {
    constexpr std::string_view kBetweenRecords = " \t\r\n,\uFEFF";
    size_t kept = 0;  // where the open record's part of the piece starts
    for (size_t i = 0; i < piece.size(); ++i) {
      const char c = piece[i];
      if (in_string && !escaped && c != '"' && c != '\\' && c != '\n') continue;
      if (depth == 0) {
        const bool bracket = !by_line && c == (in_list ? ']' : '[');
        in_list = in_list != bracket;
        if (bracket || kBetweenRecords.find(c) != std::string_view::npos) continue;
        if (c != '{') refuse("{}, line {}: the record is not a JSON object", source.name, line);
        start = line;
        kept = i;
      }
      if (c == '\n' && (by_line || in_string))
        end_record(piece.substr(kept, i - kept));  // which names the fault
      if (c == '"' && !escaped) in_string = !in_string;
      escaped = c == '\\' && !escaped;
      if (in_string) continue;
      if ((c == '{' || c == '[') && ++depth > kDeepestRecord)
        refuse("{}, line {}: the record is nested over {} deep", source.name, line, kDeepestRecord);
      if ((c == '}' || c == ']') && --depth == 0) end_record(piece.substr(kept, i + 1 - kept));
    }
    if (depth > 0) json += piece.substr(kept);
  };
  if (!read_pieces(source, add, reading)) return;
  if (depth > 0) end_record("");
  if (in_list) refuse("{} ends before its JSON list does; was it copied whole?", source.name);
}

}  // namespace

Record parse_record(std::string_view json, int64_t line, const std::string& file) {
  using Json = nlohmann::json;
  using Event = Json::parse_event_t;
  Record record{line, "", {}, json};
  std::vector<std::string> names;  // of the value at each depth
  // Fields are taken as they are parsed, since an ordered object would be quadratic in its keys.
  const auto flatten = [&](int depth, Event event, Json& value) {
    names.resize(depth + 2);
    if (event == Event::key)
      names[depth] = names[depth - 1] + (depth > 1 ? "." : "") + value.get<std::string>();
    if (event == Event::array_start) names[depth + 1] = names[depth];
    if (event != Event::value) return event != Event::object_end;
    if (record.fields.empty() || record.fields.back().name != names[depth])
      record.fields.push_back({names[depth]});
    if (!value.is_null())
      record.fields.back().values.push_back(
          value.is_string() ? std::move(value.get_ref<std::string&>()) : value.dump());
    return false;
  };
  try {
    std::ignore = Json::parse(json, flatten);
  } catch (const Json::parse_error& error) {
    const std::string_view read = json.substr(0, std::max<size_t>(error.byte, 1) - 1);
    refuse("{}, line {}: this is not valid JSON, from column {}", file,
           line + std::ranges::count(read, '\n'), read.size() - read.rfind('\n'));
  } catch (const Json::out_of_range&) {
    refuse("{}, line {}: a number is too large", file, line);
  }
  return record;
}

void read_records(const Source& source, const TakeRecord& take, Reading reading) {
  const bool delimited = source.format.kind == FileFormat::Kind::delimited;
  (delimited ? read_delimited : read_json)(source, take, reading);
}

std::string text_of(const Record& record, const std::vector<std::string>& fields,
                    const std::string& file) {
  std::vector<std::string> parts;
  for (const std::string& name : fields) {
    if (std::ranges::count(record.fields, name, &Field::name) == 0) {
      refuse("{}, {}: the record has no field \"{}\"; choose with --text-field from: {}", file,
             record.place, name, join(names_of(record)));
    }
    for (const Field& field : record.fields) {
      if (field.name == name) parts.insert(parts.end(), field.values.begin(), field.values.end());
    }
  }
  std::erase(parts, "");
  return join(parts, "\n");
}

std::string line_of(const Record& record, const std::string& field, const std::string& file) {
  return replace_all(replace_all(text_of(record, {field}, file), "\r\n", " "), "\n", " ");
}

std::vector<std::string> names_of(const Record& record) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Field& field : record.fields) {
    if (seen.insert(field.name).second) names.push_back(field.name);
  }
  return names;
}

}  // namespace headway
