// Undoes a winner's changes one at a time, to drop those that are not missed and weigh the rest.
#pragma once

#include "experiment/search/runner.h"
#include "experiment/search/spaces/designs.h"

namespace headway::search {

struct Pruned {
  Variant variant;
  std::vector<std::string> undone{};
  std::vector<Worth> kept{};
  std::vector<std::string> unweighed{};  // kept too, as there was no time for them
  double doubling = 0;  // what the winner's score gains from half the budget to all of it
};

// In about so many runs of the budget's length.
Pruned prune(Runner& runner, Designs& designs, Variant winner, int runs);

// How many of those must follow one another.
int pruning_rounds(int runs, int workers);

}  // namespace headway::search
