// Regression on a grid, from few and noisy values (Rasmussen and Williams, 2006).
//
// The kernel is a Matern 5/2 for each axis, with a length of its own. Their sum learns what each
// setting does alone from very few trials, and their product learns how settings interact.
#pragma once

#include <vector>

#include "experiment/search/spaces/random.h"

namespace headway::search {

using GridPoint = std::vector<int>;

class GaussianProcess {
 public:
  struct Prediction {
    double mean = 0;
    double deviation = 0;
  };

  // Along an axis that is not `ordered`, any two places are equally far apart.
  explicit GaussianProcess(std::vector<bool> ordered);

  // The values should have a mean of about 0 and a deviation of about 1.
  void observe(std::vector<GridPoint> points, std::vector<double> values);
  // Tries so many changes to the lengths and variances, and keeps those that make them likelier.
  void adapt(int tries, RandomGenerator& random);

  [[nodiscard]] Prediction predict(const GridPoint& point) const;

 private:
  [[nodiscard]] double kernel(const GridPoint& a, const GridPoint& b) const;
  // Gives the log posterior of the hyperparameters, but for a constant.
  double factorise();
  // In place, with the lower factor.
  void solve(std::vector<double>& column) const;

  std::vector<bool> ordered_;
  std::vector<double>
      logs_;  // of each axis's length, then of the sum's, product's and noise's variance
  std::vector<double> priors_;
  std::vector<GridPoint> points_;
  std::vector<double> values_;

  std::vector<std::vector<double>> likeness_;  // [axis, distance]
  double sum_variance_ = 0;
  double product_variance_ = 0;
  std::vector<std::vector<double>> factor_;  // Cholesky's, by rows
  std::vector<double> whitened_;             // the values, solved with it
};

// How far below `best` a value with that prediction is expected to fall, counting 0 if it does not.
double expected_improvement(const GaussianProcess::Prediction& prediction, double best);

}  // namespace headway::search
