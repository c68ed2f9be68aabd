// The one reader of records. A text is some fields of each, a pair is two, and a row is all.
#pragma once

#include "data/reader.h"
#include "data/sheet.h"

namespace headway {

// A nested field is named with dots, as "answers.text" is. In a list of objects, names repeat.
struct Field {
  std::string name;
  Cell values{};
};

struct Record {
  int64_t line = 0;  // where it starts
  std::string place{};
  std::vector<Field> fields{};
  std::string_view json{};  // that it was parsed from, if any
};

using TakeRecord = std::function<void(Record&)>;

enum class Purpose : uint8_t { text, pairs, rows };

// For rows, `wanted.fields` are the names that a header is likely to have.
FileFormat detect_format(const Source& file, Purpose purpose, const TextFormat& wanted);

// Memory use grows only with the largest record.
void read_records(const Source& source, const TakeRecord& take, Reading reading = Reading::all);
void read_delimited(const Source& source, const TakeRecord& take, Reading reading);
Record parse_record(std::string_view json, int64_t line, const std::string& file);

std::vector<std::string> names_of(const Record& record);

// The values of those fields that are not empty, each on a line of its own.
std::string text_of(const Record& record, const std::vector<std::string>& fields,
                    const std::string& file);

// The same of one field, with spaces for its line ends.
std::string line_of(const Record& record, const std::string& field, const std::string& file);

// The best way to read a file as a table, and the evidence that it is one.
struct TableGuess {
  FileFormat format;  // as if it had a header
  int64_t known_names = 0;
  double regularity = 0;  // the share of rows with the usual number of cells, if that is 2 or more
  int64_t header_votes = 0;   // by each column, for or against
  bool has_name = false;      // a known one, that is no value of its column
  bool may_be_a_row = false;  // the first, unless it is one word above phrases
  bool is_tidy = false;       // several rows of one width, below nothing that is like source code
  bool is_prose = true;       // a space follows each delimiter
};
TableGuess guess_table(const Source& source, const std::vector<std::string>& likely,
                       Purpose purpose, std::string_view delimiters);
bool uses_quotes(Source source, Reading reading);
size_t usual_width(const Source& source);

}  // namespace headway
