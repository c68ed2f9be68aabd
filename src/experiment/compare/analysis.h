// What a race shows, whether or not it has finished. A figure that is not known yet is NaN.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "experiment/compare/clock.h"
#include "experiment/compare/statistics.h"

namespace headway {

// An entrant at the full budget. Figures are means over the seeds that did not diverge.
struct Standing {
  Speedup speedup;
  std::vector<double> by_seed;  // bits per byte
  double bits_per_byte = NAN;
  Interval bits_interval;
  Interval change;  // of the logarithm of that from the baseline's, seed by seed
  double test_bits_per_byte = NAN;
  double loss = NAN;
  double steps = NAN;
  double step_seconds = NAN;
  double rate = NAN;
  Gauges gauges;
  Curve curve;  // the mean of the seeds' curves
};

// In both, a speedup above 1 and a positive gain in perplexity mean that the change helps.
struct Change {
  std::string name;
  Speedup inserted;
  double inserted_gain = NAN;
  Speedup removed;
  double removed_gain = NAN;
};

// An architecture at its best size for each budget.
struct Frontier {
  std::string label;
  Curve curve;
  std::vector<std::string> sizes;
  PowerLaw law;
  Speedup factor;
};

struct Analysis {
  std::vector<Standing> standings;  // one for each entrant
  std::vector<Change> changes;
  std::vector<Frontier> frontiers;
  // The facts that are not the same for all, with each entrant's value.
  std::map<std::string, std::vector<std::string>> differences;
  Clock clock;
  std::vector<std::string> warnings;
};

Analysis analyse(const Race& as_timed);

// Of a finished race. Throws if one has no result.
void check_baselines(const Race& race, const Analysis& analysis);

}  // namespace headway
