// The options of labelled files, races and searches, beside the training settings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace headway {
inline namespace v1 {

// The columns of a labelled file. Whatever is empty is detected.
struct ColumnOptions {
  std::string task{};  // a benchmark
  std::vector<std::string> texts{};
  std::vector<std::string> choices{};
  std::string label{};
  std::string answer{};
  std::string encoding{};  // of the file, as iconv names it; none means UTF-8
  std::string
      learn{};  // for fine-tuning, what the label is: a "class", a "score" or several "labels"
};

struct RaceSettings {
  std::vector<std::string> entrants{};  // NAME or FILE, then optionally :KEY=VALUE,...
  std::optional<int> seeds{};           // 3. With `resume`, a higher number adds seeds
  int rungs = 3;
  std::string protocol = "ladder";  // or "first-crossing"
  bool own_settings = false;        // entrants keep their own size and recipe
  bool match_parameters = false;
  bool sweep = false;  // of the learning rate
  bool ablate = false;
  std::vector<std::string> changes{};  // to ablate; none means all
  bool scaling = false;
  std::vector<std::string> sizes{};  // to scale over, each KEY=VALUE,...; none means three widths
};

// Whatever is absent is chosen.
struct SearchSettings {
  std::optional<double> for_seconds{};    // the budget that the winner will be trained with
  std::optional<double> proxy_seconds{};  // in place of that: of one run, on one thread
  int seeds = 3;                          // of a race, at least

  // For evolution.
  std::vector<std::string> spaces{};  // "settings", "parts" and "primitives"; none means all
  std::vector<std::string> parts{};   // architecture files to take parts from, beside the presets
  bool random_start = false;
  std::optional<int> population{};
  std::optional<int> tournament{};
  std::optional<int> hurdles{};
  std::optional<int64_t> fewest_parameters{};
  std::optional<int64_t> most_parameters{};

  std::vector<double> penalties{};  // on latency, for PAR: a supernet for each
};

}  // namespace v1
}  // namespace headway
