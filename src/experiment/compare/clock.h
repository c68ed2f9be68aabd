// The machine's speed over a race. All of an entrant's steps do the same work, so any change in
// their time is the machine's.
#pragma once

#include <vector>

#include "experiment/compare/race.h"

namespace headway {

struct Clock {
  std::vector<std::vector<double>>
      paces;           // for each entrant, the logarithm of each run's step time
  double noise = 0;    // their deviation from run to run
  double degrees = 0;  // of freedom, behind that
  double drift = 0;    // how much slower the slowest third of the race ran than the fastest

  [[nodiscard]] bool drifted() const;
  // The standard error of the difference between two entrants' mean paces.
  [[nodiscard]] double error(int first, int second) const;
};

Clock measure_clock(const Race& race);

// `race` with each run's times scaled to its entrant's mean pace. A run that met a slow minute took
// fewer steps, and is then plotted at the time that those usually take.
Race at_even_pace(Race race, const Clock& clock);

}  // namespace headway
