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

// Takes fields as they are parsed, since an ordered object would be quadratic in its keys. A number
// keeps its digits, and null is an empty value.
class FieldCollector final : public nlohmann::json::json_sax_t {
 public:
  FieldCollector(Record& record, const std::string& file) : record_(record), file_(file) {}

  bool null() override { return add(""); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return add(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return add(text); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& key) override {
    names_.back() = names_.size() > 2 ? names_[names_.size() - 2] + "." + key : key;
    return true;
  }
  bool parse_error(size_t byte, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    if (dynamic_cast<const nlohmann::json::out_of_range*>(&error) != nullptr)
      refuse("{}, line {}: a number is too large", file_, record_.line);
    const std::string_view read = record_.json.substr(0, std::max<size_t>(byte, 1) - 1);
    refuse("{}, line {}: this is not valid JSON, from column {}", file_,
           record_.line + std::ranges::count(read, '\n'), read.size() - read.rfind('\n'));
  }

 private:
  bool add(std::string value) {
    if (record_.fields.empty() || record_.fields.back().name != names_.back())
      record_.fields.push_back({names_.back()});
    record_.fields.back().values.push_back(std::move(value));
    return true;
  }
  bool open() {
    names_.push_back(names_.back());
    return true;
  }
  bool close() {
    names_.pop_back();
    return true;
  }

  Record& record_;
  const std::string& file_;
  std::vector<std::string> names_{""};  // of the value at each depth
};

}  // namespace

Record parse_record(std::string_view json, int64_t line, const std::string& file) {
  Record record{line, "", {}, json};
  FieldCollector collector(record, file);
  nlohmann::json::sax_parse(json, &collector);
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
