#include "search/confirmation.h"

#include <algorithm>
#include <set>

#include "search/racing.h"
#include "search/stored.h"
#include "search/tidy.h"
#include "search/undo.h"
#include "support/fail.h"
#include "support/words.h"

namespace headway::search {
namespace {

constexpr double kConfirmationShare = 0.24;
// Where each stage's seeds begin, so that none is used twice.
constexpr int kPlayOffSeed = 10;
constexpr int kPruningSeed = 20;
constexpr int kFinalistsSeed = 1000;
constexpr int kFinalSeed = 2000;
constexpr int kSeedsForAScore = 2;
// An edit is kept if the score is worse by more than this share without it.
constexpr double kLeastHelp = 0.001;

struct Effort {
  int play_off = 0;
  int finalists = 1;
  int prunings = 0;
  double runs = 0;  // of the proxy's length, for all of it
};

// It follows from the terms alone, so that a resumed search asks for the same runs.
Effort effort_for(const Terms& terms, int workers) {
  const double affordable =
      kConfirmationShare * terms.seconds * workers / cost_of(terms, terms.proxy_seconds);
  Effort effort{.runs = race_cost(2, terms.seeds)};
  for (const int finalists : {3, 2}) {
    if (effort.runs + race_cost(finalists + 1, terms.seeds) > 0.65 * affordable) continue;
    effort.finalists = finalists;
    effort.runs += race_cost(finalists + 1, terms.seeds);
    break;
  }
  const double scores = std::max(affordable - effort.runs, 0.0) / kSeedsForAScore;
  effort.play_off = static_cast<int>(std::min(scores / 3, 100.0));
  effort.prunings = static_cast<int>(std::min(2 * scores / 3, 50.0));
  effort.runs += kSeedsForAScore * (effort.play_off + effort.prunings);
  return effort;
}

class Confirmation {
 public:
  Confirmation(Runner& runner, const Space& space)
      : runner_(runner),
        search_(runner.search),
        space_(space),
        effort_(effort_for(search_.terms, runner.workers())) {}

  Findings run() {
    const std::vector<int> finalists = play_off();
    if (finalists.empty()) return the_seed("No candidate did better than the seed.");
    std::optional<Findings> chosen;
    int winner = finalists[0];
    if (finalists.size() > 1) {
      runner_.enter("racing the finalists");
      std::vector<Genome> genomes;
      genomes.reserve(finalists.size());
      for (const int finalist : finalists) genomes.push_back(genome_of(finalist));
      chosen = race(finalists, genomes, kFinalistsSeed, kFinalistsFolder);
      if (!chosen) return the_seed("No finalist did better than the seed on unseen text.");
      winner = chosen->winner;
    }
    runner_.enter("pruning the winner");
    std::vector<std::string> pruned;
    const Genome genome = prune(genome_of(winner), pruned);
    std::optional<Findings> final;
    if (express(space_, genome).hash != express(space_, space_.seed).hash) {
      runner_.enter("confirming the winner");
      final = race({winner}, {genome}, kFinalSeed, kFinalFolder);
    }
    if (final) final->pruned = pruned;
    // The first race had to choose as well as to measure, so the second has the say.
    for (std::optional<Findings> findings : {final, chosen}) {
      if (!findings || findings->verdict != "faster") continue;
      findings->races = races_;
      return *findings;
    }
    return the_seed("The best candidate was not clearly faster than the seed on unseen text.");
  }

 private:
  [[nodiscard]] Genome genome_of(int candidate) const {
    return from_patch(space_.seed, search_.candidates[candidate].genome);
  }

  [[nodiscard]] Findings the_seed(const std::string& reason) const {
    Findings findings =
        findings_for(runner_, space_.original, search_.terms.rate, reason + " This is the seed.");
    findings.races = races_;
    return findings;
  }

  // For each, the mean over a few seeds; infinite if a run failed.
  std::vector<double> scores_of(const std::vector<Genome>& genomes, int first_seed) {
    std::vector<Trial> trials;
    for (const Genome& genome : genomes) {
      const std::string text = to_string(express(space_, genome).architecture);
      for (int seed = 0; seed < kSeedsForAScore; ++seed)
        trials.push_back(runner_.trial(text, first_seed + seed, search_.terms.proxy_seconds));
    }
    const std::vector<Outcome> outcomes = runner_.run_all(trials);
    std::vector<double> scores(genomes.size());
    for (size_t i = 0; i < outcomes.size(); ++i) {
      scores[i / kSeedsForAScore] +=
          outcomes[i].failure.empty() ? outcomes[i].scores.back() / kSeedsForAScore : HUGE_VAL;
    }
    return scores;
  }

