#include "experiment/search/confirmation.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/words.h"
#include "experiment/search/racing.h"
#include "experiment/search/record.h"
#include "experiment/search/tidy.h"
#include "experiment/search/undo.h"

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
constexpr double kPrunedShare = 0.95;

struct Effort {
  int play_off = 0;
  int finalists = 1;
  int prunings = 0;
  double runs = 0;  // of the proxy's length, for all but the pruning
};

// It follows from the settings alone, so that a resumed search asks for the same runs.
Effort effort_for(const SearchConfig& settings) {
  const double affordable = settings.confirmation_runs;
  Effort effort{.runs = race_cost(2, settings.seeds)};
  for (const int finalists : {2, 3}) {
    const double both = race_cost(finalists + 1, settings.seeds) + race_cost(3, settings.seeds);
    if (both <= 0.7 * affordable) effort = {.finalists = finalists, .runs = both};
  }
  const double scores = std::max(affordable - effort.runs, 0.0) / kSeedsForAScore;
  effort.play_off = static_cast<int>(std::min(scores / 3, 100.0));
  effort.prunings = static_cast<int>(std::min(2 * scores / 3, 100.0));
  effort.runs += kSeedsForAScore * effort.play_off;
  return effort;
}

// A round of pruning scores as many undoings as keep the workers busy, and takes at most one.
int undoings_in_a_round(int workers) { return std::max(workers / kSeedsForAScore, 1); }

int pruning_rounds(const Effort& effort, int workers) {
  constexpr int kFewestRounds = 12;
  return std::max(effort.prunings / undoings_in_a_round(workers),
                  std::min(effort.prunings, kFewestRounds));
}

struct Finalist {
  int candidate = 0;
  Genome genome;
  std::vector<std::string> undone{};
};

class Confirmation {
 public:
  Confirmation(Runner& runner, const Space& space)
      : runner_(runner),
        search_(runner.search),
        space_(space),
        effort_(effort_for(search_.settings)) {}

  Findings run() {
    std::vector<int> finalists = play_off();
    // An extended search gives its earlier winner a place.
    if (const int earlier = search_.findings.winner;
        earlier > 0 && std::ranges::count(finalists, earlier) == 0)
      finalists.push_back(earlier);
    if (finalists.empty()) return the_seed("No candidate did better than the seed.");
    std::vector<Finalist> rivals;
    rivals.reserve(finalists.size());
    for (const int one : finalists) rivals.push_back({one, genome_of(one)});
    if (rivals.size() > 1) {
      runner_.enter("racing the finalists");
      const std::optional<Findings> chosen = race(rivals, kFinalistsSeed, kFinalistsFolder);
      if (!chosen) return the_seed("No finalist did better than the seed on unseen text.");
      rivals = {{chosen->winner, genome_of(chosen->winner)}};
    }
    runner_.enter("pruning the winner");
    Finalist pruned = prune(rivals[0]);
    if (pruned.undone.empty() || effort_.finalists == 1) rivals.clear();
    if (express(space_, pruned.genome).hash != express(space_, space_.seed).hash)
      rivals.insert(rivals.begin(), std::move(pruned));
    if (rivals.empty()) return the_seed("None of the best candidate's edits helped on new seeds.");

    // The first race had to choose, so only this one measures.
    runner_.enter("confirming the winner");
    const std::optional<Findings> findings = race(rivals, kFinalSeed, kFinalFolder);
    return findings && findings->verdict == "faster"
               ? *findings
               : the_seed(
                     "The best candidate was not clearly faster than the seed on unseen text.");
  }

 private:
  [[nodiscard]] Genome genome_of(int candidate) const {
    return from_patch(space_.seed, search_.candidates[candidate].genome);
  }

  [[nodiscard]] Findings the_seed(const std::string& reason) const {
    Findings findings = findings_for(runner_, space_.original, search_.settings.rate,
                                     reason + " This is the seed.");
    findings.races = races_;
    return findings;
  }

