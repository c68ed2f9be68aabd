// One short training run, as a worker is asked for it and as it answers.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace headway::search {

// Beyond any score; JSON has no infinity.
constexpr double kNoBar = 1e30;

struct Hurdle {
  double share = 0;  // of the budget
  double bar = kNoBar;
};

// What a step on one thread counts against a budget that is for several.
struct StepCharge {
  double share = 1;
  double added = 0;  // seconds, for the threads' meetings

  [[nodiscard]] double of(double seconds) const { return share * seconds + added; }
};

struct Trial {
  std::string architecture{};  // its whole text
  uint64_t seed = 0;
  double rate = 0;            // or 0 for the architecture's
  double seconds = 0;         // by the steady clock
  double yardstick = 0;       // see SteadyClock
  double deadline = 0;        // seconds by the wall, after which the worker is killed
  int64_t scored_tokens = 0;  // at the end, unless the text is cut to size already
  bool unseen = false;        // score on the half of the validation text that is kept for races
  std::vector<Hurdle> hurdles{};
  bool probe = false;  // at the end, test for leaks with the trained weights
  bool supernet = false;
  int threads = 1;  // that the budget is for
  StepCharge charge{};
  bool only_times = false;  // its steps, on that many threads; the other workers must be idle
  int yardstick_threads = 1;
};

// Of attention, feed-forward and nothing.
using BlockShares = std::array<double, 3>;

struct Snapshot {
  double done = 0;  // the share of the budget
  std::vector<BlockShares> blocks{};
};

struct Outcome {
  std::string failure{};         // empty if there was none
  std::vector<double> scores{};  // bits per byte at each hurdle that it reached, and at the end
  double loss = 0;
  int64_t steps = 0;
  double step_seconds = 0;   // as they were charged
  double count_seconds = 0;  // the same
  double yardstick = 0;      // what it took in this run
  double token_seconds = 0;  // to score one
  double busy_seconds = 0;   // in steps and scoring, by the wall
  std::vector<Snapshot> history{};
  bool ended = true;  // or else this is news of a supernet on its way
};

// A failure's kind is what stands before its colon.
inline std::string kind_of_failure(const Outcome& outcome) {
  return outcome.failure.substr(0, outcome.failure.find(':'));
}

// Whether it would come out the same again. Any other failure may be the machine's fault.
inline bool is_settled(const Outcome& outcome) {
  return outcome.failure.empty() || kind_of_failure(outcome) == "diverged";
}

}  // namespace headway::search