  std::vector<int> play_off() {
    std::vector<int> best = finishers(search_);
    best.erase(std::ranges::find(best, 0), best.end());
    best.resize(std::min<size_t>(best.size(), std::max(effort_.play_off, effort_.finalists)));
    if (std::ssize(best) <= effort_.finalists) return best;

    runner_.enter("retraining the fittest on new seeds");
    std::vector<Genome> genomes;
    genomes.reserve(best.size());
    for (const int candidate : best) genomes.push_back(genome_of(candidate));
    const std::vector<double> scores = scores_of(genomes, kPlayOffSeed);
    std::map<int, double> score_of;
    for (size_t i = 0; i < best.size(); ++i) score_of[best[i]] = scores[i];
    std::ranges::stable_sort(best, {}, [&](int candidate) { return score_of[candidate]; });
    best.resize(effort_.finalists);
    return best;
  }

  // Undoes one edit after another, and leaves undone those that are not missed.
  Genome prune(Genome genome, std::vector<std::string>& pruned) {
    if (effort_.prunings < 2) return genome;
    double best = scores_of({genome}, kPruningSeed)[0];
    std::set<std::string> tried;
    std::set<uint64_t> worse;
    for (int left = effort_.prunings - 1; left > 0;) {
      const std::vector<Undoing> undoings = undo_each(space_.seed, genome);
      const auto next = std::ranges::find_if(
          undoings, [&](const Undoing& undoing) { return tried.insert(undoing.edit).second; });
      if (next == undoings.end()) break;
      uint64_t hash = 0;
      try {
        hash = express(space_, next->genome).hash;
      } catch (const InputError&) {
        continue;
      }
      if (worse.contains(hash)) continue;
      if (hash != express(space_, genome).hash) {
        --left;
        const double score = scores_of({next->genome}, kPruningSeed)[0];
        if (score > best * (1 + kLeastHelp)) {
          worse.insert(hash);
          continue;
        }
        best = std::min(best, score);
        pruned.push_back(next->edit);
      }
      genome = next->genome;
    }
    return genome;
  }

  // The findings for the fastest, if it was at all faster than the seed.
  std::optional<Findings> race(const std::vector<int>& candidates,
                               const std::vector<Genome>& genomes, int first_seed,
                               const char* folder) {
    std::vector<Rival> rivals = {{search_.terms.seed, space_.original}};
    for (size_t i = 0; i < genomes.size(); ++i)
      rivals.push_back({fmt::format("candidate {}", candidates[i]), tidy(space_, genomes[i])});
    Race held = race_of(runner_, rivals, search_.terms.seeds, first_seed);
    const std::vector<Standing> standings = run_race(runner_, held, folder).standings;
    races_.emplace_back(folder);

    size_t fastest = 0;
    for (size_t i = 1; i < standings.size(); ++i) {
      if (standings[i].speedup.value > standings[fastest].speedup.value) fastest = i;
    }
    if (fastest == 0) return std::nullopt;
    const Speedup& speedup = standings[fastest].speedup;
    Findings findings = findings_for(
        runner_, rivals[fastest].architecture, standings[fastest].rate,
        fmt::format(
            "Evolved from {}, whose quality it reaches {:.2f} times as soon ({:.2f} to {:.2f}).",
            search_.terms.seed, speedup.value, speedup.low, speedup.high));
    findings.winner = candidates[fastest - 1];
    findings.difference = difference(space_.base, rivals[fastest].architecture);
    take_verdict(speedup, findings);
    return findings;
  }

  Runner& runner_;
  const Search& search_;
  const Space& space_;
  Effort effort_;
  std::vector<std::string> races_;
};

}  // namespace

double confirmation_seconds(const Terms& terms, int workers) {
  // However many the workers, the prunings and the stages of a race follow one another.
  constexpr int kRaceStages = 7;
  const Effort effort = effort_for(terms, workers);
  const int stages = effort.prunings + kRaceStages * (effort.finalists > 1 ? 2 : 1);
  const double shared = effort.runs - kSeedsForAScore * effort.prunings;
  return cost_of(terms, terms.proxy_seconds) *
         std::max({effort.runs / workers, shared / workers + effort.prunings, 1.0 * stages});
}

Findings confirm(Runner& runner, const Space& space) { return Confirmation(runner, space).run(); }

Findings findings_for(const Runner& runner, const Architecture& architecture, double rate,
                      const std::string& summary) {
  const Terms& terms = runner.search.terms;
  const std::string terms_line =
      fmt::format("Measured in runs of {} on one thread, with {}.",
                  format_duration(2 * terms.proxy_seconds), terms.train_flags);
  return {.file = file_for(with_settings(architecture, {fmt::format("train.lr={:.4g}", rate)}),
                           {summary, terms_line}),
          .summary = summary};
}

}  // namespace headway::search
