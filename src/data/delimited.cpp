// CSV and TSV, as spreadsheets save them and as programs do.
#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <span>
#include <sstream>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/records.h"

namespace headway {
namespace {

constexpr size_t kRowsToJudgeBy = 200;
constexpr size_t kColumnsToJudgeBy = 100;
constexpr size_t kMostRowsAboveHeader = 20;

bool is_filled(std::string_view cell) { return !trim(cell).empty(); }
bool is_numeric(std::string_view cell) {
  return cell.find_first_not_of("-.0123456789") == std::string_view::npos;
}
bool is_number(std::string_view cell) { return is_filled(cell) && is_numeric(trim(cell)); }

// A long text is no name, and would be slow to fold.
std::string name_key(const std::string& cell) { return cell.size() > 200 ? cell : key_of(cell); }

struct RawRow {
  int64_t line = 0;
  std::vector<std::string> cells{};
  std::string fault{};
  bool quoted = false;
  bool spaced = true;  // every delimiter has a space after it
  std::vector<size_t> bare_after_space{};
};

// What the quotation marks of a file suggest.
struct Quoting {
  bool stray = false;   // one is neither around a cell nor doubled
  bool needed = false;  // a quoted cell could not have been written without them
  bool bare_comma = false;
  bool quoted_comma = false;
  bool bare_text = false;
};

struct RowSplitter {
  char delimiter;
  bool quotes;
  RawRow row{};
  bool open = false;  // within a quoted cell
  Quoting quoting{};

