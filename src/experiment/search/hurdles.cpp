#include "experiment/search/hurdles.h"

#include <algorithm>

#include "base/machine.h"
#include "experiment/search/champions.h"

namespace headway::search {
namespace {

constexpr size_t kScoresForBar = 100;
constexpr size_t kFewestRanked = 8;
constexpr size_t kMostRanked = 30;
constexpr double kLeastCorrelation = 0.4;

// At `hurdle`, of the latest candidates that got as far as `reached`. Settings change the size and
// the schedule, so an early score says little of them and they meet no bar.
std::vector<double> latest_scores(const Search& search, size_t hurdle, size_t reached,
                                  size_t most) {
  std::vector<double> scores;
  for (size_t i = search.candidates.size(); i-- > 1 && scores.size() < most;) {
    const Candidate& one = search.candidates[i];
    if (one.space != kSettingsSpace && one.outcome.failure.empty() &&
        one.outcome.scores.size() > reached)
      scores.push_back(relative_score(search, one, hurdle));
  }
  return scores;
}

double rank_in(const std::vector<double>& values, size_t i) {
  return static_cast<double>(
      std::ranges::count_if(values, [&](double value) { return value < values[i]; }));
}

// Twice as far from the champion at `hurdle` as any of the better half of the latest to finish.
double hopeless_lag(const Search& search, size_t hurdle) {
  const auto end = static_cast<size_t>(search.settings.hurdles);
  const std::vector<double> early = latest_scores(search, hurdle, end, kMostRanked);
  const std::vector<double> late = latest_scores(search, end, end, kMostRanked);
  const double middle = median_of(late);
  double furthest = 0;
  for (size_t i = 0; i < early.size(); ++i) {
    if (late[i] <= middle) furthest = std::max(furthest, std::abs(early[i]));
  }
  return 2 * furthest;
}

}  // namespace

std::vector<double> hurdle_shares(int hurdles) {
  std::vector<double> shares;
  for (int i = 1; i <= hurdles; ++i)
    shares.push_back((std::ldexp(1, i) - 1) / (std::ldexp(1, hurdles + 1) - 1));
  return shares;
}

double rank_correlation(const Search& search, size_t hurdle) {
  const auto end = static_cast<size_t>(search.settings.hurdles);
  const std::vector<double> early = latest_scores(search, hurdle, end, kMostRanked);
  const std::vector<double> late = latest_scores(search, end, end, kMostRanked);
  if (early.size() < kFewestRanked) return NAN;
  double squares = 0;
  for (size_t i = 0; i < early.size(); ++i)
    squares += std::pow(rank_in(early, i) - rank_in(late, i), 2);
  const auto count = static_cast<double>(early.size());
  return 1 - 6 * squares / (count * (count * count - 1));
}

std::vector<Hurdle> hurdles_for(const Search& search, const std::string& space) {
  std::vector<Hurdle> hurdles;
  for (const double share : hurdle_shares(search.settings.hurdles)) {
    const size_t number = hurdles.size();
    Hurdle& hurdle = hurdles.emplace_back(Hurdle{share});
    const double correlation = rank_correlation(search, number);
    if (space == kSettingsSpace || std::isnan(correlation)) continue;
    // The median, but one that keeps up with the champion always passes.
    double most = std::max(median_of(latest_scores(search, number, number, kScoresForBar)),
                           2 * noise_of(search));
    if (correlation < kLeastCorrelation) most = std::max(most, hopeless_lag(search, number));
    hurdle.bar =
        search.candidates[search.champions.back()].outcome.scores.at(number) * std::exp(most);
  }
  return hurdles;
}

}  // namespace headway::search
