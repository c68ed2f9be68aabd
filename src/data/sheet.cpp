#include "data/sheet.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/records.h"
#include "tokenize/imported/characters.h"

namespace headway {
namespace {

using Json = nlohmann::ordered_json;

// Beyond those of the first record. Each costs a cell in every row.
constexpr size_t kMostNewColumns = 1000;

struct SheetBuilder {
  Sheet sheet;
  std::unordered_map<std::string, size_t> numbers{};

  void add(std::vector<Field> fields, const std::string& place) {
    Row row{place, {}};
    for (Field& field : fields) {
      const auto [column, is_new] = numbers.try_emplace(field.name, numbers.size());
      if (is_new) sheet.columns.push_back(field.name);
      row.cells.resize(numbers.size());
      std::ranges::move(field.values, std::back_inserter(row.cells[column->second]));
    }
    if (!sheet.rows.empty() && numbers.size() > sheet.rows[0].cells.size() + kMostNewColumns)
      sheet.refuse_row(row, fmt::format("there are more than {} fields", kMostNewColumns));
    sheet.rows.push_back(std::move(row));
  }

  void add(const Json& record, const std::string& place) {
    add(parse_record(record.dump(), 0, sheet.file).fields, place);
  }
};

// With those of the `keys` that `from` has. Test files have no labels.
Json with_fields(Json record, const Json& from, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (from.contains(key)) record[key] = from[key];
  }
  return record;
}

void add_squad(const Json& whole, SheetBuilder& builder) {
  for (const Json& article : whole.at("data")) {
    for (const Json& paragraph : article.at("paragraphs")) {
      for (const Json& asked : paragraph.at("qas")) {
        Json record = with_fields({}, asked, {"id", "question", "answers"});
        record["context"] = paragraph.at("context");
        record["title"] = article.value("title", "");
        builder.add(record,
                    fmt::format("question {}",
                                asked.value("id", Json(builder.sheet.rows.size() + 1)).dump()));
      }
    }
  }
}

void add_multirc(const Json& record, const std::string& place, SheetBuilder& builder) {
  const Json& passage = record.at("passage");
  for (const Json& asked : passage.at("questions")) {
    const size_t group = builder.sheet.rows.size();
    for (const Json& answer : asked.at("answers")) {
      builder.add(with_fields({{"group", group},
                               {"passage", passage.at("text")},
                               {"question", asked.at("question")},
                               {"answer", answer.at("text")}},
                              answer, {"idx", "label"}),
                  place);
    }
  }
}

// The choices are the passage's entities, the most frequent first.
void add_record_queries(const Json& record, const std::string& place, SheetBuilder& builder) {
  const std::string passage = record.at("passage").at("text");
  const std::u32string characters = code_points(passage);
  std::vector<std::string> entities;
  std::map<std::string, int> counts;
  for (const Json& span : record.at("passage").at("entities")) {
    const size_t first = span.at("start");
    const size_t last = span.at("end");
    if (first > last || last >= characters.size())
      builder.sheet.refuse_row({place, {}}, "an entity lies outside the passage");
    std::string entity;
    for (size_t i = first; i <= last; ++i) append_character(characters[i], entity);
    if (++counts[entity] == 1) entities.push_back(entity);
  }
  std::ranges::stable_sort(entities, std::greater(),
                           [&](const std::string& entity) { return counts[entity]; });
  for (const Json& asked : record.at("qas")) {
    Json flat = with_fields({{"passage", replace_all(passage, "@highlight\n", "- ")},
                             {"query", asked.at("query")},
                             {"choices", entities}},
                            asked, {"idx"});
    for (const Json& answer : asked.value("answers", Json()))
      flat["label"].push_back(answer.at("text"));
    builder.add(flat, place);
  }
}

// The pronoun is starred, as the text may have the same word elsewhere.
Json wsc_record(const Json& record) {
  const Json& target = record.at("target");
  std::string text = record.at("text");
  size_t at = 0;
  for (size_t word = target.at("span2_index"); word > 0 && at < text.size(); --word)
    at = std::min(text.find(' ', at), text.size() - 1) + 1;
  const std::string pronoun = target.at("span2_text");
  if (at = text.find(pronoun, at); at != std::string::npos)
    text.replace(at, pronoun.size(), "*" + pronoun + "*");
  return with_fields({{"text", text}, {"pronoun", pronoun}, {"noun", target.at("span1_text")}},
                     record, {"idx", "label"});
}

Json copa_record(Json record) {
  std::string lead = record.at("premise");
  if (lead.ends_with('.')) lead.pop_back();
  record["lead"] = lead + (record.at("question") == "cause" ? " because" : " therefore");
  return record;
}

std::string benchmark_of(const Record& record) {
  const auto has = [&](const std::string& name, const std::string& value = "") {
    return std::ranges::any_of(record.fields, [&](const Field& field) {
      return (field.name + '.').starts_with(name + '.') &&
             (value.empty() || field.values == Cell{value});
    });
  };
  if (has("data.paragraphs")) return "squad";
  if (has("passage.questions")) return "multirc";
  if (has("passage.entities")) return "record";
  if (has("target.span2_index")) return "wsc";
  if (has("word") && has("sentence2") && has("start1")) return "wic";
  const bool asks = has("question", "cause") || has("question", "effect");
  return asks && has("premise") && has("choice2") ? "copa" : "";
}

// The benchmarks that nest several examples in a record are unfolded.
void add_record(Record& record, SheetBuilder& builder) {
  std::string& benchmark = builder.sheet.benchmark;
  if (builder.sheet.rows.empty() && !record.json.empty()) benchmark = benchmark_of(record);
  if (benchmark.empty() || benchmark == "wic")
    return builder.add(std::move(record.fields), record.place);
  try {
    const Json json = Json::parse(record.json);
    if (benchmark == "squad") return add_squad(json, builder);
    if (benchmark == "multirc") return add_multirc(json, record.place, builder);
    if (benchmark == "record") return add_record_queries(json, record.place, builder);
    builder.add(benchmark == "wsc" ? wsc_record(json) : copa_record(json), record.place);
  } catch (const Json::exception& error) {
    refuse("{}, {}: the record is not as {} has them: {}", builder.sheet.file, record.place,
           benchmark, error.what());
  }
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

std::optional<size_t> numbered_column(std::string_view name, size_t columns) {
  size_t number = 0;
  const bool whole = std::from_chars(name.begin(), name.end(), number).ptr == name.end();
  return whole && number >= 1 && number <= columns ? std::optional(number - 1) : std::nullopt;
}

std::optional<size_t> Sheet::find(std::string_view column) const {
  const auto found = std::ranges::find(columns, key_of(replace_invalid_utf8(column)), key_of);
  return found == columns.end() ? std::nullopt : std::optional<size_t>(found - columns.begin());
}

size_t Sheet::require(std::string_view column) const {
  std::optional<size_t> found = find(column);
  if (!found) found = numbered_column(column, columns.size());
  if (!found) {
    refuse("{}, {}: there is no column '{}'; the columns are {}", file, rows.at(0).place, column,
           join(columns));
  }
  return *found;
}

void Sheet::refuse_row(const Row& row, std::string_view why) const {
  refuse("{}, {}: {}", file, row.place, why);
}

Sheet read_sheet(const std::string& path, const std::vector<std::string>& likely,
                 const std::string& encoding) {
  Source source = open_file(path, encoding);
  const FileFormat& format = source.format = detect_format(source, Purpose::rows, {likely});
  SheetBuilder builder{{source.name}};
  read_records(source, [&](Record& record) { add_record(record, builder); });
  Sheet& sheet = builder.sheet;
  if (sheet.rows.empty())
    refuse("{} has no rows{}", sheet.file, format.header_line > 0 ? " below its header" : "");
  if (format.has_title) sheet.late_header = fmt::format("line {}", format.header_line);
  for (Row& row : sheet.rows) row.cells.resize(sheet.columns.size());
  return std::move(sheet);
}

}  // namespace headway
