#include "experiment/search/exploration.h"

#include <algorithm>

#include "base/fail.h"
#include "experiment/compare/statistics.h"
#include "experiment/search/champions.h"
#include "experiment/search/hurdles.h"
#include "experiment/search/spaces/evolution.h"
#include "experiment/search/spaces/swapping.h"
#include "experiment/search/spaces/tuning.h"

namespace headway::search {
namespace {

constexpr size_t kMostFaultsInARow = 20;

constexpr int kLateRetests = 4;

std::string hash_text(const Phenotype& phenotype) { return fmt::format("{:016x}", phenotype.hash); }

// All have the same seed, so the same text in the same order, and the same first weights wherever
// they have the same ones.
Trial first_trial(const Runner& runner, const Architecture& architecture,
                  const std::string& space) {
  Trial trial = runner.trial(to_string(architecture), 0, runner.search.settings.proxy_seconds);
  trial.hurdles = hurdles_for(runner.search, space);
  trial.probe = true;
  return trial;
}

// The spaces, with the one that is furthest behind its share of the time first. The shares follow
// the gains of late, and a space that has had none still gets some.
std::vector<std::string> spaces_by_claim(const Search& search,
                                         const std::vector<Candidate>& running) {
  constexpr double kEvenShare = 0.5;
  const SearchConfig& settings = search.settings;

  std::map<std::string, double> spent;
  std::map<std::string, double> promise;
  double total = 0;
  for (const std::string& space : settings.spaces) {
    const Yield yield = yield_of(search, space, settings.seconds / 6);
    spent[space] = yield.seconds + settings.proxy_seconds * static_cast<double>(std::ranges::count(
                                                                running, space, &Candidate::space));
    total += promise[space] = (yield.promise + 1) / (yield.seconds + 10 * settings.proxy_seconds);
  }
  std::vector<std::string> spaces = settings.spaces;
  std::ranges::stable_sort(spaces, {}, [&](const std::string& space) {
    return spent[space] / (kEvenShare / static_cast<double>(promise.size()) +
                           (1 - kEvenShare) * promise[space] / total);
  });
  return spaces;
}

class Exploration {
 public:
  Exploration(Runner& runner, Designs& designs)
      : runner_(runner),
        search_(runner.search),
        designs_(designs),
        tuner_(search_, designs),
        swapper_(search_, designs) {
    for (const Candidate& candidate : search_.candidates) hashes_.insert(candidate.hash);
  }

  void run(const std::function<bool()>& more) {
    for (int late = 0;;) {
      crown(search_);
      while (runner_.busy_workers() < runner_.workers()) {
        const bool goes_on = more();
        if ((goes_on || late < kLateRetests) && start_retest()) {
          late += goes_on ? 0 : 1;
        } else if (!goes_on || !start_candidate()) {
          break;
        }
      }
      runner_.save();
      if (runner_.busy_workers() == 0) break;
      record(runner_.wait());
    }
    if (more()) runner_.observer.note("note", "nothing is left to try, so the search ends early");
  }

 private:
  bool start_retest() {
    std::set<int> running;
    for (const auto& [worker, candidate] : retesting_) running.insert(candidate);
    const std::optional<int> challenger = next_challenger(search_, running);
    // The first to win may well put the others behind.
    if (!challenger || 2 * std::ssize(running) >= runner_.workers()) return false;
    const Variant variant = designs_.variant_of(search_.candidates[*challenger]);
    const int seed = 1 + static_cast<int>(retests_of(search_, *challenger));
    retesting_[runner_.start(runner_.trial(to_string(designs_.express(variant).architecture), seed,
                                           search_.settings.proxy_seconds))] = *challenger;
    return true;
  }

  bool start(const Offer& offer, const std::string& space) {
    Phenotype phenotype;
    try {
      phenotype = designs_.express(offer.variant);
    } catch (const InputError&) {
      ++search_.refused;
      return false;
    }
    if (!hashes_.insert(hash_text(phenotype)).second) {
      ++search_.repeated;
      return false;
    }
    running_[runner_.start(first_trial(runner_, phenotype.architecture, space))] = {
        .parent = offer.parent,
        .mutation = offer.change,
        .hash = hash_text(phenotype),
        .genome = designs_.patch_of(offer.variant),
        .parameters = phenotype.parameters,
        .space = space,
        .champion = search_.champions.back(),
        .design = offer.variant.design};
    return true;
  }

