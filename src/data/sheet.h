// A user's labelled file as rows under named columns, whatever form it was saved in.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace headway {

// One text, or those of a JSON list. None if a record lacks the field.
using Cell = std::vector<std::string>;

struct Row {
  std::string place;  // such as "line 12"
  std::vector<Cell> cells;
};

struct Sheet {
  std::string file;
  std::vector<std::string> columns{};
  std::vector<Row> rows{};
  std::string benchmark{};    // whose own layout the file has, if any
  std::string late_header{};  // its place, if what is above it was passed over

  // By name, whatever its case and the spaces around it.
  [[nodiscard]] std::optional<size_t> find(std::string_view column) const;
  // Also by its number from 1. Throws, with the columns that there are.
  [[nodiscard]] size_t require(std::string_view column) const;
  [[noreturn]] void refuse_row(const Row& row, std::string_view why) const;
};

// What names and labels are compared by: in lower case, with single spaces between words, and 1
// for 1.0.
std::string key_of(std::string_view name);

// The place of the column that `name` counts to from 1, if it does.
std::optional<size_t> numbered_column(std::string_view name, size_t columns);

// CSV, TSV, JSON Lines, JSON, or a text to a line. A header is known by the `likely` names in it.
Sheet read_sheet(const std::string& path, const std::vector<std::string>& likely,
                 const std::string& encoding = "");

}  // namespace headway