  // For each, the mean over a few seeds; infinite if a run failed.
  std::vector<double> scores_of(const std::vector<Genome>& genomes, int first_seed) {
    std::vector<Trial> trials;
    for (const Genome& genome : genomes) {
      const std::string text = to_string(express(space_, genome).architecture);
      for (int seed = 0; seed < kSeedsForAScore; ++seed)
        trials.push_back(runner_.trial(text, first_seed + seed, search_.settings.proxy_seconds));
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

  // The next few undoings that give a graph which is new. Silent edits are undone on the way.
  std::vector<Undoing> next_undoings(Genome& genome, std::set<std::string>& tried,
                                     std::set<uint64_t>& scored) const {
    const uint64_t own = express(space_, genome).hash;
    std::vector<Undoing> round;
    while (std::ssize(round) < undoings_in_a_round(runner_.workers())) {
      const std::vector<Undoing> all = undo_each(space_.seed, genome);
      const auto next = std::ranges::find_if(
          all, [&](const Undoing& one) { return tried.insert(one.edit).second; });
      if (next == all.end()) break;
      try {
        const uint64_t hash = express(space_, next->genome).hash;
        if (hash == own) genome = next->genome;
        if (hash != own && scored.insert(hash).second) round.push_back(*next);
      } catch (const InputError&) {
        continue;
      }
    }
    return round;
  }

  // Undoes one edit after another, and leaves undone those that are not missed.
  Finalist prune(Finalist winner) {
    const int rounds = pruning_rounds(effort_, runner_.workers());
    double best = rounds < 2 ? HUGE_VAL : scores_of({winner.genome}, kPruningSeed)[0];
    std::set<std::string> tried;
    std::set<uint64_t> scored;
    for (int round = 1; round < rounds && std::isfinite(best); ++round) {
      const std::vector<Undoing> undoings = next_undoings(winner.genome, tried, scored);
      if (undoings.empty()) break;
      std::vector<Genome> genomes(undoings.size());
      std::ranges::transform(undoings, genomes.begin(), &Undoing::genome);
      const std::vector<double> scores = scores_of(genomes, kPruningSeed);
      const double bar = best * (1 + kLeastHelp);
      const size_t least = std::ranges::min_element(scores) - scores.begin();
      if (scores[least] > bar) continue;
      best = std::min(best, scores[least]);
      winner.genome = genomes[least];
      winner.undone.push_back(undoings[least].edit);
      for (size_t i = 0; i < scores.size(); ++i) {
        if (scores[i] <= bar) tried.erase(undoings[i].edit);
      }
    }
    return winner;
  }

  // The findings for the fastest, if it was at all faster than the seed.
  std::optional<Findings> race(const std::vector<Finalist>& finalists, int first_seed,
                               const char* folder) {
    std::vector<Rival> rivals = {{search_.settings.seed, space_.original}};
    for (const auto& [candidate, genome, undone] : finalists)
      rivals.push_back({fmt::format("candidate {}{}", candidate, undone.empty() ? "" : ", pruned"),
                        tidy(space_, genome)});
    Race held = race_of(runner_, rivals, search_.settings.seeds, first_seed);
    const std::vector<Standing> standings = run_race(runner_, held, folder).standings;
    races_.emplace_back(folder);

    size_t fastest = 0;
    for (size_t i = 1; i < standings.size(); ++i) {
      if (standings[i].speedup.value > standings[fastest].speedup.value) fastest = i;
    }
    if (fastest == 0) return std::nullopt;
    // A pruned winner is the one to read, unless it has lost much of the gain.
    if (const Speedup& first = standings[1].speedup;
        !finalists[0].undone.empty() && first.verdict == "faster" &&
        (first.value >= kPrunedShare * standings[fastest].speedup.value ||
         standings[fastest].speedup.verdict != "faster"))
      fastest = 1;
    const Speedup& speedup = standings[fastest].speedup;
    Findings findings = findings_for(
        runner_, rivals[fastest].architecture, standings[fastest].rate,
        fmt::format(
            "Evolved from {}, whose quality it reaches {:.2f} times as soon ({:.2f} to {:.2f}).",
            search_.settings.seed, speedup.value, speedup.low, speedup.high));
    findings.winner = finalists[fastest - 1].candidate;
    findings.pruned = finalists[fastest - 1].undone;
    findings.races = races_;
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

double confirmation_runs(const SearchConfig& settings, double worker_seconds) {
  return kConfirmationShare * worker_seconds / cost_of(settings, settings.proxy_seconds);
}

double confirmation_seconds(const SearchConfig& settings, int workers) {
  // However many the workers, the stages of a race follow one another.
  constexpr double kRaceStages = 7;
  const Effort effort = effort_for(settings);
  const double racing =
      std::max(effort.runs / workers, kRaceStages * (effort.finalists > 1 ? 2 : 1));
  const double pruning = pruning_rounds(effort, workers) * (workers == 1 ? kSeedsForAScore : 1);
  return cost_of(settings, settings.proxy_seconds) * (racing + pruning);
}

Findings confirm(Runner& runner, const Space& space) { return Confirmation(runner, space).run(); }

Findings findings_for(const Runner& runner, const Architecture& architecture, double rate,
                      const std::string& summary) {
  const SearchConfig& settings = runner.search.settings;
  const std::string method_line = fmt::format(
      "Measured in runs of {} on one thread{}{}.", format_duration(2 * settings.proxy_seconds),
      settings.train_flags.empty() ? "" : ", with ", settings.train_flags);
  return {.file = file_for(with_settings(architecture, {fmt::format("train.lr={:.4g}", rate)}),
                           {summary, method_line}),
          .summary = summary};
}

}  // namespace headway::search
