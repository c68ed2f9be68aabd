#include "experiment/search/spaces/gaussian_process.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace headway::search {
namespace {

constexpr int kFarthest = 32;
constexpr int kUnorderedDistance = 3;
constexpr double kUsualLength = 5;
constexpr double kJitter = 1e-4;

double dot(const std::vector<double>& a, const std::vector<double>& b, size_t count) {
  return std::transform_reduce(a.data(), a.data() + count, b.data(), 0.0);
}

double matern(double distance) {
  const double r = std::sqrt(5.0) * distance;
  return (1 + r + r * r / 3) * std::exp(-r);
}

}  // namespace

GaussianProcess::GaussianProcess(std::vector<bool> ordered)
    : ordered_(std::move(ordered)), logs_(ordered_.size(), std::log(kUsualLength)) {
  logs_.insert(logs_.end(), {std::log(0.3), std::log(0.5), std::log(0.02)});
  priors_ = logs_;
}

double GaussianProcess::kernel(const GridPoint& a, const GridPoint& b) const {
  double sum = 0;
  double product = 1;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const double likeness = likeness_[axis][std::min(std::abs(a[axis] - b[axis]), kFarthest)];
    sum += likeness;
    product *= likeness;
  }
  return sum_variance_ * sum + product_variance_ * product;
}

void GaussianProcess::solve(std::vector<double>& column) const {
  for (size_t i = 0; i < column.size(); ++i)
    column[i] = (column[i] - dot(factor_[i], column, i)) / factor_[i][i];
}

double GaussianProcess::factorise() {
  const size_t axes = ordered_.size();
  likeness_.assign(axes, {1});
  for (size_t axis = 0; axis < axes; ++axis) {
    for (int distance = 1; distance <= kFarthest; ++distance)
      likeness_[axis].push_back(
          matern((ordered_[axis] ? distance : kUnorderedDistance) / std::exp(logs_[axis])));
  }
  sum_variance_ = std::exp(logs_[axes]);
  product_variance_ = std::exp(logs_[axes + 1]);
  const double noise = std::exp(logs_[axes + 2]) + kJitter;

  double posterior = 0;
  factor_.clear();
  for (const GridPoint& point : points_) {
    std::vector<double> row(factor_.size());
    for (size_t i = 0; i < row.size(); ++i) row[i] = kernel(point, points_[i]);
    solve(row);
    const double left = kernel(point, point) + noise - dot(row, row, row.size());
    row.push_back(std::sqrt(std::max(left, kJitter)));
    posterior -= std::log(row.back());
    factor_.push_back(std::move(row));
  }
  solve(whitened_ = values_);
  posterior -= dot(whitened_, whitened_, whitened_.size()) / 2;
  // The priors are log-normal, and vaguer for the variances.
  for (size_t i = 0; i < logs_.size(); ++i)
    posterior -= std::pow((logs_[i] - priors_[i]) / (i < axes ? 1 : 2), 2) / 2;
  return posterior;
}

void GaussianProcess::observe(std::vector<GridPoint> points, std::vector<double> values) {
  points_ = std::move(points);
  values_ = std::move(values);
  factorise();
}

void GaussianProcess::adapt(int tries, RandomGenerator& random) {
  double best = factorise();
  for (int i = 0; i < tries; ++i) {
    const size_t axes = ordered_.size();
    double& changed = logs_[random.chance(0.25) ? axes + random.below(3) : random.below(axes)];
    const double before = std::exchange(changed, changed + 0.7 * random.normal());
    const double posterior = factorise();
    if (posterior > best) {
      best = posterior;
    } else {
      changed = before;
    }
  }
  factorise();
}

GaussianProcess::Prediction GaussianProcess::predict(const GridPoint& point) const {
  std::vector<double> column(points_.size());
  for (size_t i = 0; i < column.size(); ++i) column[i] = kernel(point, points_[i]);
  solve(column);
  const double left = kernel(point, point) - dot(column, column, column.size());
  return {dot(column, whitened_, column.size()), std::sqrt(std::max(left, 1e-12))};
}

double expected_improvement(const GaussianProcess::Prediction& prediction, double best) {
  const double z = (best - prediction.mean) / prediction.deviation;
  return prediction.deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 +
                                 std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi));
}

}  // namespace headway::search
