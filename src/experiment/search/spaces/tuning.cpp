#include "experiment/search/spaces/tuning.h"

#include <algorithm>

#include "base/fail.h"
#include "base/machine.h"
#include "base/words.h"
#include "experiment/compare/statistics.h"
#include "experiment/search/champions.h"

namespace headway::search {
namespace {

constexpr int kFirstRandomTrials = 6;
constexpr size_t kMostObservations = 250;
// Far from all that is known, everything looks worth a trial. So a proposal changes at most so many
// settings of the best, each by at most so many places.
constexpr int kMostChanges = 6;
constexpr int kLongestMove = 3;
constexpr size_t kMostOffers = 200;

// The last axis is the era.
std::vector<bool> axes_of(const std::vector<Range>& ranges) {
  std::vector<bool> ordered(ranges.size() + 1, true);
  for (size_t i = 0; i < ranges.size(); ++i) ordered[i] = ranges[i].ordered;
  return ordered;
}

// For each candidate, the logarithm of what its parts and primitives do to the score. Taking that
// off lets trials on earlier champions still teach.
std::vector<double> structural_effects(const Search& search) {
  std::vector<double> effects(search.candidates.size());
  for (size_t i = 1; i < effects.size(); ++i) {
    const Candidate& one = search.candidates[i];
    effects[i] = effects[one.champion];
    if (one.space != kSettingsSpace && has_finished(search, one))
      effects[i] += relative_score(search, one, search.settings.hurdles);
  }
  return effects;
}

// Disasters are drawn in, or they would be all that the model fits. NaN stands for a failure.
std::vector<double> standardised(std::vector<double> values, double noise) {
  std::vector<double> known = values;
  std::erase_if(known, [](double value) { return std::isnan(value); });
  const auto [best, worst] = std::ranges::minmax(known);
  const double scale = 2 * std::max(median_of(known) - best, 4 * noise);
  for (double& value : values)
    value = std::log1p(((std::isnan(value) ? worst : value) - best) / scale);
  const double centre = mean(values);
  const double deviation = std::max(std::sqrt(variance(values)), noise / scale);
  for (double& value : values) value = (value - centre) / deviation;
  return values;
}

}  // namespace

Tuner::Tuner(const Search& search, Designs& designs)
    : search_(search),
      designs_(designs),
      ranges_(designs.choices().ranges),
      model_(axes_of(ranges_)) {}

GridPoint Tuner::point_of(const Design& design, int era) const {
  GridPoint point(ranges_.size() + 1, era);
  for (size_t i = 0; i < ranges_.size(); ++i) {
    const auto given = design.settings.find(ranges_[i].name);
    point[i] = ranges_[i].place_of(given == design.settings.end() ? "" : given->second);
  }
  return point;
}

GridPoint Tuner::near(GridPoint centre, int changes, RandomGenerator& random) const {
  const GridPoint start = centre;
  for (int i = 0; i < changes; ++i) {
    const int axis = random.below(ranges_.size());
    const auto count = static_cast<int>(ranges_[axis].values.size());
    const int move = (1 + random.below(1 + random.below(kLongestMove))) * (2 * random.below(2) - 1);
    centre[axis] =
        ranges_[axis].ordered ? std::clamp(start[axis] + move, 0, count - 1) : random.below(count);
  }
  return centre;
}

// Up the expected improvement, from many starts.
std::vector<GridPoint> Tuner::climb(const GridPoint& centre, double best,
                                    RandomGenerator& random) const {
  constexpr int kStarts = 400;
  constexpr int kMoves = 600;
  constexpr size_t kClimbers = 4;
  std::map<GridPoint, double> known;
  std::multimap<double, GridPoint, std::greater<>> ranked;
  const auto weigh = [&](const GridPoint& point) {
    int changes = 0;
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const int move = std::abs(point[i] - centre[i]);
      changes += ranges_[i].ordered && move > kLongestMove ? kMostChanges + 1 : std::min(move, 1);
    }
    if (changes > kMostChanges || known.contains(point)) return;
    ranked.emplace(known[point] = expected_improvement(model_.predict(point), best), point);
  };
  weigh(centre);
  for (int i = 0; i < kStarts; ++i) weigh(near(centre, 1 + random.below(kMostChanges), random));
  for (int i = 0; i < kMoves; ++i) {
    GridPoint point =
        std::next(ranked.begin(), random.below(std::min(kClimbers, ranked.size())))->second;
    if (const int axis = random.below(ranges_.size()); random.chance(0.5))
      point[axis] = centre[axis];
    weigh(near(point, 1, random));
  }
  std::vector<GridPoint> points;
  for (auto next = ranked.begin(); next != ranked.end() && points.size() < kMostOffers; ++next)
    points.push_back(next->second);
  return points;
}

