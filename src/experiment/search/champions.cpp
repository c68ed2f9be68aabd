#include "experiment/search/champions.h"

#include <algorithm>

#include "experiment/compare/statistics.h"

namespace headway::search {
namespace {

// In deviations of the noise.
constexpr double kLeastLead = 0.5;
constexpr double kClearLead = 6;

// The logarithms of its final scores, by seed.
std::vector<double> scores_by_seed(const Search& search, int candidate) {
  std::vector<double> scores = {search.candidates.at(candidate).outcome.scores.back()};
  if (const auto more = search.retests.find(candidate); more != search.retests.end())
    scores.insert(scores.end(), more->second.begin(), more->second.end());
  for (double& score : scores) score = std::log(score);
  return scores;
}

double lead_from(const Search& search, int candidate, int other, size_t first_seed) {
  const std::vector<double> own = scores_by_seed(search, candidate);
  const std::vector<double> theirs = scores_by_seed(search, other);
  std::vector<double> leads;
  for (size_t i = first_seed; i < std::min(own.size(), theirs.size()); ++i)
    leads.push_back(theirs[i] - own[i]);
  return mean(leads);
}

// The first seed chose them, so they must also lead without it. The furthest ahead comes first.
std::vector<int> leaders(const Search& search) {
  const int champion = search.champions.back();
  const double least = kLeastLead * noise_of(search);
  std::vector<int> found = finishers(search);
  std::erase_if(found, [&](int i) {
    return lead_of(search, i, champion) <= least ||
           (retests_of(search, i) > 0 && lead_from(search, i, champion, 1) <= 0);
  });
  std::ranges::stable_sort(found, std::greater(),
                           [&](int i) { return lead_of(search, i, champion); });
  return found;
}

}  // namespace

size_t retests_of(const Search& search, int candidate) {
  const auto scores = search.retests.find(candidate);
  return scores == search.retests.end() ? 0 : scores->second.size();
}

double noise_of(const Search& search) {
  constexpr size_t kLatest = 6;
  const SearchConfig& settings = search.settings;
  // A far better model may be far steadier, as one with counts is.
  const auto is_like_champion = [&](int i) {
    return std::abs(lead_of(search, search.champions.back(), i)) <=
           std::max(settings.doubling, 10 * settings.noise);
  };
  std::vector<double> variances;
  if (search.retests.empty() || is_like_champion(0))
    variances.push_back(settings.noise * settings.noise);
  for (auto i = search.retests.rbegin(); i != search.retests.rend(); ++i) {
    if (variances.size() < kLatest && i->first > 0 && i->second.size() == kRetests &&
        std::ranges::max(i->second) < kNoBar && is_like_champion(i->first))
      variances.push_back(variance(scores_by_seed(search, i->first)));
  }
  return variances.empty() ? settings.noise : std::max(std::sqrt(mean(variances)), kLeastNoise);
}

double lead_of(const Search& search, int candidate, int other) {
  return lead_from(search, candidate, other, 0);
}

double relative_score(const Search& search, const Candidate& candidate, size_t hurdle) {
  return std::log(candidate.outcome.scores.at(hurdle) /
                  search.candidates.at(candidate.champion).outcome.scores.at(hurdle));
}

void crown(Search& search) {
  const std::vector<int> ahead = leaders(search);
  const int champion = search.champions.back();
  const auto earned = std::ranges::find_if(ahead, [&](int i) {
    return std::min(retests_of(search, i), retests_of(search, champion)) == kRetests ||
           lead_of(search, i, champion) > kClearLead * noise_of(search);
  });
  if (earned != ahead.end()) search.champions.push_back(*earned);
}

std::optional<int> next_challenger(const Search& search, const std::set<int>& running) {
  std::vector<int> due = leaders(search);
  due.insert(due.begin(), search.champions.back());
  for (const int i : due) {
    if (!running.contains(i) && retests_of(search, i) < kRetests) return i;
  }
  return std::nullopt;
}

Yield yield_of(const Search& search, const std::string& space, double half_life) {
  const auto weight = [&](const Candidate& one) {
    return one.space == space ? std::exp2((one.seconds - search.seconds) / half_life) : 0;
  };
  const double noise = noise_of(search);
  Yield yield;
  for (int i = 1; i < std::ssize(search.candidates); ++i) {
    const Candidate& one = search.candidates[i];
    const auto runs = static_cast<double>(1 + retests_of(search, i));
    // Even a run that fails at once takes a moment.
    const double seconds =
        std::max(static_cast<double>(one.outcome.steps) * one.outcome.step_seconds,
                 search.settings.proxy_seconds / 20);
    yield.candidates += one.space == space ? 1 : 0;
    yield.seconds += weight(one) * runs * seconds;
  }
  for (size_t i = 1; i < search.champions.size(); ++i) {
    const double share = weight(search.candidates[search.champions[i]]);
    const double gain =
        std::max(lead_of(search, search.champions[i], search.champions[i - 1]), 0.0);
    yield.gain += share * gain;
    yield.promise += share * std::log1p(gain / noise / 2);
  }
  return yield;
}

}  // namespace headway::search
