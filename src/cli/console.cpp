#include "cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/fail.h"

namespace headway::cli {
namespace {

bool bar_is_drawn = false;

bool is_terminal() {
  static const bool terminal = [] {
    const char* const kind = std::getenv("TERM");
    return ::isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
  }();
  return terminal;
}

int terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// Replaces the bar, if one is drawn. A failure here must never end a run.
void write_status(const std::string& text) {
  std::fputs(((std::exchange(bar_is_drawn, false) ? "\r\x1B[K" : "") + text).c_str(), stderr);
}

}  // namespace

void print_result(std::string_view text) {
  write_status("");
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output");
  }
}

void print_json(const nlohmann::ordered_json& result) {
  print_result(result.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void print_note(std::string_view topic, std::string_view text) {
  write_status(fmt::format("{:<11} {}\n", topic, text));
}

void print_error(std::string_view message) { write_status(fmt::format("headway: {}\n", message)); }

ProgressBar::~ProgressBar() { write_status(""); }

bool ProgressBar::due() const { return since_shown_.seconds() >= (is_terminal() ? 0.1 : 10); }

void ProgressBar::show(double done, std::string_view detail) {
  since_shown_.lap();
  const std::string text = fmt::format("{:3.0f}%  {}", 100 * done, detail);
  if (!is_terminal()) return print_note("progress", text);
  const int columns = terminal_columns() - 1;
  const int cells = std::clamp(columns - static_cast<int>(text.size()) - 3, 0, 30);
  const int filled = static_cast<int>(std::lround(done * cells));
  const std::string bar =
      cells < 5 ? "" : fmt::format("[{:<{}}] ", std::string(filled, '#'), cells);
  write_status((bar + text).substr(0, columns));
  bar_is_drawn = true;
}

}  // namespace headway::cli
