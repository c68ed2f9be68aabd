#include "cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/fail.h"
#include "base/json.h"

namespace headway::cli {
namespace {

size_t lines_drawn = 0;
bool silenced = false;

bool is_terminal() {
  static const bool terminal = [] {
    const char* const kind = std::getenv("TERM");
    return ::isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
  }();
  return terminal;
}

winsize terminal_size() {
  winsize size{};
  const bool known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return known ? size : winsize{24, 80, 0, 0};
}

// Replaces the bar, if one is drawn. A failure here must never end a run.
void write_status(const std::string& text) {
  std::string erasure;
  for (; lines_drawn > 0; --lines_drawn) erasure += lines_drawn > 1 ? "\r\x1B[K\x1B[A" : "\r\x1B[K";
  std::fputs((erasure + text).c_str(), stderr);
}

}  // namespace

void silence_console() { silenced = true; }

void print_result(std::string_view text) {
  if (silenced) return;
  write_status("");
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output");
  }
}

void print_json(const nlohmann::ordered_json& result) { print_result(json_line(result)); }

void print_note(std::string_view topic, std::string_view text) {
  if (!silenced) write_status(fmt::format("{:<11} {}\n", topic, text));
}

void print_cue(std::string_view cue) { write_status(std::string(cue)); }

void print_error(std::string_view message) { write_status(fmt::format("headway: {}\n", message)); }

ProgressBar::~ProgressBar() { write_status(""); }

bool ProgressBar::due() const {
  return !silenced && since_shown_.seconds() >= (is_terminal() ? 0.1 : 10);
}

void ProgressBar::show(double done, std::string_view detail,
                       const std::vector<std::string>& below) {
  since_shown_.lap();
  const std::string text = fmt::format("{:3.0f}%  {}", 100 * done, detail);
  if (!is_terminal()) return print_note("progress", text);
  const winsize size = terminal_size();
  const int columns = size.ws_col - 1;
  const int cells = std::clamp(columns - static_cast<int>(text.size()) - 3, 0, 30);
  const int filled = static_cast<int>(std::lround(done * cells));
  const std::string bar =
      cells < 5 ? "" : fmt::format("[{:<{}}] ", std::string(filled, '#'), cells);
  std::string lines = (bar + text).substr(0, columns);
  const size_t extra = std::min<size_t>(below.size(), std::max(size.ws_row - 2, 0));
  for (size_t i = 0; i < extra; ++i) lines += "\n" + below[i].substr(0, columns);
  write_status(lines);
  lines_drawn = 1 + extra;
}

}  // namespace headway::cli
