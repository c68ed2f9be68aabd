// Charts as inline SVG, with no script. Each gives a titled section, or nothing if it has no data.
#pragma once

#include <string>
#include <vector>

namespace headway::html {

struct Series {
  std::string name;
  std::vector<std::pair<double, double>> points{};
  bool joined = true;  // or else the points stand alone
};

// Series i has colour i, here and in `range_chart`.
std::string line_chart(const std::string& title, const std::string& x_label,
                       const std::string& y_label, const std::vector<Series>& series,
                       bool logarithmic_x = true);

struct RangeRow {
  std::string name;
  double value = 0;
  double low = 0;  // an end that is 0 or infinite runs to the edge
  double high = 0;
};

// With `ratios`, the axis is logarithmic and has a line at 1. Otherwise it starts at 0.
std::string range_chart(const std::string& title, const std::string& label,
                        const std::vector<RangeRow>& rows, bool ratios);

}  // namespace headway::html
