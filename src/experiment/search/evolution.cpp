#include "experiment/search/evolution.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "experiment/search/mutation.h"
#include "experiment/search/record.h"

namespace headway::search {
namespace {

constexpr size_t kScoresForBar = 100;
constexpr int kMostRandomMutations = 6;
constexpr int kMostAttempts = 2000;
constexpr size_t kMostFaultsInARow = 20;

struct Proposal {
  Candidate candidate;
  std::string architecture;
};

class Evolution {
 public:
  Evolution(Runner& runner, const Space& space)
      : runner_(runner), search_(runner.search), space_(space), running_(runner.workers()) {
    for (const Candidate& candidate : search_.candidates) hashes_.insert(candidate.hash);
  }

  void run(const std::function<bool()>& more) {
    if (search_.candidates.empty()) {
      start(*proposal_of({space_.seed, express(space_, space_.seed), "the seed"}, -1));
      record(runner_.wait());
    }
    if (const std::string& failure = search_.candidates[0].outcome.failure; !failure.empty())
      fail(
          "the seed {} cannot be trained ({}); mend the cause and --resume, or start again with "
          "--overwrite",
          search_.settings.seed, failure);
    // The next mutant is made while the workers are busy.
    std::optional<Proposal> next = propose();
    for (;;) {
      for (; next && runner_.busy_workers() < runner_.workers() && more(); next = propose())
        start(*next);
      runner_.save();
      if (runner_.busy_workers() == 0) return;
      record(runner_.wait());
    }
  }

 private:
  // The latest candidates that did not fail, after as many copies of the seed as there is room for.
  [[nodiscard]] std::vector<int> population() const {
    const auto size = static_cast<size_t>(search_.settings.population);
    std::vector<int> members;
    for (size_t i = search_.candidates.size(); i-- > 1 && members.size() < size;) {
      if (search_.candidates[i].outcome.failure.empty()) members.push_back(static_cast<int>(i));
    }
    if (!search_.settings.random_start) members.resize(size, 0);
    return members;
  }

  int tournament(std::vector<int> members, RandomGenerator& random) const {
    const int size = std::min(search_.settings.tournament, static_cast<int>(members.size()));
    for (int i = 0; i < size; ++i)
      std::swap(members[i], members[i + random.below(members.size() - i)]);
    return *std::min_element(members.begin(), members.begin() + size, [&](int a, int b) {
      return is_fitter(search_.candidates[a], search_.candidates[b]);
    });
  }

  std::optional<Child> random_neighbour(RandomGenerator& random) const {
    std::optional<Child> child = make_child(space_, space_.seed, random);
    for (int more = random.below(kMostRandomMutations); more > 0 && child; --more) {
      const std::optional<Child> further = make_child(space_, child->genome, random);
      if (further)
        child =
            Child{further->genome, further->phenotype, child->mutation + "; " + further->mutation};
    }
    return child;
  }

  // Nothing if its graph is known.
  std::optional<Proposal> proposal_of(const Child& child, int parent) {
    const std::string hash = fmt::format("{:016x}", child.phenotype.hash);
    if (!hashes_.insert(hash).second) return std::nullopt;
    return Proposal{{parent, child.mutation, hash, to_patch(space_.seed, child.genome),
                     child.phenotype.parameters},
                    to_string(child.phenotype.architecture)};
  }

  // Nothing if the space seems to be used up.
  std::optional<Proposal> propose() {
    const SearchConfig& settings = search_.settings;
    const std::vector<int> members = population();
    const bool evolves =
        settings.method == "evolution" && std::ssize(members) == settings.population;
    RandomGenerator random(
        fold_in(fold_in(runner_.seed.recipe.seed, hashes_.size()), search_.refused));
    const int parent = evolves ? tournament(members, random) : settings.random_start ? -1 : 0;
    const Genome genome = from_patch(space_.seed, search_.candidates[std::max(parent, 0)].genome);
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      const std::optional<Child> child = evolves ? make_child(space_, genome, random)
                                         : settings.random_start ? make_random(space_, random)
                                                                 : random_neighbour(random);
      if (std::optional<Proposal> proposal = child ? proposal_of(*child, parent) : std::nullopt)
        return proposal;
      ++(child ? search_.repeated : search_.refused);
    }
    runner_.observer.note(
        "note", fmt::format("{} mutants in a row were refused or known, so the search ends here",
                            kMostAttempts));
    return std::nullopt;
  }

  // The median of the latest scores there.
  [[nodiscard]] double bar_at(size_t hurdle) const {
    std::vector<double> scores;
    for (size_t i = search_.candidates.size(); i-- > 0 && scores.size() < kScoresForBar;) {
      const Outcome& outcome = search_.candidates[i].outcome;
      if (outcome.failure.empty() && outcome.scores.size() > hurdle)
        scores.push_back(outcome.scores[hurdle]);
    }
    return scores.empty() ? kNoBar : median_of(scores);
  }

  // Every candidate has the same seed, so the same text in the same order, and the same first
  // weights wherever it has the same ones.
  void start(const Proposal& proposal) {
    Trial trial = runner_.trial(proposal.architecture, 0, search_.settings.proxy_seconds);
    for (const double share : hurdle_shares(search_.settings.hurdles))
      trial.hurdles.push_back({share, bar_at(trial.hurdles.size())});
    trial.probe = true;
    running_[runner_.start(trial)] = proposal.candidate;
  }

  void record(const Reply& reply) {
    Candidate& candidate = search_.candidates.emplace_back(running_[reply.worker]);
    candidate.outcome = reply.outcome;
    candidate.seconds = search_.seconds;
    faults_ = is_settled(reply.outcome) ? 0 : faults_ + 1;
    if (faults_ == kMostFaultsInARow)
      fail("{} candidates in a row have failed, the last so ({}); mend the cause, then --resume",
           faults_, reply.outcome.failure);
  }

  Runner& runner_;
  Search& search_;
  const Space& space_;
  std::set<std::string> hashes_;
  std::vector<Candidate> running_;  // by worker
  size_t faults_ = 0;
};

}  // namespace

std::vector<double> hurdle_shares(int hurdles) {
  std::vector<double> shares;
  for (int i = 1; i <= hurdles; ++i)
    shares.push_back((std::ldexp(1, i) - 1) / (std::ldexp(1, hurdles + 1) - 1));
  return shares;
}

void evolve(Runner& runner, const Space& space, const std::function<bool()>& more) {
  Evolution(runner, space).run(more);
}

}  // namespace headway::search
