#include "experiment/search/par.h"

#include <algorithm>

#include "arch/difference.h"
#include "arch/trace.h"
#include "backend/cpu/cpu.h"
#include "base/fail.h"
#include "base/words.h"
#include "decode/timing.h"
#include "experiment/search/best_file.h"
#include "experiment/search/racing.h"

namespace headway::search {
namespace {

// A supernet's step costs about two of the seed's, and it gets as many as a race's longest run.
constexpr double kSupernetProxies = 4;
constexpr int kPatternSeed = 1000;
// A pattern counts as no worse than the seed's only if its whole interval is above this.
constexpr double kLeastSpeedup = 0.85;

// A decoder's attention to its encoder is neither of PAR's blocks, so there the encoder is
// searched.
std::string pattern_name(const Architecture& seed) {
  return seed.find("encoder_layers") != nullptr ? "encoder_layers" : "layers";
}

Architecture with_pattern(const Architecture& seed, const std::string& letters) {
  std::vector<std::string> blocks;
  for (const char letter : letters) blocks.emplace_back(1, letter);
  return with_settings(seed,
                       {pattern_name(seed) + "=" + (blocks.empty() ? "f*0" : join(blocks, " "))});
}

void measure_blocks(const Model& seed, size_t blocks, SearchConfig& settings) {
  std::vector<Decodable> models;
  for (const std::string& pattern :
       {std::string(), std::string(blocks, 's'), std::string(blocks, 'f')})
    models.push_back({with_pattern(seed.architecture, pattern), one_row(seed)});
  const std::vector<double> seconds = time_decoding_in_turns(models, make_cpu_backend({1}));
  const auto each = [&](double all) {
    return std::max((all - seconds[0]) / static_cast<double>(blocks), 1e-9);
  };
  settings.attention_latency = each(seconds[1]);
  settings.feed_forward_latency = each(seconds[2]);
}

void train_supernets(Runner& runner, const std::string& usual) {
  Search& search = runner.search;
  const SearchConfig& settings = search.settings;
  const Model& seed = runner.seed.model;
  double whole = 0;
  for (const char block : usual)
    whole += block == 's' ? settings.attention_latency : settings.feed_forward_latency;
  std::vector<Trial> trials;
  search.supernets.clear();
  for (const double penalty : settings.penalties) {
    const Architecture supernet =
        supernet_of(seed.architecture, one_row(seed), penalty * settings.attention_latency / whole,
                    penalty * settings.feed_forward_latency / whole);
    // A penalty that is given twice gets another seed.
    const auto repeats = std::ranges::count(search.supernets, penalty, &Supernet::penalty);
    Trial& trial = trials.emplace_back(runner.trial(to_string(supernet), static_cast<int>(repeats),
                                                    kSupernetProxies * settings.proxy_seconds));
    trial.supernet = true;
    search.supernets.push_back({penalty});
  }
  const std::vector<Outcome> outcomes = runner.run_all(trials, [&](size_t i, const Outcome& news) {
    search.supernets[i].outcome.history.push_back(news.history.back());
  });
  for (size_t i = 0; i < outcomes.size(); ++i) search.supernets[i].outcome = outcomes[i];
  if (std::ranges::none_of(outcomes, &std::string::empty, &Outcome::failure))
    fail("no supernet could be trained ({})", outcomes[0].failure);
}

}  // namespace

Architecture supernet_of(const Architecture& seed, const Sizes& sizes, double attention_cost,
                         double feed_forward_cost) {
  const std::vector<std::string> blocks = trace_evaluation(seed, sizes, pattern_name(seed)).layers;
  if (blocks.empty() || seed.find("s") == nullptr || seed.find("f") == nullptr ||
      std::ranges::count(blocks, "s") + std::ranges::count(blocks, "f") != std::ssize(blocks)) {
    refuse("PAR's search needs '{}' to be a pattern of the blocks s and f, and that of {} is not",
           pattern_name(seed), seed.name);
  }
  for (const Definition& own : definitions_of("supernet")) {
    if (own.name != "layers" && seed.find(own.name) != nullptr)
      refuse_at(seed.find(own.name)->place,
                fmt::format("the supernet needs the name '{}'; choose another", own.name));
  }
  return with_settings(
      with_library(seed, "supernet"),
      {pattern_name(seed) + "=super*super_blocks", fmt::format("super_blocks={}", blocks.size()),
       fmt::format("attention_cost={:.4g}", attention_cost),
       fmt::format("feed_forward_cost={:.4g}", feed_forward_cost)});
}

double par_cost(const SearchConfig& settings) {
  const auto supernets = static_cast<int>(settings.penalties.size());
  constexpr double kLadder = 2 + 1 + 0.5;
  return kSupernetProxies * supernets + (supernets + 1) * (kLadder * settings.seeds + kSweepRuns);
}

Findings search_patterns(Runner& runner) {
  Search& search = runner.search;
  const Model& seed = runner.seed.model;
  const std::string usual = join(
      trace_evaluation(seed.architecture, one_row(seed), pattern_name(seed.architecture)).layers,
      "");
  if (search.settings.attention_latency == 0) measure_blocks(seed, usual.size(), search.settings);
  runner.enter("training the supernets");
  train_supernets(runner, usual);

  std::vector<Rival> rivals = {{usual, seed.architecture, search.settings.rate}};
  for (const Supernet& supernet : search.supernets) {
    if (!supernet.outcome.failure.empty()) continue;
    const std::string pattern = replace_all(pattern_of(supernet.outcome.history.back()), "-", "");
    if (!pattern.empty() && std::ranges::count(rivals, pattern, &Rival::label) == 0)
      rivals.push_back({pattern, with_pattern(seed.architecture, pattern), search.settings.rate});
  }
  if (rivals.size() == 1) {
    return findings_for(runner, seed.architecture, search.settings.rate,
                        {"The supernets chose no other pattern. This is the seed."});
  }
  runner.enter("racing the patterns");
  sweep_rates(runner, rivals);
  const RaceTerms terms{search.settings.race_seconds(), search.settings.seeds, kPatternSeed, 3};
  const Raced raced = run_race(runner, rivals, terms);
  const Race& race = raced.race;
  const std::vector<Standing>& standings = raced.analysis.standings;

  // The one that learns fastest, of those that decode sooner and are no worse, or are just faster.
  size_t best = 0;
  const auto latency = [&](size_t i) {
    return race.entrants[i].decode_seconds / race.entrants[0].decode_seconds;
  };
  for (size_t i = 1; i < rivals.size(); ++i) {
    const Speedup& speedup = standings[i].speedup;
    const bool no_worse = speedup.verdict != "slower" && speedup.low >= kLeastSpeedup;
    if ((speedup.verdict == "faster" || (no_worse && latency(i) < 1)) &&
        (best == 0 || speedup.value > standings[best].speedup.value))
      best = i;
  }
  const Speedup& speedup = standings[best].speedup;
  Findings findings = findings_for(
      runner, rivals[best].architecture, standings[best].rate,
      {best == 0 ? "No pattern was both as good as the seed's and quicker. This is the seed."
                 : fmt::format("The pattern {} in place of {}: a speedup of {:.2f} ({:.2f} to "
                               "{:.2f}), at {:.2f} of the latency.",
                               rivals[best].label, usual, speedup.value, speedup.low, speedup.high,
                               latency(best))});
  findings.difference = difference(seed.architecture, rivals[best].architecture);
  keep_race(runner, race, kFinalFolder, findings);
  if (best > 0) take_verdict(speedup, findings);
  return findings;
}

}  // namespace headway::search
