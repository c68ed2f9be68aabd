// A search as its journal holds it: its settings, everything that it has tried, and what it found.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "experiment/search/spaces/genome.h"
#include "experiment/search/spaces/parts.h"
#include "experiment/search/spaces/ranges.h"
#include "experiment/search/workers/trial.h"

namespace headway::search {

constexpr const char* kJournalFile = "search.sqlite";
constexpr const char* kBestFile = "best.arch";
// The races at the budget and at four times that. Version 1 had one among its finalists.
constexpr const char* kFinalFolder = "final";
constexpr const char* kLongerFolder = "longer";
constexpr const char* kFinalistsFolder = "finalists";

constexpr const char* kSettingsSpace = "settings";
constexpr const char* kPartsSpace = "parts";
constexpr const char* kPrimitivesSpace = "primitives";

// The defaults here are what a journal of version 1 means by leaving a field out.
struct SearchConfig {
  std::string method{};          // "evolution", "random" or "par"
  std::string seed{};            // the architecture's name
  std::string presets{};         // that it is or extends, as `extends` lists them
  std::string train_flags{};     // that `train` needs beside best.arch
  double seconds = 0;            // of the whole search
  double proxy_seconds = 0;      // of a candidate's run, which for evolution is the user's budget
  int threads = 1;               // that those seconds are on
  double confirmation_runs = 0;  // of that length, that confirming may take
  int seeds = 3;                 // of a race, at least
  int earlier_entrants = 0;  // that were raced on the unseen text before the search was extended
  double rate = 0;           // or 0, if each candidate has its own

  std::vector<std::string> spaces = {kPrimitivesSpace};
  std::vector<int64_t> vocabularies{};  // that the text is prepared for, beside the seed's
  bool random_start = false;
  bool tunes_rate = true;
  int population = 0;
  int tournament = 0;
  int hurdles = 0;
  int64_t fewest_parameters = 0;  // or 0, for a limit that follows the champion's size
  int64_t most_parameters = 0;
  bool limits_count_tables = true;  // as in a Space

  std::vector<double> penalties{};  // PAR's, in nats for the whole of the seed's latency
  double attention_latency = 0;     // seconds that a block adds to a token's decoding
  double feed_forward_latency = 0;

  // Of the seed, as measured at the start.
  double yardstick = 0;
  double step_seconds = 0;  // on a worker's one thread
  double token_seconds = 0;
  StepCharge charge{};
  double noise = 0;     // the deviation of the logarithm of its score, from seed to seed
  double doubling = 0;  // how much that logarithm falls with twice the time

  [[nodiscard]] bool searches(const char* space) const {
    return std::ranges::count(spaces, space) > 0;
  }
  [[nodiscard]] double race_seconds() const { return (method == "par" ? 2 : 1) * proxy_seconds; }
  // That the seed takes in a candidate's run.
  [[nodiscard]] double seed_steps() const { return proxy_seconds / charge.of(step_seconds); }
  // Whether more time is of no clear use, so that only the loss can be improved.
  [[nodiscard]] bool is_saturated() const { return doubling <= 1.5 * noise; }
};

// What the spaces of settings and parts hold.
struct Choices {
  std::vector<Range> ranges{};
  std::vector<Part> parts{};
};

// A choice from those.
struct Design {
  std::vector<size_t> parts{};  // later ones override earlier ones
  Assignments settings{};

  auto operator<=>(const Design&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Candidate {
  int parent = -1;  // its place among the candidates, of which the first is the seed
  std::string mutation{};
  std::string hash{};
  std::string genome{};  // a JSON patch on the seed's
  int64_t parameters = 0;
  double seconds = 0;  // into the search, when it was judged
  Outcome outcome{};
  std::string space = kPrimitivesSpace;  // that proposed it
  int champion = 0;                      // at that time
  Design design{};
};

// Whether it got further, or as far with a lower score. Neither may have failed.
inline bool is_fitter(const Candidate& a, const Candidate& b) {
  const std::vector<double>& first = a.outcome.scores;
  const std::vector<double>& second = b.outcome.scores;
  return first.size() != second.size() ? first.size() > second.size()
                                       : first.back() < second.back();
}

struct Supernet {
  double penalty = 0;
  Outcome outcome{};
};

struct Worth {
  std::string change{};
  double loss_without = 0;  // how much the logarithm of the winner's score rises
};

struct Findings {
  std::string file{};        // the text of best.arch
  std::string difference{};  // from the seed; empty if that is returned
  std::string summary{};
  int winner = 0;  // among the candidates
  double speedup = 1;
  double low = 1;
  double high = 1;
  std::string verdict = "no difference";
  std::vector<std::string> pruned{};
  std::vector<Worth> kept{};
  std::vector<std::string> unweighed{};
  double doubling = 0;               // as the seed's, but the winner's from half the budget
  std::vector<std::string> races{};  // their folders
};

struct SearchState {
  std::string phase;
  bool explored = false;  // nothing is left but confirmation
  bool raced = false;     // on the unseen text, since it was last extended
  bool finished = false;
  double seconds = 0;                // spent so far
  double worker_seconds = 0;         // that, times the workers
  double busy_seconds = 0;           // of those, in training and validation
  int64_t refused = 0;               // proposals that were no causal model of the right size
  int64_t repeated = 0;              // proposals that had been tried
  std::vector<int> champions = {0};  // one after another; see champions.h
  std::map<int, std::vector<double>> retests;  // by candidate: its scores on further seeds
  std::vector<Supernet> supernets;
  Findings findings;  // once it has finished
};

struct Search : SearchState {
  SearchConfig settings;
  std::vector<Candidate> candidates;
};

// Whether it passed every hurdle, and did not fail.
bool has_finished(const Search& search, const Candidate& candidate);
// Those that have, the fittest first.
std::vector<int> finishers(const Search& search);

// Each block's likeliest choice: 's', 'f', or '-' for nothing.
std::string pattern_of(const Snapshot& snapshot);

// The JSON that workers are spoken to in, and that the journal holds (docs/formats.md).
// For a Trial, an Outcome, a Genome, Choices, a Search without its candidates, or what a Candidate
// has after its outcome. The text is one line.
template <typename Value>
std::string to_stored(const Value& value);
// Throws InputError if the text is not such a value.
template <typename Value>
Value from_stored(const std::string& text);

std::string to_patch(const Genome& seed, const Genome& genome);
Genome from_patch(const Genome& seed, const std::string& patch);

}  // namespace headway::search