  // Returns whether `line` completes the row.
  bool add(std::string_view line) {
    if (open) row.cells.back() += '\n';
    for (;; line.remove_prefix(1)) {
      if (!open) {
        row.cells.emplace_back();
        const size_t start = line.find_first_not_of(' ');
        open = quotes && start != std::string_view::npos && line[start] == '"';
        if (row.cells.size() > 1) {
          row.spaced &= line.starts_with(' ');
          if (!open && line.starts_with(' ')) row.bare_after_space.push_back(row.cells.size() - 1);
        }
        if (open) line.remove_prefix(start + 1);
      }
      std::string& cell = row.cells.back();
      const bool quoted = open;
      while (open) {
        const size_t end = line.find('"');
        cell += line.substr(0, end);
        if (end == std::string_view::npos) return false;
        open = line.substr(end).starts_with("\"\"");
        if (open) cell += '"';
        line.remove_prefix(end + (open ? 2 : 1));
      }
      const std::string_view bare = line.substr(0, line.find(delimiter));
      line.remove_prefix(bare.size());
      row.quoted |= quoted;
      if (!quoted) cell = bare;
      if (quoted && is_filled(bare))
        row.fault =
            "text follows a cell's closing quotation mark; within a quoted cell, write each mark "
            "twice";
      quoting.stray |= !row.fault.empty() || bare.find('"') != std::string_view::npos;
      quoting.needed |= quoted && cell.find_first_of("\"\t\n") != std::string::npos;
      quoting.bare_text |= !quoted && !is_numeric(cell);
      (quoted ? quoting.quoted_comma : quoting.bare_comma) |= cell.find(',') != std::string::npos;
      if (line.empty()) return true;
    }
  }
};

Quoting split_rows(const Source& source, Reading reading,
                   const std::function<void(RawRow&)>& take) {
  RowSplitter splitter{source.format.delimiter, source.format.quotes, {1}};
  std::string line;
  int64_t number = 1;
  const auto add = [&](std::string_view piece, int64_t /*line*/) {
    for (size_t end = 0; (end = std::min(piece.find(source.format.line_end), piece.find('\n'))) !=
                         std::string_view::npos;
         piece.remove_prefix(end + 1)) {
      ++number;
      line.append(piece, 0, end);
      // Files that were joined have a byte-order mark each.
      if (!source.format.ragged && !splitter.open && line.starts_with("\uFEFF")) line.erase(0, 3);
      if (splitter.add(line)) {
        take(splitter.row);
        splitter.row = {number};
      }
      line.clear();
    }
    line += piece;
  };
  if (read_pieces(source, add, reading) && splitter.open) {
    splitter.row.fault = "a quoted cell starts here, and never ends";
    splitter.quoting.stray = true;
    take(splitter.row);
  }
  return splitter.quoting;
}

// A title has fewer cells than the rows below it, or is such as "Date:,May".
bool could_be_header(const RawRow& row, size_t width) {
  const auto filled = std::ranges::count_if(row.cells, is_filled);
  return row.cells.size() >= width && (filled > 1 || width == 1) &&
         !trim(row.cells[0]).ends_with(':');
}

// Whether it holds a number, or a value that comes again in its column.
bool is_like_data(const std::vector<RawRow>& rows, size_t number) {
  const std::vector<std::string>& cells = rows[number].cells;
  for (size_t i = 0; i < std::min(cells.size(), kColumnsToJudgeBy); ++i) {
    const std::string key = name_key(cells[i]);
    const auto has_it = [&](const RawRow& row) {
      return i < row.cells.size() && name_key(row.cells[i]) == key;
    };
    if (!key.empty() && (is_numeric(key) || std::ranges::count_if(rows, has_it) > 1)) return true;
  }
  return false;
}

// Whether a word in lower case follows another, as is rare in a column's name.
bool is_phrase(std::string_view cell) {
  return std::ranges::adjacent_find(cell, [](char before, unsigned char c) {
           return before == ' ' && (std::islower(c) != 0 || c >= 0x80);
         }) != cell.end();
}

// Such as "English sentence" or "text_en".
bool has_only_known_words(std::string key, const std::set<std::string>& likely) {
  if (likely.contains(key)) return true;
  std::ranges::replace(key, '_', ' ');
  RowSplitter words{' ', false};
  words.add(key);
  return !is_numeric(key) && std::ranges::all_of(words.row.cells, [&](const std::string& word) {
    return likely.contains(word);
  });
}

// A column votes for a header if its first cell is unlike those below it, and against if it is like
// them.
void vote_on_header(std::span<const RawRow> rows, const std::set<std::string>& likely,
                    TableGuess& guess) {
  constexpr size_t kLongestName = 24;
  const std::vector<std::string>& header = rows[0].cells;
  std::set<std::string> names;
  for (size_t i = 0; i < std::min(header.size(), kColumnsToJudgeBy); ++i) {
    std::vector<std::string> below;
    for (const RawRow& row : rows) {
      if (row.cells != header && i < row.cells.size() && is_filled(row.cells[i]))
        below.push_back(row.cells[i]);
    }
    std::ranges::sort(below, {}, &std::string::size);
    std::set<std::string> values;
    for (const std::string& cell : below) {
      if (!values.insert(cell).second) guess.format.labels.insert(cell);
    }
    const std::string& own = header[i];
    const std::string key = name_key(own);
    if (key.empty()) continue;
    const bool numbers = !below.empty() && std::ranges::all_of(below, is_number);
    const bool long_enough = !below.empty() && 2 * own.size() >= below[below.size() / 2].size();
    guess.may_be_a_row |= (is_phrase(key) && is_phrase(own)) ||
                          2 * std::ranges::count_if(below, is_phrase) < std::ssize(below);
    if (values.contains(own)) {  // NOLINT(bugprone-branch-clone): the order matters
      guess.header_votes -= 1;
    } else if (has_only_known_words(key, likely) && names.insert(key).second) {
      guess.header_votes += 1;
      guess.has_name = true;
    } else if (numbers) {
      guess.header_votes += is_number(own) ? -1 : 2;
    } else if (is_phrase(own) && (key.ends_with('.') || key.ends_with('!'))) {
      guess.header_votes -= 2;
    } else if (long_enough && (is_phrase(own) || own.size() > kLongestName)) {
      guess.header_votes -= 1;
    } else if (!below.empty() && 3 * values.size() <= below.size()) {
      guess.header_votes += 1;
    }
  }
}

// Two stray quotation marks make one valid cell of all between them. Its lines are then like rows:
// they have numbers and labels in the right columns, or else are several with no space after a
// delimiter.
bool hides_rows(const std::vector<std::string>& cells, const FileFormat& format) {
  const auto has_lines = [](const std::string& cell) {
    return cell.find('\n') != std::string::npos;
  };
  if (cells.size() < 2 || std::ranges::none_of(cells, has_lines)) return false;
  const auto is_typed = [&](const std::string& cell) {
    return is_number(cell) || format.labels.contains(cell);
  };
  const bool typed = std::ranges::any_of(cells, is_typed);
  const std::string text = join(cells, {&format.delimiter, 1});
  const int64_t lines = std::ranges::count(text, '\n') + 1;
  const auto fits = [&](const std::string& cell, const std::string& part) {
    if (is_number(cell)) return is_number(part);
    const bool tight = lines > 2 && !part.empty() && part[0] != ' ';
    if (!is_typed(cell)) return typed || tight;
    return format.labels.contains(part) || (tight && part.find(' ') == std::string::npos);
  };
  int64_t like_rows = 0;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    RowSplitter splitter{format.delimiter, false};
    splitter.add(line);
    like_rows += std::ranges::equal(cells, splitter.row.cells, fits) ? 1 : 0;
  }
  return 4 * like_rows >= 3 * lines;
}

// The most frequent width, and how many rows have it.
std::pair<size_t, int64_t> mode_of(const std::map<size_t, int64_t>& widths) {
  if (widths.empty()) return {1, 0};
  return *std::ranges::max_element(widths, {},
                                   [](auto one) { return std::pair(one.second, one.first); });
}

TableGuess try_delimiter(Source source, char delimiter, std::set<std::string> likely,
                         Purpose purpose) {
  source.format.delimiter = delimiter;
  source.format.quotes = uses_quotes(source, Reading::sample);
  std::vector<RawRow> rows;
  std::map<size_t, int64_t> widths;
  split_rows(source, Reading::sample, [&](RawRow& row) {
    if (rows.size() == kRowsToJudgeBy || std::ranges::none_of(row.cells, is_filled)) return;
    ++widths[row.cells.size()];
    rows.push_back(std::move(row));
  });
  TableGuess guess{source.format};
  if (rows.empty()) return guess;
  const auto [width, count] = mode_of(widths);
  guess.format.width = width;
  if (width > 1) guess.regularity = static_cast<double>(count) / static_cast<double>(rows.size());

  std::erase_if(likely, [&](const std::string& name) {
    return numbered_column(name, guess.format.width).has_value();
  });
  size_t header = 0;
  std::pair<int64_t, bool> best;
  for (size_t i = 0; i < std::min(rows.size(), kMostRowsAboveHeader); ++i) {
    if (best.second && purpose == Purpose::pairs) break;  // a glossary may hold any name
    const std::pair merit(std::ranges::count_if(rows[i].cells,
                                                [&](const std::string& cell) {
                                                  return likely.contains(name_key(cell));
                                                }),
                          could_be_header(rows[i], width));
    if (merit <= best) continue;
    // Below a row that could be the header, a known name may only be a text or a label.
    if (best.second && (is_like_data(rows, i) || (merit.first < 2 && (i > 1 || !merit.second))))
      continue;
    best = merit;
    header = i;
  }
  guess.known_names = best.first;
  guess.format.header_line = rows[header].line;
  guess.format.has_title = header > 0;
  vote_on_header(std::span(rows).subspan(header), likely, guess);
  const auto is_code = [](const RawRow& row) {
    return join(row.cells).find_first_of("={}<>") != std::string::npos;
  };
  const int64_t below = std::ssize(rows) - static_cast<int64_t>(header);
  guess.is_tidy = width > 1 && below > 2 && 10 * count >= 9 * below &&
                  could_be_header(rows[header], width) &&
                  std::ranges::none_of(std::span(rows).first(header + 1), is_code);
  for (const RawRow& row : rows) {
    for (const std::string& cell : std::span(row.cells).subspan(1))
      guess.is_prose &= cell.empty() || cell[0] == ' ' || std::isdigit(cell[0] & 0xFF) != 0;
  }
  return guess;
}

std::vector<std::string> name_columns(std::vector<std::string> names, const Source& source) {
  std::set<std::string> keys;
  for (size_t i = 0; i < names.size(); ++i) {
    names[i] = is_filled(names[i]) ? std::string(trim(names[i]))
               : names.size() == 1 ? "text"
                                   : fmt::format("column {}", i + 1);
    if (!keys.insert(key_of(names[i])).second)
      refuse("{}, line {}: the header has '{}' twice", source.name, source.format.header_line,
             names[i]);
  }
  return names;
}

}  // namespace

