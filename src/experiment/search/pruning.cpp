#include "experiment/search/pruning.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/words.h"
#include "experiment/search/spaces/undo.h"

namespace headway::search {
namespace {

constexpr int kPruningSeed = 20;
constexpr int kPruningSeeds = 2;
// A change is dropped if the score without it is within this share of a doubling of the best.
constexpr double kLeastHelp = 0.03;

// A round scores as many undoings as keep the workers busy, and takes at most one.
int undoings_in_a_round(int workers) { return std::max(workers / kPruningSeeds, 1); }

struct Reversal {
  std::string change;
  std::function<Variant()> make;  // which may throw
};

std::vector<Reversal> reversals_of(Designs& designs, const Variant& winner) {
  std::vector<Reversal> reversals;
  const auto add = [&](const std::string& change, const Design& design) {
    reversals.push_back(
        {change, [&designs, winner, design] { return designs.moved(winner, design); }});
  };
  // Parts that call one another can only be undone together.
  std::vector<std::string> entangled;
  Design without_those = winner.design;
  for (const size_t part : winner.design.parts) {
    const std::string& name = designs.choices().parts.at(part).name;
    Design design = winner.design;
    std::erase(design.parts, part);
    try {
      designs.express(designs.moved(winner, design));
      add(name, design);
    } catch (const InputError&) {
      entangled.push_back(name);
      std::erase(without_those.parts, part);
    }
  }
  if (!entangled.empty()) add(join(entangled, ", together with "), without_those);
  for (const auto& [name, value] : winner.design.settings) {
    Design design = winner.design;
    design.settings.erase(name);
    add(fmt::format("{} = {}", name, value), design);
  }
  if (winner.genome) {
    // A function's only change is the same as its every change.
    std::set<std::string> texts;
    for (const auto& [edit, genome] :
         undo_each(designs.space_of(winner.design).seed, *winner.genome)) {
      if (texts.insert(to_text(genome)).second)
        reversals.push_back({edit, [variant = Variant{winner.design, genome}] { return variant; }});
    }
  }
  return reversals;
}

class Pruner {
 public:
  Pruner(Runner& runner, Designs& designs, Variant winner)
      : runner_(runner), designs_(designs), pruned_{std::move(winner)} {}

  Pruned run(int rounds) {
    weigh(rounds);
    for (const Reversal& reversal : reversals_of(designs_, pruned_.variant)) {
      if (!tried_.contains(reversal.change)) pruned_.unweighed.push_back(reversal.change);
    }
    return pruned_;
  }

 private:
  void weigh(int rounds) {
    const double budget = runner_.search.settings.proxy_seconds;
    if (rounds < 3) return;
    double own = scores_of({pruned_.variant}, budget)[0];
    const double at_half = scores_of({pruned_.variant}, budget / 2)[0];
    if (!std::isfinite(own + at_half)) return;
    pruned_.doubling = at_half - own;
    // Measured from the best so far, so that small losses do not add up.
    double bar = own + kLeastHelp * std::max(pruned_.doubling, 0.0);
    for (int round = 2; round < rounds; ++round) {
      const auto [changes, variants] = next_round();
      if (changes.empty()) break;
      const std::vector<double> scores = scores_of(variants, budget);
      const size_t least = std::ranges::min_element(scores) - scores.begin();
      for (size_t i = 0; i < scores.size(); ++i) {
        if (scores[i] > bar)
          pruned_.kept.push_back({changes[i], std::min(scores[i] - own, kNoBar)});
        if (scores[i] <= bar && i != least) tried_.erase(changes[i]);
      }
      if (scores[least] > bar) continue;
      own = scores[least];
      bar = std::min(bar, own + kLeastHelp * std::max(pruned_.doubling, 0.0));
      pruned_.variant = variants[least];
      pruned_.undone.push_back(changes[least]);
    }
    std::ranges::stable_sort(pruned_.kept, std::greater(), &Worth::loss_without);
  }
  // For each, the mean logarithm over a few seeds; infinite if a run failed.
  std::vector<double> scores_of(const std::vector<Variant>& variants, double seconds) {
    std::vector<Trial> trials;
    for (const Variant& variant : variants) {
      const std::string text = to_string(designs_.express(variant).architecture);
      for (int seed = 0; seed < kPruningSeeds; ++seed)
        trials.push_back(runner_.trial(text, kPruningSeed + seed, seconds));
    }
    const std::vector<Outcome> outcomes = runner_.run_all(trials);
    std::vector<double> scores(variants.size());
    for (size_t i = 0; i < outcomes.size(); ++i) {
      scores[i / kPruningSeeds] += outcomes[i].failure.empty()
                                       ? std::log(outcomes[i].scores.back()) / kPruningSeeds
                                       : HUGE_VAL;
    }
    return scores;
  }

  // The next few reversals that give a model which is new. Silent changes are undone on the way.
  std::pair<std::vector<std::string>, std::vector<Variant>> next_round() {
    const uint64_t own = designs_.express(pruned_.variant).hash;
    std::vector<std::string> changes;
    std::vector<Variant> variants;
    while (std::ssize(changes) < undoings_in_a_round(runner_.workers())) {
      const std::vector<Reversal> all = reversals_of(designs_, pruned_.variant);
      const auto next = std::ranges::find_if(
          all, [&](const Reversal& one) { return tried_.insert(one.change).second; });
      if (next == all.end()) break;
      try {
        const Variant variant = next->make();
        const uint64_t hash = designs_.express(variant).hash;
        if (hash == own) pruned_.variant = variant;
        if (hash == own || !scored_.insert(hash).second) continue;
        changes.push_back(next->change);
        variants.push_back(variant);
      } catch (const InputError&) {
        pruned_.kept.push_back({next->change, kNoBar});
      }
    }
    return {changes, variants};
  }

  Runner& runner_;
  Designs& designs_;
  Pruned pruned_;
  std::set<std::string> tried_;
  std::set<uint64_t> scored_;
};

}  // namespace

int pruning_rounds(int runs, int workers) {
  constexpr int kFewestRounds = 12;
  const int scores = runs / kPruningSeeds;
  return std::max(scores / undoings_in_a_round(workers), std::min(scores, kFewestRounds));
}

Pruned prune(Runner& runner, Designs& designs, Variant winner, int runs) {
  return Pruner(runner, designs, std::move(winner)).run(pruning_rounds(runs, runner.workers()));
}

}  // namespace headway::search
