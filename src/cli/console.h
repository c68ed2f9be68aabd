// All printing: results on standard output, and everything else on standard error.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/machine.h"

namespace headway::cli {

// From now on, only errors are printed.
void silence_console();

// Throws if the result cannot be written.
void print_result(std::string_view text);
void print_json(const nlohmann::ordered_json& result);

void print_note(std::string_view topic, std::string_view text);
// Asks for a line at the terminal.
void print_cue(std::string_view cue);
void print_error(std::string_view message);

// A line that is redrawn in place on a terminal. Anywhere else it is printed every ten seconds.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Whether it is time to `show` again.
  [[nodiscard]] bool due() const;
  // Only a terminal shows the lines `below`.
  void show(double done, std::string_view detail, const std::vector<std::string>& below = {});

 private:
  Stopwatch since_shown_;
};

}  // namespace headway::cli