// In most TSV files a quotation mark is text. It is not if the whole file is as a spreadsheet
// quotes.
bool uses_quotes(Source source, Reading reading) {
  const char delimiter = source.format.delimiter;
  if (delimiter != '\t' && delimiter != '\n') return true;
  source.format.quotes = true;
  const Quoting quoting = split_rows(source, reading, [](RawRow& /*row*/) {});
  return !quoting.stray && (delimiter == '\n' || quoting.needed || !quoting.bare_text ||
                            (quoting.quoted_comma && !quoting.bare_comma));
}

size_t usual_width(const Source& source) {
  std::map<size_t, int64_t> widths;
  split_rows(source, Reading::all, [&](const RawRow& row) {
    if (std::ranges::any_of(row.cells, is_filled)) ++widths[row.cells.size()];
  });
  return mode_of(widths).first;
}

TableGuess guess_table(const Source& source, const std::vector<std::string>& likely,
                       Purpose purpose, std::string_view delimiters) {
  std::set<std::string> keys;
  for (const std::string& name : likely) keys.insert(key_of(replace_invalid_utf8(name)));
  std::vector<TableGuess> guesses;
  for (const char delimiter : delimiters)
    guesses.push_back(try_delimiter(source, delimiter, keys, purpose));
  // A lone name on the first line heads one column, however many commas its texts have.
  if (delimiters[0] == '\n' && guesses[0].known_names > 0 &&
      std::ranges::none_of(guesses, [](const TableGuess& one) { return one.format.has_title; }))
    return guesses[0];
  return std::ranges::max(guesses, {}, [](const TableGuess& one) {
    return std::pair(one.known_names, one.regularity);
  });
}

