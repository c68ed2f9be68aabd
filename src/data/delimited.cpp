// CSV and TSV, as spreadsheets save them and as programs do.
#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/sheet.h"

namespace headway {
namespace {

constexpr size_t kRowsToJudgeBy = 200;
constexpr size_t kMostRowsAboveHeader = 20;

struct Dialect {
  char delimiter = '\n';  // which makes one column
  bool quotes = true;
};

struct RawRow {
  int64_t line = 0;
  std::vector<std::string> cells{};
  std::string fault{};
};

// What the quotation marks of a file suggest.
struct Quoting {
  bool stray = false;   // one is neither around a cell nor doubled
  bool needed = false;  // a quoted cell could not have been written without them
  bool bare_comma = false;
  bool quoted_comma = false;
  bool bare_text = false;
};

class RowSplitter {
 public:
  RowSplitter(std::string_view text, Dialect dialect) : rest_(text), dialect_(dialect) {}

  // Without the rows that have nothing in them.
  std::vector<RawRow> rows(size_t most) {
    std::vector<RawRow> found;
    while (!rest_.empty() && found.size() < most) {
      RawRow row{line_};
      for (bool more = true; more;) {
        row.cells.push_back(next_cell(row));
        more = !rest_.empty() && rest_[0] != '\n';
        rest_.remove_prefix(rest_.empty() ? 0 : 1);
      }
      ++line_;
      if (std::ranges::any_of(row.cells,
                              [](const std::string& cell) { return !trim(cell).empty(); }))
        found.push_back(std::move(row));
    }
    return found;
  }

  [[nodiscard]] const Quoting& quoting() const { return quoting_; }