  bool start_candidate() {
    std::vector<Candidate> running;
    running.reserve(running_.size());
    for (const auto& [worker, candidate] : running_) running.push_back(candidate);
    RandomGenerator random(
        fold_in(fold_in(runner_.seed.recipe.seed, hashes_.size()), search_.refused));
    const int champion = search_.champions.back();
    for (const std::string& space : spaces_by_claim(search_, running)) {
      if (used_up_.contains({space, champion})) continue;
      const Accept accept = [&](const Offer& offer) { return start(offer, space); };
      if (space == kSettingsSpace ? tuner_.offer(running, random, accept)
          : space == kPartsSpace  ? swapper_.offer(random, accept)
                                 : offer_mutant(search_, designs_, random, accept, search_.refused))
        return true;
      used_up_.emplace(space, champion);
    }
    return false;
  }

  void record(const Reply& reply) {
    const Outcome& outcome = reply.outcome;
    if (const auto retest = retesting_.extract(reply.worker)) {
      // One that the machine spoilt is made again.
      if (is_settled(outcome))
        search_.retests[retest.mapped()].push_back(outcome.failure.empty() ? outcome.scores.back()
                                                                           : kNoBar);
    } else {
      Candidate& candidate =
          search_.candidates.emplace_back(running_.extract(reply.worker).mapped());
      candidate.outcome = outcome;
      candidate.seconds = search_.seconds;
    }
    faults_ = is_settled(outcome) ? 0 : faults_ + 1;
    if (faults_ == kMostFaultsInARow)
      fail("{} candidates in a row have failed, the last so ({}); mend the cause, then --resume",
           faults_, outcome.failure);
  }

  Runner& runner_;
  Search& search_;
  Designs& designs_;
  Tuner tuner_;
  Swapper swapper_;
  std::set<std::string> hashes_;
  std::set<std::pair<std::string, int>> used_up_;  // a space, for a champion
  std::map<int, Candidate> running_;               // by worker
  std::map<int, int> retesting_;
  size_t faults_ = 0;
};

}  // namespace

void measure_baseline(Runner& runner, Designs& designs) {
  constexpr int kSeeds = 4;
  Search& search = runner.search;
  SearchConfig& settings = search.settings;
  const Phenotype seed = designs.express({});
  const std::string text = to_string(seed.architecture);
  std::vector<Trial> trials = {first_trial(runner, seed.architecture, kSettingsSpace)};
  for (int i = 1; i < kSeeds; ++i) trials.push_back(runner.trial(text, i, settings.proxy_seconds));
  for (const int i : {0, 1}) trials.push_back(runner.trial(text, i, 2 * settings.proxy_seconds));
  std::vector<Outcome> outcomes = runner.run_all(trials);
  // A journal of version 1 has the seed already, and perhaps as a failure.
  if (!search.candidates.empty() && !has_finished(search, search.candidates[0]))
    outcomes[0].failure = search.candidates[0].outcome.failure;

  std::vector<double> logs;
  for (const Outcome& outcome : outcomes) {
    if (!outcome.failure.empty())
      fail(
          "the seed {} cannot be trained ({}); mend the cause and --resume, or start again with "
          "--overwrite",
          settings.seed, outcome.failure);
    logs.push_back(std::log(outcome.scores.back()));
  }
  settings.noise =
      std::max(std::sqrt(variance({logs.begin(), logs.begin() + kSeeds})), kLeastNoise);
  settings.doubling = (logs[0] - logs[kSeeds] + logs[1] - logs[kSeeds + 1]) / 2;
  if (search.candidates.empty()) {
    search.candidates.push_back({.mutation = "the seed",
                                 .hash = hash_text(seed),
                                 .genome = designs.patch_of({}),
                                 .parameters = seed.parameters,
                                 .seconds = search.seconds,
                                 .outcome = outcomes[0]});
  }
  search.retests[0] = {outcomes[1].scores.back(), outcomes[2].scores.back()};
  runner.save();
}

void explore(Runner& runner, Designs& designs, const std::function<bool()>& more) {
  Exploration(runner, designs).run(more);
}

}  // namespace headway::search
