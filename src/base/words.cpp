#include "base/words.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>
#include <sstream>

#include "base/fail.h"
#include "base/unicode.h"

namespace headway {
namespace {

std::string with_prefix(double value, std::string_view gap) {
  constexpr std::string_view kPrefixes = "kMGTPE";
  size_t power = 0;
  for (; value >= 999.5 && power < kPrefixes.size(); ++power) value /= 1000;
  if (power == 0) return fmt::format("{:.0f}{}", value, gap);
  return fmt::format("{:.3g}{}{}", value, gap, kPrefixes[power - 1]);
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string format_bytes(double bytes) { return with_prefix(bytes, " ") + "B"; }
std::string format_count(double count) { return with_prefix(count, ""); }

double round_to_digits(double value, int digits) {
  return std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr);
}

std::string plural(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_duration(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.1f}s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

double parse_duration(std::string_view text) {
  const std::map<std::string_view, double> units = {
      {"", 1}, {"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  double seconds = 0;
  std::string_view rest = text;
  while (!rest.empty()) {
    double amount = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), amount);
    const std::string_view after(end, rest.end());
    const std::string_view unit = after.substr(0, after.find_first_of("0123456789"));
    // In "1h30" the unit of 30 is anyone's guess.
    const bool ambiguous = unit.empty() && rest.size() != text.size();
    if (error != std::errc() || amount < 0 || !units.contains(unit) || ambiguous) break;
    seconds += amount * units.at(unit);
    rest = after.substr(unit.size());
  }
  if (!rest.empty() || !(seconds > 0 && seconds < 1e10)) {
    refuse("'{}' is not a length of time; write one like 90s, 5m or 1h30m", text);
  }
  return seconds;
}

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  return fmt::to_string(fmt::join(words, separator));
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string closest_name(std::string_view name, const std::vector<std::string>& known) {
  std::string best;
  size_t best_distance = std::min<size_t>(3, (name.size() + 2) / 3) + 1;
  for (const std::string& candidate : known) {
    const size_t distance = edit_distance(name, candidate);
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string shell_path(const std::string& path) {
  const std::string word = path.starts_with('-') ? "./" + path : path;
  const bool is_plain = std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-+.,/:@").find(static_cast<char>(c)) != std::string_view::npos;
  });
  return is_plain ? word : "'" + replace_all(word, "'", R"('\'')") + "'";
}

std::string csv_cell(const std::string& text) {
  std::string cell = replace_invalid_utf8(text);
  const size_t start = cell.find_first_not_of(' ');
  const auto is_number = [&] {
    double number = 0;
    const char* const end = cell.data() + cell.size();
    return cell.find_first_of("0123456789") != std::string::npos &&
           std::from_chars(&cell[start + (cell[start] == '+' ? 1 : 0)], end, number).ptr == end;
  };
  if (start != std::string::npos && !is_number() &&
      std::string_view("=+-@\t\r\n").find(cell[start]) != std::string_view::npos)
    cell.insert(0, "'");
  if (cell.find_first_of(",;\"\t\r\n") == std::string::npos) return cell;
  return '"' + replace_all(cell, "\"", "\"\"") + '"';
}

}  // namespace headway
