#include "experiment/report/charts.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/unicode.h"
#include "experiment/report/page.h"

namespace headway::html {
namespace {

constexpr double kWidth = 500;

// Maps values to pixels.
class Axis {
 public:
  Axis(bool logarithmic, double from, double to)
      : logarithmic_(logarithmic), from_(from), to_(to) {}

  [[nodiscard]] bool can_show(double value) const { return std::isfinite(along(value)); }
  [[nodiscard]] bool empty() const { return low_ > high_; }

  void cover(double value) {
    if (!can_show(value)) return;
    low_ = std::min(low_, along(value));
    high_ = std::max(high_, along(value));
  }

  double operator()(double value) const {
    return from_ + (to_ - from_) *
                       std::clamp((along(value) - low_ + margin()) / (high_ - low_ + 2 * margin()),
                                  0.0, 1.0);
  }

  // Round values, from about three to seven of them.
  [[nodiscard]] std::vector<double> ticks() const {
    const auto value_at = [&](double place) { return logarithmic_ ? std::pow(10, place) : place; };
    const double first = value_at(low_ - margin());
    const double last = value_at(high_ + margin());
    std::vector<double> values;
    if (logarithmic_ && high_ - low_ > 0.7) {
      for (int power = static_cast<int>(std::floor(low_)); power <= high_ + 1; ++power) {
        for (const int digit : {1, 2, 5}) {
          if (digit == 1 || high_ - low_ < 2.3) values.push_back(digit * std::pow(10, power));
        }
      }
    } else {
      double step = std::pow(10, std::floor(std::log10((last - first) / 7)));
      for (const double factor : {2.0, 2.5, 2.0}) step *= (last - first) / step > 7 ? factor : 1;
      for (int i = 0; i < 9; ++i) values.push_back((std::floor(first / step) + i) * step);
    }
    std::erase_if(values, [&](double value) { return value < first || value > last; });
    return values;
  }

 private:
  [[nodiscard]] double along(double value) const {
    return logarithmic_ ? std::log10(value) : value;
  }
  [[nodiscard]] double margin() const { return high_ > low_ ? (high_ - low_) / 25 : 0.1; }

  bool logarithmic_;
  double from_;
  double to_;
  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
};

std::string colour(size_t series) { return fmt::format("var(--c{})", series % 10); }

std::string line(double x1, double y1, double x2, double y2, const std::string& attributes) {
  return fmt::format(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" {}/>)", x1, y1, x2,
                     y2, attributes);
}

std::string label_at(double x, double y, const char* anchor, const std::string& text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escape(text));
}

std::string dot(double x, double y, size_t series, const std::string& tip) {
  return fmt::format(
      R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="{}"><title>{}</title></circle>)", x, y,
      colour(series), escape(tip));
}

std::string x_axis(const Axis& x, double top, double bottom, double middle,
                   const std::string& label) {
  std::string svg;
  for (const double tick : x.ticks())
    svg += line(x(tick), top, x(tick), bottom, R"(class="grid")") +
           label_at(x(tick), bottom + 15, "middle", fmt::format("{:.6g}", tick));
  return svg + label_at(middle, bottom + 33, "middle", label);
}

std::string section(const std::string& title, double height, const std::string& svg,
                    const std::string& below = "") {
  return fmt::format(
      "<section><h2>{0}</h2><svg role=\"img\" aria-label=\"{0}\" viewBox=\"0 0 {1} "
      "{2}\">{3}</svg>{4}</section>\n",
      escape(title), kWidth, height, svg, below);
}

}  // namespace

std::string line_chart(const std::string& title, const std::string& x_label,
                       const std::string& y_label, const std::vector<Series>& series,
                       bool logarithmic_x) {
  constexpr double kLeft = 44;
  constexpr double kTop = 22;
  constexpr double kBottom = 280;
  Axis x(logarithmic_x, kLeft, kWidth - 12);
  Axis y(false, kBottom, kTop);
  for (const Series& one : series) {
    for (const auto& [across, up] : one.points) {
      x.cover(across);
      y.cover(up);
    }
  }
  if (x.empty() || y.empty()) return "";
  std::string svg =
      x_axis(x, kTop, kBottom, (kLeft + kWidth) / 2, x_label) + label_at(0, 12, "start", y_label);
  for (const double tick : y.ticks())
    svg += line(kLeft, y(tick), kWidth - 12, y(tick), R"(class="grid")") +
           label_at(kLeft - 6, y(tick) + 4, "end", fmt::format("{:.6g}", tick));
  std::string key;
  for (size_t i = 0; i < series.size(); ++i) {
    std::string path;
    for (const auto& [across, up] : series[i].points) {
      if (!x.can_show(across) || !y.can_show(up)) continue;
      if (series[i].joined) path += fmt::format("{:.1f},{:.1f} ", x(across), y(up));
      if (series[i].points.size() <= 20) {
        svg += dot(x(across), y(up), i,
                   fmt::format("{}: {:.4f} at {:.4g}", series[i].name, up, across));
      } else if (!series[i].joined) {
        svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="1.5" fill="{}" opacity=".5"/>)",
                           x(across), y(up), colour(i));
      }
    }
    // Colours repeat after ten series, and dashes tell those apart.
    svg += fmt::format(
        R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.8" stroke-dasharray="{}"/>)",
        path, colour(i), i < 10 ? "none" : "5 3");
    key += fmt::format(R"(<span><b style="color:{}">{}</b> {}</span>)", colour(i),
                       i < 10 ? "&#9679;" : "- -", escape(series[i].name));
  }
  return section(title, kBottom + 40, svg, "<div class=\"key\">" + key + "</div>");
}

std::string range_chart(const std::string& title, const std::string& label,
                        const std::vector<RangeRow>& rows, bool ratios) {
  constexpr double kLeft = 160;
  constexpr double kRow = 24;
  constexpr size_t kLongestName = 26;
  if (std::ranges::none_of(rows, [](const RangeRow& row) { return std::isfinite(row.value); }))
    return "";
  Axis x(ratios, kLeft, kWidth - 12);
  x.cover(ratios ? 1 : 0);
  for (const RangeRow& row : rows) {
    for (const double value : {row.value, row.low, row.high}) x.cover(value);
  }
  const double bottom = kRow * static_cast<double>(rows.size());
  std::string svg = x_axis(x, 0, bottom, (kLeft + kWidth) / 2, label);
  if (ratios) svg += line(x(1), 0, x(1), bottom, "stroke=\"var(--soft)\"");
  for (size_t i = 0; i < rows.size(); ++i) {
    const RangeRow& row = rows[i];
    const double y = kRow * (static_cast<double>(i) + 0.5);
    const size_t cut = row.name.size() > kLongestName
                           ? character_boundary(row.name, row.name.size() - kLongestName + 2)
                           : 0;
    svg += label_at(kLeft - 8, y + 4, "end", (cut > 0 ? "\u2026" : "") + row.name.substr(cut));
    if (!x.can_show(row.value)) continue;
    svg += line(x(row.low), y, x(row.high), y,
                fmt::format(R"(stroke="{}" stroke-width="2")", colour(i)));
    svg += dot(x(row.value), y, i, fmt::format("{}: {:.3g}", row.name, row.value));
  }
  return section(title, bottom + 40, svg);
}

}  // namespace headway::html
