// A race as it is stored: who takes part, with what settings, and every run so far
// (docs/formats.md).
#pragma once

#include <map>
#include <string>
#include <vector>

#include "train/recipe.h"
#include "train/step.h"

namespace headway {

constexpr const char* kRaceFile = "race.json";
// These are drawn from it, and can be drawn again.
constexpr const char* kRunsFolder = "runs";
constexpr const char* kReportFile = "report.html";
constexpr const char* kResultsFile = "results.json";
constexpr const char* kResultsTable = "results.csv";
constexpr const char* kRunsTable = "runs.csv";

struct Entrant {
  std::string label;
  std::string architecture;  // its name
  std::string text;          // and its whole text, with every setting in it
  std::string tokenizer;     // as asked for
  int64_t vocab = 0;         // as asked for, or 0
  int64_t context = 0;
  Recipe recipe;  // at the full budget and the first seed

  int baseline = 0;      // the entrant that it is measured against; a baseline names itself
  int family = 0;        // which --arch it comes from
  std::string size;      // when scaling
  std::string inserted;  // when ablating: the change that it adds to entrant 0,
  std::string removed;   // or takes out of entrant 1

  std::map<std::string, std::string> facts;  // what a fair race would hold equal
  int64_t parameters = 0;
  double decode_seconds = 0;  // for each token
  double step_seconds = 0;    // a first estimate
};

struct Point {
  double seconds = 0;
  double steps = 0;
  double bits_per_byte = 0;
};

// Which run: rung r has the budget divided by 2^r.
struct Job {
  int entrant = 0;
  int seed = 0;  // counted from the recipe's
  int rung = 0;
  double rate_factor = 1;
  bool sweep = false;  // it only chooses the rate

  bool operator==(const Job&) const = default;
};

struct Run {
  Job job;
  bool diverged = false;  // then nothing below is set
  Point end{};            // scored on all the validation text
  double loss = 0;
  double test_bits_per_byte = 0;  // at the full budget, if there is a test text
  double step_seconds = 0;     // the mean, without the first; 0 if there were too few steps to tell
  std::vector<Point> curve{};  // each validation on the way
  Gauges gauges{};
  double yardstick = 0;  // see SteadyClock; 0 if it was timed by the wall
};

struct Race {
  std::vector<Entrant> entrants;
  int seeds = 3;
  int rungs = 3;
  int earlier_entrants = 0;  // that have had a chance already, in other races or with fewer seeds
  bool first_crossing = false;  // Primer's protocol, in place of the ladder
  bool sweep = false;
  bool scaling = false;
  std::string kind;       // of model
  Provenance provenance;  // stored with each recipe
  bool composes = false;  // see Model
  std::vector<std::string> text_fields;
  std::vector<std::string> test_files;
  std::string test_fingerprint;
  std::string hardware;
  std::vector<std::string> notes;

  std::vector<Run> runs;  // in the order that they were made
  bool finished = false;

  [[nodiscard]] const Run* find(int entrant, int seed, int rung) const;
  // The sweep has a seed of its own, so that a lucky run is not counted twice. Seeds that are added
  // later pass over it.
  [[nodiscard]] int sweep_seed() const;
  [[nodiscard]] std::string budget(int rung = 0) const;
};

// The entrant's recipe for one job.
Recipe recipe_for(const Race& race, const Job& job);

// As one rank tells them to the others.
std::string pack(const Race& race);
Race unpack_race(const std::string& bytes);
std::string pack(const Run& run);
Run unpack_run(const std::string& bytes);

void save_race(const fs::path& folder, const Race& race);
// Throws if the file is damaged or comes from a newer Headway.
Race load_race(const fs::path& folder);

}  // namespace headway
