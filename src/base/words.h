// Quantities and names as people read and type them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace headway {

std::string format_bytes(double bytes);       // 1.5 MB
std::string format_count(double count);       // 804k
std::string format_duration(double seconds);  // 1m05s
// To so many significant digits. It prints as 25300 or 100, where %g gives 2.53e+04 or 1e+02.
double round_to_digits(double value, int digits);

// "1 step", "2 steps".
std::string plural(int64_t count, std::string_view noun);

// "90", "90s", "5m", "1.5h", "1h30m" or "2d", in seconds.
double parse_duration(std::string_view text);

// Those that spaces stand between.
std::vector<std::string> words_of(std::string_view text);
std::string join(const std::vector<std::string>& words, std::string_view separator = ", ");
std::string replace_all(std::string text, std::string_view from, std::string_view to);

// Quoted if need be, and with an apostrophe before what a spreadsheet would take for a formula. A
// number is none.
std::string csv_cell(const std::string& text);

// As one word of a shell command, which no program takes for a flag.
std::string shell_path(const std::string& path);

// The known name that `name` most likely misspells, or an empty string.
std::string closest_name(std::string_view name, const std::vector<std::string>& known);

}  // namespace headway
