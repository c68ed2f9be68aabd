// Who takes part in a race, and with what settings. None of this needs the text.
#pragma once

#include "experiment/compare/compare.h"

namespace headway {

struct Candidate {
  Entrant entrant;  // with its label and its place in the race
  Architecture architecture;
  TrainRequest request;  // with its own settings
};

// Whether an entrant that leaves it open gets its baseline's value.
bool is_shared_size(const std::string& name);

// The preset or the file in an --arch.
std::string architecture_name(const std::string& entrant);
// Whether an entrant may have a value of its own.
inline bool is_entrants_own(const Setting& setting) {
  return setting.travels() || setting.name == "precision" || setting.name == "accumulate";
}

// Fixes the sizes of an architecture that sizes itself, and writes in the settings that it chose.
using Sizer = std::function<Architecture(const Architecture&, const TrainRequest&)>;

// Parses each entrant, adds those that ablating or scaling calls for, and gives each the size and
// the recipe of its baseline, where it has none of its own. What that overrides is added to
// `notes`. The `implied` settings go first, to the entrants that have them.
std::vector<Candidate> list_candidates(const CompareOptions& options,
                                       const std::vector<std::string>& implied, const Sizer& sizer,
                                       std::vector<std::string>& notes);

// Sparse tables are left out: they cost no time.
int64_t dense_parameters(const Architecture& architecture, const Sizes& sizes);

// Sets `hidden` so that the dense parameters come closest to `wanted`. False if it has no `hidden`.
bool match_parameters(Architecture& architecture, const Sizes& sizes, int64_t wanted);

}  // namespace headway
