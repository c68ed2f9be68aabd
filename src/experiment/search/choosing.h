// What a new search may change: its spaces, and what each of them holds.
#pragma once

#include "experiment/search/planning.h"
#include "experiment/search/spaces/space.h"

namespace headway::search {

struct PlannedSpaces {
  Choices choices;
  std::optional<Space> primitives;
  std::vector<SeedText> texts;  // the seed's, then one for each other vocabulary
};

// What the user's flags fix stays fixed. A space with nothing in it is taken out of the settings,
// or refused if it was asked for.
PlannedSpaces plan_spaces(const SearchOptions& options, const PlannedSeed& seed,
                          SearchConfig& settings, Logger& logger);

}  // namespace headway::search
