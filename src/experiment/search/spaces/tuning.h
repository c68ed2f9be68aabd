// Bayesian optimisation of the champion's settings, near the best that are known.
#pragma once

#include <set>

#include "experiment/search/spaces/designs.h"
#include "experiment/search/spaces/gaussian_process.h"

namespace headway::search {

class Tuner {
 public:
  // Keeps references.
  Tuner(const Search& search, Designs& designs);

  // False if nothing was accepted. The `running` candidates have no outcome yet.
  bool offer(const std::vector<Candidate>& running, RandomGenerator& random, const Accept& accept);

 private:
  [[nodiscard]] GridPoint point_of(const Design& design, int era) const;
  [[nodiscard]] GridPoint near(GridPoint centre, int changes, RandomGenerator& random) const;
  // The best first.
  std::vector<GridPoint> promising(const std::vector<Candidate>& running, RandomGenerator& random);
  std::vector<GridPoint> climb(const GridPoint& centre, double best, RandomGenerator& random) const;
  bool offer_point(const GridPoint& point, int parent, const Accept& accept);

  const Search& search_;
  Designs& designs_;
  const std::vector<Range>& ranges_;
  GaussianProcess model_;
  std::set<std::pair<int, GridPoint>> offered_;  // by champion; many are no model at all
  bool is_adapted_ = false;
};

}  // namespace headway::search
