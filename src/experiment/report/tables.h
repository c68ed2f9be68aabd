// A race's results as tables of text.
#pragma once

#include <string>
#include <vector>

#include "experiment/compare/analysis.h"

namespace headway {

struct Table {
  std::string title;
  std::vector<std::vector<std::string>> rows;  // the first is the header
  std::string caption{};
};

// The standings come first.
std::vector<Table> race_tables(const Race& race, const Analysis& analysis);

// The terms of the race, in a sentence.
std::string describe_race(const Race& race);

// "-" for a figure that is not known.
std::string figure(double value, int decimals);

std::string to_text(const Table& table);

}  // namespace headway