 private:
  std::string_view until_delimiter() {
    const std::array ends = {dialect_.delimiter, '\n'};
    const std::string_view taken = rest_.substr(0, rest_.find_first_of({ends.data(), ends.size()}));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string next_cell(RawRow& row) {
    const size_t start = rest_.find_first_not_of(' ');
    if (!dialect_.quotes || start == std::string_view::npos || rest_[start] != '"') {
      const std::string_view cell = until_delimiter();
      quoting_.stray |= cell.find('"') != std::string_view::npos;
      quoting_.bare_comma |= cell.find(',') != std::string_view::npos;
      quoting_.bare_text |= cell.find_first_not_of("-.0123456789") != std::string_view::npos;
      return std::string(cell);
    }
    std::string cell;
    for (rest_.remove_prefix(start); rest_.starts_with('"');) {
      const size_t end = rest_.find('"', 1);
      if (end == std::string_view::npos) row.fault = "a quoted cell starts here, and never ends";
      cell += rest_.substr(1, end - 1);
      rest_.remove_prefix(std::min(end, rest_.size() - 1) + 1);
      if (rest_.starts_with('"')) cell += '"';
    }
    line_ += std::ranges::count(cell, '\n');
    if (!trim(until_delimiter()).empty())
      row.fault =
          "text follows a cell's closing quotation mark; within a quoted cell, write each mark "
          "twice";
    quoting_.stray |= !row.fault.empty();
    quoting_.needed |= cell.find_first_of("\"\t\n") != std::string::npos;
    quoting_.quoted_comma |= cell.find(',') != std::string::npos;
    return cell;
  }

  std::string_view rest_;
  Dialect dialect_;
  int64_t line_ = 1;
  Quoting quoting_;
};

Quoting quoting_of(std::string_view text, char delimiter) {
  RowSplitter splitter(text, {delimiter});
  splitter.rows(text.size());
  return splitter.quoting();
}

// In most TSV files a quotation mark is text. It is not if the whole file is as a spreadsheet
// quotes.
bool quotes_tabs(std::string_view text) {
  const Quoting quoting = quoting_of(text, '\t');
  return !quoting.stray &&
         (quoting.needed || !quoting.bare_text || (quoting.quoted_comma && !quoting.bare_comma));
}

// A title has fewer cells than the rows below it, or is such as "Date:,May".
bool could_be_header(const RawRow& row, size_t width) {
  const auto filled =
      std::ranges::count_if(row.cells, [](const std::string& cell) { return !trim(cell).empty(); });
  return row.cells.size() >= width && (filled > 1 || width == 1) &&
         !trim(row.cells[0]).ends_with(':');
}

// Whether it holds a number, or a value that comes again in its column.
bool is_like_data(const std::vector<RawRow>& rows, size_t number) {
  const std::vector<std::string>& cells = rows[number].cells;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string key = key_of(cells[i]);
    const auto has_it = [&](const RawRow& row) {
      return i < row.cells.size() && key_of(row.cells[i]) == key;
    };
    if (!key.empty() && (key.find_first_not_of("-.0123456789") == std::string::npos ||
                         std::ranges::count_if(rows, has_it) > 1))
      return true;
  }
  return false;
}

struct Layout {
  Dialect dialect;
  size_t header = 0;  // among the rows that are not empty
  int64_t known_names = 0;
  double regularity =
      0;  // the share of rows that have the usual number of cells, if that is 2 or more
};

Layout try_dialect(std::string_view text, Dialect dialect, const std::set<std::string>& likely) {
  const std::vector<RawRow> rows = RowSplitter(text, dialect).rows(kRowsToJudgeBy);
  std::map<size_t, int64_t> widths;
  for (const RawRow& row : rows) ++widths[row.cells.size()];
  Layout layout{dialect};
  if (rows.empty()) return layout;
  const auto [width, count] = *std::ranges::max_element(
      widths, {}, [](auto one) { return std::pair(one.second, one.first); });
  if (width > 1) layout.regularity = static_cast<double>(count) / static_cast<double>(rows.size());

  std::pair<int64_t, bool> best;
  for (size_t i = 0; i < std::min(rows.size(), kMostRowsAboveHeader); ++i) {
    const std::pair merit(
        std::ranges::count_if(
            rows[i].cells, [&](const std::string& cell) { return likely.contains(key_of(cell)); }),
        could_be_header(rows[i], width));
    if (merit <= best) continue;
    // Below a row that could be the header, a known name may only be a text or a label.
    if (best.second && (is_like_data(rows, i) || (merit.first < 2 && (i > 1 || !merit.second))))
      continue;
    best = merit;
    layout.header = i;
  }
  layout.known_names = best.first;
  return layout;
}

Layout best_layout(std::string_view text, const std::vector<std::string>& likely) {
  std::set<std::string> keys;
  for (const std::string& name : likely) keys.insert(key_of(replace_invalid_utf8(name)));
  std::vector<Layout> layouts;
  for (const Dialect dialect :
       {Dialect{'\n', !quoting_of(text, '\n').stray}, Dialect{'\t', quotes_tabs(text)},
        Dialect{';'}, Dialect{','}, Dialect{'|'}})
    layouts.push_back(try_dialect(text, dialect, keys));
  // A lone name on the first line heads one column, however many commas its texts have.
  if (layouts[0].known_names > 0 && layouts[0].header == 0 &&
      std::ranges::all_of(layouts, [](const Layout& one) { return one.header == 0; }))
    return layouts[0];
  return std::ranges::max(
      layouts, {}, [](const Layout& one) { return std::pair(one.known_names, one.regularity); });
}

}  // namespace

bool has_header(std::string_view text, const std::vector<std::string>& likely) {
  const Layout layout = best_layout(text, likely);
  if (layout.dialect.delimiter == '\n') return layout.known_names > 0 && layout.header == 0;
  return layout.regularity > 0.5 &&
         (layout.known_names > (layout.header == 0 ? 0 : 1) || layout.dialect.delimiter == '\t');
}

Sheet parse_delimited(const std::string& file, std::string_view text,
                      const std::vector<std::string>& likely) {
  const Layout layout = best_layout(text, likely);
  std::vector<RawRow> rows = RowSplitter(text, layout.dialect).rows(text.size());
  Sheet sheet{file};
  for (size_t i = layout.header; i < rows.size(); ++i) {
    std::vector<std::string>& cells = rows[i].cells;
    Row row{fmt::format("line {}", rows[i].line), {}};
    if (!rows[i].fault.empty()) sheet.refuse_row(row, rows[i].fault);
    // A spreadsheet may add empty columns.
    while (cells.size() > sheet.columns.size() && trim(cells.back()).empty()) cells.pop_back();
    if (i == layout.header) {
      if (i > 0) sheet.late_header = row.place;
      for (const std::string& name : cells) {
        if (sheet.find(name)) sheet.refuse_row(row, fmt::format("the header has '{}' twice", name));
        sheet.columns.push_back(trim(name).empty()
                                    ? fmt::format("column {}", sheet.columns.size() + 1)
                                    : std::string(trim(name)));
      }
      continue;
    }
    if (cells.size() != sheet.columns.size()) {
      sheet.refuse_row(row, fmt::format("the row has {}, and the header has {} ({})",
                                        plural(std::ssize(cells), "cell"), sheet.columns.size(),
                                        join(sheet.columns)));
    }
    for (std::string& cell : cells) row.cells.push_back({std::move(cell)});
    sheet.rows.push_back(std::move(row));
  }
  return sheet;
}

}  // namespace headway