void read_delimited(const Source& source, const TakeRecord& take, Reading reading) {
  const FileFormat& format = source.format;
  std::vector<std::string> names = name_columns(std::vector<std::string>(format.width), source);
  std::vector<std::string> header;
  int64_t blanks = 0;
  bool spaced = false;
  split_rows(source, reading, [&](RawRow& row) {
    std::vector<std::string>& cells = row.cells;
    if (row.line < format.header_line) return;
    if (!row.fault.empty()) refuse("{}, line {}: {}", source.name, row.line, row.fault);
    // Under a header such as "a, b", the space is part of the delimiter.
    if (row.line == format.header_line) spaced = row.spaced;
    if (spaced) {
      for (const size_t i : row.bare_after_space) cells[i].erase(0, 1);
    }
    // With one column, a blank line is an empty cell, unless only such lines follow.
    if (std::ranges::none_of(cells, is_filled) && !(row.quoted && names.size() == 1)) {
      blanks += names.size() == 1 ? 1 : 0;
      return;
    }
    for (; blanks > 0; --blanks) {
      Record empty{
          row.line - blanks, fmt::format("line {}", row.line - blanks), {{names[0], {""}}}};
      take(empty);
    }
    if (row.line == format.header_line) names.clear();
    // A spreadsheet may add empty columns.
    while (!format.ragged && cells.size() > names.size() && !is_filled(cells.back()))
      cells.pop_back();
    if (row.line == format.header_line) {
      names = name_columns(header = cells, source);
      return;
    }
    if (header.size() > 1 && std::ranges::is_permutation(cells, header)) {
      if (cells == header) return;  // files were joined
      refuse("{}, line {}: the header comes again, with its columns in another order", source.name,
             row.line);
    }
    if (row.quoted && hides_rows(cells, format)) {
      refuse(
          "{}, line {}: a stray quotation mark here makes one cell of the rows that follow; put "
          "its "
          "cell in quotation marks, and write the mark twice",
          source.name, row.line);
    }
    Record record{row.line, fmt::format("line {}", row.line)};
    if (cells.size() == names.size()) {
      for (size_t i = 0; i < cells.size(); ++i)
        record.fields.push_back({names[i], {std::move(cells[i])}});
    } else if (!format.ragged) {
      refuse("{}, {}: the row has {}, and the {} {} ({})", source.name, record.place,
             plural(std::ssize(cells), "cell"),
             format.header_line > 0 ? "header has" : "others have", names.size(), join(names));
    }
    take(record);
  });
}

}  // namespace headway