std::vector<GridPoint> Tuner::promising(const std::vector<Candidate>& running,
                                        RandomGenerator& random) {
  const std::vector<double> effects = structural_effects(search_);
  const double noise = noise_of(search_);
  // Eras lie as far apart as the gains between them are large.
  const double unit = std::max(search_.settings.doubling / 2, 4 * noise);
  const auto era_of = [&](size_t i) { return static_cast<int>(std::lround(effects[i] / unit)); };
  std::vector<GridPoint> points;
  std::vector<double> values;
  for (size_t i = search_.candidates.size(); i-- > 0;) {
    const Candidate& one = search_.candidates[i];
    if (std::ranges::count(search_.champions, i) == 0 &&
        (one.space != kSettingsSpace || points.size() >= kMostObservations))
      continue;
    points.push_back(point_of(one.design, era_of(i)));
    values.push_back(has_finished(search_, one) ? std::log(one.outcome.scores.back()) - effects[i]
                                                : NAN);
  }
  values = standardised(values, noise);
  model_.observe(points, values);
  model_.adapt(std::exchange(is_adapted_, true) ? 30 : 200, random);

  const int era = era_of(search_.champions.back());
  GridPoint centre;
  double best = HUGE_VAL;
  for (GridPoint point : points) {
    point.back() = era;
    const double expected = model_.predict(point).mean;
    if (expected < best) std::tie(centre, best) = std::pair(point, expected);
  }
  // What is running is believed to score as expected, so that workers do not all try one thing.
  for (const Candidate& one : running) {
    if (one.space != kSettingsSpace) continue;
    values.push_back(model_.predict(points.emplace_back(point_of(one.design, era))).mean);
    best = std::min(best, values.back());
  }
  model_.observe(points, values);
  return climb(centre, best, random);
}

bool Tuner::offer_point(const GridPoint& point, int parent, const Accept& accept) {
  const Variant from = designs_.variant_of(search_.candidates[parent]);
  const GridPoint before = point_of(from.design, 0);
  Design design{from.design.parts};
  std::vector<std::string> changes;
  for (size_t i = 0; i < ranges_.size(); ++i) {
    const std::string& name = ranges_[i].name;
    const std::string& value = ranges_[i].values.at(point[i]);
    if (!value.empty()) design.settings[name] = value;
    if (point[i] != before[i])
      changes.push_back(fmt::format("{} = {}", name, value.empty() ? "the seed's" : value));
  }
  try {
    return !changes.empty() && accept({designs_.moved(from, design), parent, join(changes)});
  } catch (const InputError&) {
    return false;
  }
}

bool Tuner::offer(const std::vector<Candidate>& running, RandomGenerator& random,
                  const Accept& accept) {
  if (ranges_.empty()) return false;
  const bool is_control = search_.settings.method == "random";
  const int parent = is_control ? 0 : search_.champions.back();
  if (!is_control && std::ranges::count(search_.candidates, kSettingsSpace, &Candidate::space) >=
                         kFirstRandomTrials) {
    for (const GridPoint& point : promising(running, random)) {
      if (offered_.emplace(parent, point).second && offer_point(point, parent, accept)) return true;
    }
  }
  const GridPoint centre = point_of(search_.candidates[parent].design, 0);
  for (size_t i = 0; i < kMostOffers; ++i) {
    if (offer_point(near(centre, kMostChanges, random), parent, accept)) return true;
  }
  return false;
}

}  // namespace headway::search
