// The one place that decides a file's format: by what it holds, and by its name where that leaves
// doubt.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/records.h"

namespace headway {
namespace {

using Kind = FileFormat::Kind;
using Names = std::vector<std::string>;

constexpr std::string_view kDelimiters = "\n\t;,|";
const Names kUsualTexts = {"text",    "content", "body",     "review",  "sentence", "comment",
                           "message", "tweet",   "document", "article", "story"};
const Names kUsualSides = {
    "source",   "target",  "src",      "tgt",        "input",    "output",      "question",
    "answer",   "prompt",  "response", "completion", "original", "translation", "text",
    "sentence", "summary", "ar",       "arabic",     "cs",       "czech",       "de",
    "german",   "en",      "english",  "es",         "spanish",  "fr",          "french",
    "hi",       "hindi",   "it",       "italian",    "ja",       "japanese",    "ko",
    "korean",   "nl",      "dutch",    "pl",         "polish",   "pt",          "portuguese",
    "ru",       "russian", "tr",       "turkish",    "zh",       "chinese"};

// What a file's name says that it holds.
enum class Named : uint8_t { nothing, prose, table, json, json_lines };

Named named_as(const std::string& file) {
  fs::path path = key_of(replace_invalid_utf8(file));
  if (path.extension() == ".gz" || path.extension() == ".zst") path.replace_extension();
  const std::string end = path.extension().string();
  if (end == ".txt" || end == ".md") return Named::prose;
  if (end == ".csv" || end == ".tsv") return Named::table;
  if (end == ".jsonl" || end == ".ndjson") return Named::json_lines;
  return end == ".json" ? Named::json : Named::nothing;
}

bool has_numbers(const Names& names) {
  return std::ranges::any_of(
      names, [](const std::string& name) { return numbered_column(name, SIZE_MAX).has_value(); });
}

// The records before the first fault, which is reported when the file is read.
std::vector<Record> first_records(const Source& source) {
  constexpr size_t kEnough = 50;
  std::vector<Record> records;
  try {
    read_records(
        source,
        [&](Record& record) {
          if (records.size() < kEnough) records.push_back(std::move(record));
        },
        Reading::sample);
  } catch (const InputError&) {
    // On purpose: the file may yet turn out to be plain text.
  }
  return records;
}

std::optional<std::string> find_field(const Names& names, const std::string& wanted) {
  for (const std::string& name : {wanted, "translation." + wanted}) {
    if (std::ranges::count(names, name) > 0) return name;
  }
  const auto found = std::ranges::find(names, key_of(replace_invalid_utf8(wanted)), key_of);
  if (found != names.end()) return *found;
  const std::optional<size_t> place = numbered_column(wanted, names.size());
  return place ? std::optional(names[*place]) : std::nullopt;
}

// The fields to read if none are named.
Names likely_fields(const std::vector<Record>& records, const FileFormat& format, Purpose purpose) {
  Names usual = purpose == Purpose::pairs ? Names{"source", "target"} : Names{"text"};
  if (records.empty()) return usual;
  Names names = names_of(records[0]);
  if (std::ranges::all_of(
          usual, [&](const std::string& name) { return find_field(names, name).has_value(); }))
    return usual;
  Names known;
  Names worded;
  for (const Field& field : records[0].fields) {
    if (std::ranges::count(purpose == Purpose::pairs ? kUsualSides : kUsualTexts,
                           key_of(field.name)) > 0)
      known.push_back(field.name);
    if (join(field.values).find_first_not_of("-.0123456789") != std::string::npos)
      worded.push_back(field.name);
  }
  if (purpose == Purpose::pairs) {
    // The order of JSON keys shows no direction.
    if (format.kind != Kind::delimited || names.size() < 2) return usual;
    const Names& sides = known.size() > 1 ? known : worded.size() > 1 ? worded : names;
    return {sides[0], sides[1]};
  }
  if (known.size() == 1) return known;
  if (names.size() == 1 && format.kind == Kind::delimited) return names;
  std::map<std::string, size_t> sentences;
  for (const Record& record : records) {
    for (const Field& field : record.fields) {
      if (field.name.find('.') == std::string::npos &&
          std::ranges::count(join(field.values, ""), ' ') > 1)
        ++sentences[field.name];
    }
  }
  std::erase_if(sentences, [&](const auto& one) { return 2 * one.second <= records.size(); });
  return sentences.size() == 1 ? Names{sentences.begin()->first} : usual;
}

// A field that is not there keeps its name, for the reader to refuse.
FileFormat with_fields(const Source& source, Names fields, Purpose purpose) {
  FileFormat format = source.format;
  if (purpose == Purpose::rows) return format;
  const std::vector<Record> records = first_records(source);
  const Names names = records.empty() ? Names{} : names_of(records[0]);
  format.fields = fields.empty() ? likely_fields(records, format, purpose) : std::move(fields);
  for (std::string& field : format.fields) field = find_field(names, field).value_or(field);
  return format;
}

std::optional<Kind> json_kind(std::string_view start) {
  std::string opening(start.substr(0, 100));
  std::erase_if(opening, [](char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; });
  if (!opening.starts_with("{\"") && !opening.starts_with("[{")) return std::nullopt;
  const std::string_view line = start.substr(0, start.find('\n'));
  if (nlohmann::json::accept(line)) return start[0] == '{' ? Kind::json_lines : Kind::json;
  // The first cell of a table may be JSON.
  return trim(line).find('\t') == std::string_view::npos ? std::optional(Kind::json) : std::nullopt;
}

// JSON that nobody asked for is text if it is one object, such as a program's settings.
bool holds_texts(const Source& source, Named named, bool is_list) {
  const std::vector<Record> records = first_records(source);
  if (records.empty()) return is_list && named == Named::json;  // and is refused
  const Names names = names_of(records[0]);
  if (records.size() == 1)
    return (is_list || source.format.kind == Kind::json_lines) &&
           std::ranges::count(names, "text") > 0;
  return named != Named::prose || std::ranges::count(names, source.format.fields[0]) > 0;
}

// Without a header, pairs have no quoting. A tab within a sentence cannot be told from the one
// between the sides, so its line is left out.
FileFormat tabbed_pairs(Source source) {
  source.format = {.kind = Kind::delimited, .delimiter = '\t', .ragged = true};
  source.format.width = usual_width(source);
  return source.format;
}

FileFormat table_format(Source source, const TableGuess& guess, bool has_header) {
  source.format = guess.format;
  if (!has_header) {
    source.format.header_line = 0;
    source.format.has_title = false;
  }
  source.format.quotes = uses_quotes(source, Reading::all);
  return source.format;
}

FileFormat pairs_format(Source source, const TextFormat& wanted, Named named) {
  FileFormat tabbed = tabbed_pairs(source);
  if (wanted.detect) {
    Names likely = kUsualSides;
    likely.insert(likely.end(), wanted.fields.begin(), wanted.fields.end());
    const TableGuess guess =
        guess_table(source, likely, Purpose::pairs, tabbed.width > 1 ? "\t" : kDelimiters);
    const bool has_header = guess.header_votes > 1;
    if (guess.regularity > 0.5 &&
        (has_header || (tabbed.width < 2 && (named == Named::table || !guess.is_prose)))) {
      source.format = table_format(source, guess, has_header);
      return with_fields(source, wanted.fields, Purpose::pairs);
    }
  }
  if (tabbed.width < 2) {
    refuse(
        "{} has no tab or comma between the two sides of its lines; use TSV, CSV or JSON Lines, "
        "or two files with --source and --target",
        source.name);
  }
  const bool chosen = wanted.detect &&
                      (named == Named::prose ? has_numbers(wanted.fields) : !wanted.fields.empty());
  tabbed.fields = chosen ? wanted.fields : Names{"1", "2"};
  for (std::string& field : tabbed.fields) {
    if (numbered_column(field, tabbed.width)) field.insert(0, "column ");
  }
  return tabbed;
}

// None if the file is lines of text.
std::optional<FileFormat> detect_table(const Source& source, Purpose purpose,
                                       const TextFormat& wanted, Named named, bool expected) {
  Names likely = wanted.fields;
  if (purpose == Purpose::text) likely.insert(likely.end(), kUsualTexts.begin(), kUsualTexts.end());
  TableGuess guess = guess_table(source, likely, purpose, kDelimiters);
  if (guess.is_prose && guess.regularity < 0.9 && guess.known_names == 0)
    guess = guess_table(source, likely, purpose, "\n");
  const FileFormat& table = guess.format;
  const bool numbered =
      (purpose == Purpose::rows || wanted.expect_records) && has_numbers(wanted.fields);
  const bool is_markdown = table.delimiter == '|' && named == Named::prose;
  bool is_table =
      expected || (guess.is_tidy && !is_markdown &&
                   (guess.has_name || numbered ||
                    (guess.header_votes > 1 && named != Named::prose && !guess.is_prose)));
  // A labelled file is seldom anything but a table, so less will do.
  if (purpose == Purpose::rows && table.width == 1)
    is_table |= guess.known_names > 0 && !table.has_title;
  if (purpose == Purpose::rows && guess.regularity > 0.5)
    is_table |= guess.known_names > (table.has_title ? 1 : 0) || table.delimiter == '\t';
  if (!is_table) return std::nullopt;
  if (table.width == 1 && guess.may_be_a_row && !guess.has_name && guess.header_votes == 0) {
    if (numbered) return table_format(source, guess, false);
    refuse("{}, line {}: this may be a header or the first text; make the first line 'text'",
           source.name, table.header_line);
  }
  return table_format(source, guess, guess.has_name || guess.header_votes >= 0);
}

}  // namespace

FileFormat detect_format(const Source& file, Purpose purpose, const TextFormat& wanted) {
  Source source = file;
  const Named named = named_as(source.name);
  const bool expected =
      named == Named::json_lines || (wanted.expect_records && named != Named::prose);
  if (!wanted.detect) {
    source.format = {Kind::json_lines};
    if (expected) return with_fields(source, wanted.fields, purpose);
    source.format = {Kind::delimited};
    return purpose == Purpose::pairs ? pairs_format(source, wanted, named) : FileFormat{};
  }
  for (const char* end : {".xlsx", ".xls", ".ods", ".parquet"}) {
    if (key_of(replace_invalid_utf8(source.name)).ends_with(end))
      refuse("{} is not a text file; save it as CSV", source.name);
  }
  std::string sample;
  read_pieces(
      source, [&](std::string_view piece, int64_t /*line*/) { sample += piece; }, Reading::sample);
  const std::string_view start = trim(sample);
  const bool named_json = named == Named::json || named == Named::json_lines;
  std::optional<Kind> json = json_kind(start);
  if (!json && named_json && (start.empty() || start[0] == '{' || start[0] == '['))
    json = Kind::json;
  if (json) {
    source.format = {*json};
    source.format = with_fields(source, wanted.fields, purpose);
    return purpose != Purpose::text || expected ||
                   holds_texts(source, named, start.starts_with('['))
               ? source.format
               : FileFormat{};
  }
  source.format = {Kind::delimited};
  if (start.find('\n') == std::string_view::npos) source.format.line_end = '\r';  // as old Macs do
  if (purpose == Purpose::pairs) return pairs_format(source, wanted, named);
  const std::optional<FileFormat> table =
      detect_table(source, purpose, wanted, named,
                   named == Named::table || (expected && named != Named::json_lines));
  if (!table && !expected && !(named_json && purpose == Purpose::rows))
    return purpose == Purpose::rows ? source.format : FileFormat{};
  source.format = table.value_or(FileFormat{Kind::json_lines});  // whose parser names the fault
  return with_fields(source, wanted.fields, purpose);
}

}  // namespace headway
