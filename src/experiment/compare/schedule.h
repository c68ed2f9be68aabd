// The order of a race's runs. It follows from the runs so far, so a race resumes from its file.
#pragma once

#include <optional>
#include <vector>

#include "experiment/compare/statistics.h"

namespace headway {

// The runs that are certain and not yet made. Entrants take turns, in an order that keeps changing.
std::vector<Job> planned_jobs(const Race& race);

// The runs that wait for the result of no other. After the planned ones come shorter runs, wherever
// a ladder began too late to show a crossing.
std::vector<Job> ready_jobs(const Race& race);

// The runs that so many ranks make at once: one for each rank in order, or none for it. None at all
// when the race is over. Those of one budget go together, so that they end together and meet the
// same load, and the entrants keep changing ranks.
std::vector<std::optional<Job>> next_round(const Race& race, int ranks);

// The factor on an entrant's rate that its sweep chose, or 1.
double chosen_rate_factor(const Race& race, int entrant);

// Nothing until all the planned runs of that seed are made.
std::optional<Curve> curve_of(const Race& race, int entrant, int seed);

// Who is measured against whom: each entrant against its baseline, and then, when ablating, the
// full model against each one that lacks a change.
struct Comparison {
  int baseline;
  int entrant;
};

std::vector<Comparison> comparisons_of(const Race& race);

}  // namespace headway
