// The one place that reads users' text. What comes out is valid UTF-8 with LF line ends, whatever
// the file's compression, encoding and line ends were.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/lines.h"

namespace headway {

struct TextFormat {
  // The fields of a record that hold its text, joined by a newline: names, or numbers from 1. None
  // means "text", or else the one field that has a usual name for text or holds sentences.
  std::vector<std::string> fields{};
  // Read every file as records, unless it is named as plain text and does not look like them.
  bool expect_records = false;
  // If false, files are read as runs were before formats were detected, so that those resume: as
  // JSON Lines if the name or `expect_records` says so, and otherwise as plain text.
  bool detect = true;
  // Patterns, as .gitignore has them, for what to read of a folder.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  std::string encoding{};  // see TextDecoder
};

// How one file is read.
struct FileFormat {
  enum class Kind : uint8_t { text, json_lines, json, delimited };
  Kind kind = Kind::text;
  std::vector<std::string> fields{};  // those chosen, by the file's own names for them
  char delimiter = '\n';              // which makes one column
  bool quotes = false;
  char line_end = '\n';
  size_t width = 1;
  int64_t header_line = 0;         // 0 if there is no header
  bool has_title = false;          // above the header
  bool ragged = false;             // a row of another width is no fault, and comes without fields
  std::set<std::string> labels{};  // cells that recur in its first rows
};

struct Source {
  std::string name;
  std::shared_ptr<File> copy{};  // of a pipe, which could be read only once
  FileFormat format{};
  std::string encoding{};
  std::vector<int64_t> document_ends{};  // of an excerpt: the last line of each file's part
};

struct SkippedFiles {
  int64_t count = 0;
  std::string first{};
};

struct Text {
  std::vector<Source> sources;
  TextFormat format;
  bool has_documents = false;             // whether each file of plain text is a record
  std::function<void()> while_reading{};  // called often during each pass, and may throw to end it
  std::map<std::string, SkippedFiles> skipped{};  // of its folders, by reason
};

// Expands folders as folder.h says, without anything under `out`. A pipe,
// or "-" for standard input, is copied to an unnamed file in `scratch_folder`. A folder's tables
// and JSON files are plain text, as in a source tree, unless the format expects records. Each of
// several files is a document.
Text open_text(const std::vector<std::string>& paths, const TextFormat& format,
               const fs::path& scratch_folder, const fs::path& out = {});

// For files that have no name: the temporary folder, or else the current one.
fs::path scratch_folder();

// One file or pipe, with its format still to be detected.
Source open_file(const std::string& path, const std::string& encoding);

// A line with its newline, or a part of a long one. The last piece of a record may lack one, and
// that of a document is empty.
struct Piece {
  std::string_view text;
  bool ends_record = false;
};

constexpr size_t kLongestPiece = 2048;

// Memory use does not grow with the files or their lines, only with the largest record.
void read_text(const Text& text, const std::function<void(const Piece&)>& take);

// A sample is the first thousand lines or few megabytes. Raw text may be invalid UTF-8, or empty.
enum class Reading : uint8_t { all, sample, raw };

// Calls take(piece, line number) whatever the file's format. Returns whether it reached the end.
bool read_pieces(const Source& source, const std::function<void(std::string_view, int64_t)>& take,
                 Reading reading = Reading::all);

// Gives each line without its end, whatever the file's format.
void for_each_line(const Source& source, const std::function<void(std::string_view)>& take,
                   Reading reading = Reading::all);

// Of one file or pipe. Only LF and CRLF end a line.
Lines read_lines(const std::string& path, const std::string& encoding = "");

// All of it, without the line end that editors and `echo` put last.
std::string read_prompt(const std::string& path);

// A line for each record of a table or JSON, from the field that is named or else the likely one.
// Any other file gives its lines.
Lines read_column(const std::string& path, const std::string& field, const std::string& encoding,
                  Reading reading = Reading::all);

// The length of the first piece of `text`, at most `most`: up to a line end, or else to the start
// of a word, or else to the start of a character.
size_t first_piece_length(std::string_view text, size_t most);

}  // namespace headway
