#include "experiment/search/record.h"

#include <algorithm>

namespace headway::search {

std::vector<int> finishers(const Search& search) {
  std::vector<int> places;
  for (int i = 0; i < std::ssize(search.candidates); ++i) {
    const Outcome& outcome = search.candidates[i].outcome;
    if (outcome.failure.empty() && std::ssize(outcome.scores) > search.settings.hurdles)
      places.push_back(i);
  }
  std::ranges::stable_sort(places, is_fitter,
                           [&](int i) -> const Candidate& { return search.candidates[i]; });
  return places;
}

std::string pattern_of(const Snapshot& snapshot) {
  std::string pattern;
  for (const BlockShares& shares : snapshot.blocks)
    pattern += "sf-"[std::ranges::max_element(shares) - shares.begin()];
  return pattern;
}

}  // namespace headway::search
