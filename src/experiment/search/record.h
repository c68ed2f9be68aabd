// A search as its journal holds it: its settings, everything that it has tried, and what it found.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/search/genome.h"
#include "experiment/search/trial.h"

namespace headway::search {

constexpr const char* kJournalFile = "search.sqlite";
constexpr const char* kBestFile = "best.arch";
// The seed as a model without weights, and the text as tokens. Workers read nothing else.
constexpr const char* kSeedFolder = "seed";
constexpr const char* kTrainTokensFile = "train.tokens";
constexpr const char* kValidTokensFile = "valid.tokens";
// The races that choose a winner, and that confirm it.
constexpr const char* kFinalistsFolder = "finalists";
constexpr const char* kFinalFolder = "final";

struct SearchConfig {
  std::string method{};          // "evolution", "random" or "par"
  std::string seed{};            // the architecture's name
  std::string train_flags{};     // that `train` needs beside best.arch
  double seconds = 0;            // of the whole search
  double proxy_seconds = 0;      // of a candidate's run; a race has twice that
  double confirmation_runs = 0;  // of that length, that confirming may take
  int seeds = 3;                 // of a race
  double rate = 0;

  bool random_start = false;
  bool tunes_rate = true;
  int population = 0;
  int tournament = 0;
  int hurdles = 0;
  int64_t fewest_parameters = 0;
  int64_t most_parameters = 0;

  std::vector<double> penalties{};  // PAR's, in nats for the whole of the seed's latency
  double attention_latency = 0;     // seconds that a block adds to a token's decoding
  double feed_forward_latency = 0;

  // Of the seed, as measured at the start.
  double yardstick = 0;
  double step_seconds = 0;
  double token_seconds = 0;
};

struct Candidate {
  int parent = -1;  // its place among the candidates, of which the first is the seed
  std::string mutation{};
  std::string hash{};
  std::string genome{};  // a JSON patch on the seed's
  int64_t parameters = 0;
  double seconds = 0;  // into the search, when it was judged
  Outcome outcome{};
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
  std::vector<std::string> races{};  // their folders
};

struct SearchState {
  std::string phase;
  bool explored = false;  // nothing is left but confirmation
  bool finished = false;
  double seconds = 0;         // spent so far
  double worker_seconds = 0;  // that, times the workers
  double busy_seconds = 0;    // of those, in training and validation
  int64_t refused = 0;        // mutants that were no causal model of the right size
  int64_t repeated = 0;       // mutants whose graph had been tried
  std::vector<Supernet> supernets;
  Findings findings;  // once it has finished
};

struct Search : SearchState {
  SearchConfig settings;
  std::vector<Candidate> candidates;
};

// The candidates that passed every hurdle, the fittest first.
std::vector<int> finishers(const Search& search);

// Each block's likeliest choice: 's', 'f', or '-' for nothing.
std::string pattern_of(const Snapshot& snapshot);

// The JSON that workers are spoken to in, and that the journal holds (docs/formats.md).
// For a Trial, an Outcome, a Genome, or a Search without its candidates. The text is one line.
template <typename Value>
std::string to_stored(const Value& value);
// Throws InputError if the text is not such a value.
template <typename Value>
Value from_stored(const std::string& text);

std::string to_patch(const Genome& seed, const Genome& genome);
Genome from_patch(const Genome& seed, const std::string& patch);

}  // namespace headway::search
