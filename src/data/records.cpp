// JSON and JSON Lines. The benchmarks that nest several examples in a record are unfolded.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json_size.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/sheet.h"
#include "tokenize/imported/characters.h"

namespace headway {
namespace {

using Record = nlohmann::ordered_json;

constexpr int kDeepestRecord = 32;
constexpr size_t kMostColumns = 1000;

// A nested field is named with dots, as "answers.text" is. A list adds several texts to one cell.
void add_cells(const Record& value, const std::string& name, Sheet& sheet, Row& row) {
  if (value.is_structured()) {
    for (const auto& [key, part] : value.items())
      add_cells(part,
                value.is_array() ? name
                : name.empty()   ? key
                                 : fmt::format("{}.{}", name, key),
                sheet, row);
    return;
  }
  const size_t column = std::ranges::find(sheet.columns, name) - sheet.columns.begin();
  if (column == kMostColumns)
    sheet.refuse_row(row, fmt::format("there are more than {} fields", kMostColumns));
  if (column == sheet.columns.size()) sheet.columns.push_back(name);
  row.cells.resize(sheet.columns.size());
  if (!value.is_null())
    row.cells[column].push_back(value.is_string() ? value.get<std::string>() : value.dump());
}

void add_row(const Record& record, const std::string& place, Sheet& sheet) {
  Row row{place, {}};
  add_cells(record, "", sheet, row);
  sheet.rows.push_back(std::move(row));
}

// With those of the `keys` that `from` has. Test files have no labels.
Record with_fields(Record record, const Record& from, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (from.contains(key)) record[key] = from[key];
  }
  return record;
}

void add_squad(const Record& whole, Sheet& sheet) {
  for (const Record& article : whole.at("data")) {
    for (const Record& paragraph : article.at("paragraphs")) {
      for (const Record& asked : paragraph.at("qas")) {
        Record record = with_fields({}, asked, {"id", "question", "answers"});
        record["context"] = paragraph.at("context");
        record["title"] = article.value("title", "");
        add_row(record,
                fmt::format("question {}", asked.value("id", Record(sheet.rows.size() + 1)).dump()),
                sheet);
      }
    }
  }
}

void add_multirc(const Record& record, const std::string& place, Sheet& sheet) {
  const Record& passage = record.at("passage");
  for (const Record& asked : passage.at("questions")) {
    const size_t group = sheet.rows.size();
    for (const Record& answer : asked.at("answers")) {
      add_row(with_fields({{"group", group},
                           {"passage", passage.at("text")},
                           {"question", asked.at("question")},
                           {"answer", answer.at("text")}},
                          answer, {"idx", "label"}),
              place, sheet);
    }
  }
}

// The choices are the passage's entities, the most frequent first.
void add_record_queries(const Record& record, const std::string& place, Sheet& sheet) {
  const std::string passage = record.at("passage").at("text");
  const std::u32string characters = code_points(passage);
  std::vector<std::string> entities;
  std::map<std::string, int> counts;
  for (const Record& span : record.at("passage").at("entities")) {
    const size_t first = span.at("start");
    const size_t last = span.at("end");
    if (first > last || last >= characters.size())
      sheet.refuse_row({place, {}}, "an entity lies outside the passage");
    std::string entity;
    for (size_t i = first; i <= last; ++i) append_character(characters[i], entity);
    if (++counts[entity] == 1) entities.push_back(entity);
  }
  std::ranges::stable_sort(entities, std::greater(),
                           [&](const std::string& entity) { return counts[entity]; });
  for (const Record& asked : record.at("qas")) {
    Record flat = with_fields({{"passage", replace_all(passage, "@highlight\n", "- ")},
                               {"query", asked.at("query")},
                               {"choices", entities}},
                              asked, {"idx"});
    for (const Record& answer : asked.value("answers", Record()))
      flat["label"].push_back(answer.at("text"));
    add_row(flat, place, sheet);
  }
}

// The pronoun is starred, as the text may have the same word elsewhere.
Record wsc_record(const Record& record) {
  const Record& target = record.at("target");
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

Record copa_record(Record record) {
  std::string lead = record.at("premise");
  if (lead.ends_with('.')) lead.pop_back();
  record["lead"] = lead + (record.at("question") == "cause" ? " because" : " therefore");
  return record;
}

void add_record(const Record& record, const std::string& place, Sheet& sheet) {
  if (!record.is_object()) sheet.refuse_row({place, {}}, "the record is not a JSON object");
  const auto has = [&](const char* path) { return record.contains(Record::json_pointer(path)); };
  const std::string benchmark = has("/data/0/paragraphs")                             ? "squad"
                                : has("/passage/questions")                           ? "multirc"
                                : has("/passage/entities")                            ? "record"
                                : has("/target/span2_index")                          ? "wsc"
                                : has("/word") && has("/sentence2") && has("/start1") ? "wic"
                                : has("/premise") && has("/choice2") &&
                                        (record.value("question", Record()) == "cause" ||
                                         record.value("question", Record()) == "effect")
                                    ? "copa"
                                    : "";
  if (sheet.rows.empty()) sheet.benchmark = benchmark;
  if (benchmark != sheet.benchmark)
    sheet.refuse_row({place, {}}, "the record does not have the fields of the first");
  try {
    if (benchmark == "squad") return add_squad(record, sheet);
    if (benchmark == "multirc") return add_multirc(record, place, sheet);
    if (benchmark == "record") return add_record_queries(record, place, sheet);
    add_row(benchmark == "wsc"    ? wsc_record(record)
            : benchmark == "copa" ? copa_record(record)
                                  : record,
            place, sheet);
  } catch (const Record::exception& error) {
    sheet.refuse_row({place, {}},
                     fmt::format("the record is not as {} has them: {}", benchmark, error.what()));
  }
}

// `text` starts at that line of the file.
Record parse_value(std::string_view text, int64_t line, const Sheet& sheet) {
  if (measure_json(text).depth > kDeepestRecord)
    refuse("{}, line {}: the record is nested more than {} deep", sheet.file, line, kDeepestRecord);
  try {
    return Record::parse(text);
  } catch (const Record::parse_error& error) {
    const std::string_view read = text.substr(0, std::max<size_t>(error.byte, 1) - 1);
    refuse("{}, line {}: this is not valid JSON, from column {}", sheet.file,
           line + std::ranges::count(read, '\n'), read.size() - read.rfind('\n'));
  } catch (const Record::out_of_range&) {
    refuse("{}, line {}: a number is too large", sheet.file, line);
  }
}

}  // namespace

Sheet parse_records(const std::string& file, std::string_view text) {
  Sheet sheet{file};
  const std::string_view start = trim(text);
  const std::string_view first_line = trim(start.substr(0, start.find('\n')));
  if (start.starts_with('[') || first_line == "{" ||
      (file.ends_with(".json") && !Record::accept(first_line))) {
    const Record whole = parse_value(text, 1, sheet);
    for (size_t i = 0; i < (whole.is_array() ? whole.size() : 1); ++i)
      add_record(whole.is_array() ? whole[i] : whole, fmt::format("record {}", i + 1), sheet);
  } else {
    for (int64_t line = 1; !text.empty(); ++line) {
      const std::string_view own = text.substr(0, text.find('\n'));
      if (!trim(own).empty())
        add_record(parse_value(own, line, sheet), fmt::format("line {}", line), sheet);
      text.remove_prefix(std::min(own.size() + 1, text.size()));
    }
  }
  for (Row& row : sheet.rows) row.cells.resize(sheet.columns.size());
  return sheet;
}

}  // namespace headway
