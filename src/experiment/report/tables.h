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

// A sentence on the fastest entrant, and then one on each that the race cannot tell from its
// baseline. None without an interval.
std::vector<std::string> race_conclusions(const Race& race, const Analysis& analysis);

// Such as "-1.20% (-1.50% to -0.90%)", from logarithms.
std::string describe_change(const Interval& change);

// The terms of the race, in a sentence.
std::string describe_race(const Race& race);

// "-" for a figure that is not known.
std::string figure(double value, int decimals);

std::string to_text(const Table& table);

}  // namespace headway
