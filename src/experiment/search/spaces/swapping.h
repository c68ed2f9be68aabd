// Which part to try on the champion next.
#pragma once

#include "experiment/search/spaces/designs.h"
#include "experiment/search/spaces/random.h"

namespace headway::search {

class Swapper {
 public:
  // Keeps references.
  Swapper(const Search& search, Designs& designs) : search_(search), designs_(designs) {}

  // Each part once, in order. One that beat an earlier champion goes first, and the others come
  // again once the champion has changed much. False if nothing was accepted.
  bool offer(RandomGenerator& random, const Accept& accept);

 private:
  bool offer_parts(const std::vector<size_t>& parts, int parent, const Accept& accept);

  const Search& search_;
  Designs& designs_;
  std::map<size_t, int> offered_to_;  // by part: the champion that it was last offered to
};

}  // namespace headway::search
