#include "experiment/report/search_report.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json.h"
#include "base/words.h"
#include "experiment/report/report.h"
#include "experiment/search/champions.h"
#include "experiment/search/hurdles.h"

namespace headway {
namespace {

using search::Search;

int count_failed(const Search& search) {
  int failed = 0;
  for (const auto& [kind, count] : count_failures(search)) failed += count;
  return failed;
}

// PAR's candidates are its supernets.
size_t count_candidates(const Search& search) {
  return search.candidates.size() + search.supernets.size();
}

std::string describe_supernet(const search::Supernet& supernet) {
  const std::vector<search::Snapshot>& history = supernet.outcome.history;
  if (history.empty()) return fmt::format("penalty {:<5} waiting", supernet.penalty);
  std::string certainty;
  for (const search::BlockShares& shares : history.back().blocks)
    certainty += fmt::format(" {:3.0f}", 100 * std::ranges::max(shares));
  return fmt::format("penalty {:<5} {:3.0f}%  {}  at{}%", supernet.penalty,
                     100 * history.back().done, pattern_of(history.back()), certainty);
}

// NaN where more time does the winner no clear good, and infinite far beyond what was measured.
double speedup_of(const Search& search, const search::Worth& worth) {
  const double doubling = search.findings.doubling;
  if (doubling <= search::noise_of(search) || search.settings.is_saturated()) return NAN;
  return worth.loss_without > 2 * doubling ? HUGE_VAL : std::exp2(worth.loss_without / doubling);
}

// The runs of the budget's length in which the winner saves as much time as the search took.
double runs_to_repay(const Search& search) {
  const search::SearchConfig& settings = search.settings;
  if (search.findings.verdict != "faster") return NAN;
  const double saved = settings.race_seconds() * (1 - 1 / search.findings.speedup);
  return std::ceil(search.worker_seconds / settings.threads / saved);
}

}  // namespace

SearchReport report_of(const fs::path& folder, Search search) {
  SearchReport report{folder, std::move(search), {}};
  for (const char* name : {search::kFinalistsFolder, search::kFinalFolder, search::kLongerFolder}) {
    if (!report.search.finished || std::ranges::count(report.search.findings.races, name) == 0)
      continue;
    const Race race = load_race(folder / name);
    report.races.push_back({name, race, analyse(race)});
  }
  return report;
}

std::map<std::string, int> count_failures(const Search& search) {
  std::map<std::string, int> counts;
  for (const search::Candidate& one : search.candidates) ++counts[kind_of_failure(one.outcome)];
  for (const search::Supernet& one : search.supernets) ++counts[kind_of_failure(one.outcome)];
  counts.erase("");
  return counts;
}

std::vector<int> count_survivors(const Search& search) {
  std::vector<int> counts(std::max(search.settings.hurdles, 0) + 1);
  for (const search::Candidate& candidate : search.candidates) {
    for (size_t i = 0; i < std::min(candidate.outcome.scores.size(), counts.size()); ++i)
      ++counts[i];
  }
  return counts;
}

std::vector<int> lineage_of(const Search& search) {
  if (finishers(search).empty()) return {};
  const bool has_winner = search.finished && search.findings.winner > 0;
  std::vector<int> lineage;
  for (int i = has_winner ? search.findings.winner : search.champions.back(); i >= 0;
       i = search.candidates[i].parent)
    lineage.push_back(i);
  std::ranges::reverse(lineage);
  return lineage;
}

std::string describe_effort(const Search& search) {
  std::vector<std::string> failures;
  for (const auto& [kind, count] : count_failures(search))
    failures.push_back(fmt::format("{} {}", count, kind));
  return fmt::format(
      "{} {} in {}; {} failed{}. The workers trained or validated for {}% of their time.",
      count_candidates(search), search.settings.method == "par" ? "supernets" : "candidates",
      format_duration(search.seconds), count_failed(search),
      failures.empty() ? "" : " (" + join(failures) + ")",
      figure(100 * search.busy_seconds / search.worker_seconds, 0));
}

Table worth_table(const Search& search) {
  Table table{"What each change is worth",
              {{"Change", "Loss without it", "As a speedup"}},
              fmt::format("Each was undone alone, on two seeds; the noise is about {:.2f}%.",
                          100 * search::noise_of(search))};
  for (const search::Worth& worth : search.findings.kept) {
    const double speedup = speedup_of(search, worth);
    const bool failed = worth.loss_without >= search::kNoBar;
    table.rows.push_back(
        {worth.change,
         failed ? "fails" : fmt::format("{:+.2f}%", 100 * std::expm1(worth.loss_without)),
         std::isinf(speedup) ? "over 4" : figure(speedup, 2)});
  }
  for (const std::string& change : search.findings.unweighed)
    table.rows.push_back({change, "no time to weigh it", "-"});
  return table;
}

Table spaces_table(const Search& search) {
  Table table{"Where the time went", {{"Space", "Candidates", "Training", "Loss lowered by"}}};
  for (const std::string& space : search.settings.spaces) {
    const search::Yield yield = search::yield_of(search, space);
    if (yield.candidates == 0) continue;
    table.rows.push_back({space, std::to_string(yield.candidates), format_duration(yield.seconds),
                          fmt::format("{:.2f}%", -100 * std::expm1(-yield.gain) + 0.0)});
  }
  return table;
}

std::string describe_repayment(const Search& search) {
  const double runs = runs_to_repay(search);
  return std::isnan(runs) ? ""
                          : fmt::format("The search is repaid after {:.0f} runs of {}.", runs,
                                        format_duration(search.settings.race_seconds()));
}

Table standings_of(const SearchReport::Confirmation& confirmation) {
  const Race& race = confirmation.race;
  Table table = race_tables(race, confirmation.analysis)[0];
  table.title = fmt::format("The {} race, at {} on unseen text", confirmation.name, race.budget());
  table.rows[0].emplace_back("Latency");
  for (size_t i = 0; i < race.entrants.size(); ++i)
    table.rows[i + 1].push_back(
        figure(race.entrants[i].decode_seconds / race.entrants[0].decode_seconds, 2));
  return table;
}

std::string search_headline(const Search& search) {
  std::string line = search.phase;
  if (!finishers(search).empty()) {
    line += fmt::format("  {} candidates  best {:.4f}", search.candidates.size(),
                        search.candidates[search.champions.back()].outcome.scores.back());
  }
  return line + fmt::format("  {} left", format_duration(std::max(
                                             search.settings.seconds - search.seconds, 0.0)));
}

std::vector<std::string> search_details(const Search& search) {
  constexpr size_t kLatestAncestors = 6;
  std::vector<std::string> lines;
  for (const search::Supernet& supernet : search.supernets)
    lines.push_back(describe_supernet(supernet));
  const std::vector<int> lineage = lineage_of(search);
  if (lineage.empty()) return lines;
  std::vector<std::string> survivors;
  for (const int count : count_survivors(search)) survivors.push_back(std::to_string(count));
  lines.push_back(fmt::format("survivors {}; {} failed. The champion descends so:",
                              join(survivors, " > "), count_failed(search)));
  for (size_t i = 0; i < lineage.size(); ++i) {
    const search::Candidate& ancestor = search.candidates[lineage[i]];
    if (i == 0 || i + kLatestAncestors >= lineage.size())
      lines.push_back(fmt::format("{:>6}  {:.4f}  {}", lineage[i], ancestor.outcome.scores.back(),
                                  ancestor.mutation));
  }
  return lines;
}

std::string search_text(const SearchReport& report) {
  const Search& search = report.search;
  std::string text = describe_effort(search) + "\n";
  if (!search.finished) return text + "It has not finished: " + search_headline(search) + ".\n";
  for (const SearchReport::Confirmation& race : report.races)
    text += "\n" + to_text(standings_of(race));
  if (!search.findings.difference.empty()) text += "\n" + search.findings.difference;
  if (worth_table(search).rows.size() > 1) text += "\n" + to_text(worth_table(search));
  const std::string repayment = describe_repayment(search);
  const std::string& flags = search.settings.train_flags;
  const char* const file = flags.empty()                             ? "FILE"
                           : flags.find("FILE") == std::string::npos ? "FILE "
                                                                     : "";
  return text +
         fmt::format("\n{}{}{}\nTry it: headway train {}{} --arch {} --out model --time {}s\n",
                     search.findings.summary, repayment.empty() ? "" : " ", repayment, file, flags,
                     shell_path(report.folder / search::kBestFile),
                     std::round(100 * search.settings.race_seconds()) / 100);
}

std::string search_json(const SearchReport& report) {
  const Search& search = report.search;
  const search::Findings& findings = search.findings;
  const auto once_finished = [&](const Json& value) { return search.finished ? value : nullptr; };
  Json all = {{"candidates", count_candidates(search)},
              {"failed", count_failed(search)},
              {"best", once_finished((report.folder / search::kBestFile).string())},
              {"speedup", once_finished(findings.speedup)},
              {"speedup_low", once_finished(findings.low)},
              {"speedup_high", once_finished(findings.high < search::kNoBar ? findings.high : NAN)},
              {"verdict", once_finished(findings.verdict)},
              {"summary", once_finished(findings.summary)},
              {"difference", once_finished(findings.difference)},
              {"finished", search.finished},
              {"method", search.settings.method},
              {"seconds", search.seconds},
              {"proxy_seconds", search.settings.proxy_seconds},
              {"busy_share", search.busy_seconds / search.worker_seconds},
              {"failures", count_failures(search)},
              {"refused", search.refused},
              {"repeated", search.repeated},
              {"survivors", count_survivors(search)},
              {"train_flags", search.settings.train_flags},
              {"for_seconds", search.settings.race_seconds()},
              {"threads", search.settings.threads},
              {"noise", search.settings.noise > 0 ? search.settings.noise : NAN},
              {"doubling", search.settings.noise > 0 ? search.settings.doubling : NAN},
              {"improved", once_finished(!findings.difference.empty())},
              {"runs_to_repay", runs_to_repay(search)},
              {"changes", Json::array()},
              {"spaces", Json::object()},
              {"hurdle_correlations", Json::array()},
              {"supernets", Json::array()},
              {"races", Json::object()}};
  for (const search::Worth& worth : findings.kept) {
    all["changes"].push_back({{"change", worth.change},
                              {"loss_without", std::expm1(worth.loss_without)},
                              {"speedup", speedup_of(search, worth)}});
  }
  for (const std::string& space : search.settings.spaces) {
    const search::Yield yield = search::yield_of(search, space);
    all["spaces"][space] = {{"candidates", yield.candidates},
                            {"seconds", yield.seconds},
                            {"gain", -std::expm1(-yield.gain)}};
  }
  for (int hurdle = 0; hurdle < search.settings.hurdles; ++hurdle)
    all["hurdle_correlations"].push_back(search::rank_correlation(search, hurdle));
  for (const auto& [penalty, outcome] : search.supernets) {
    if (outcome.history.empty()) continue;
    all["supernets"].push_back({{"penalty", penalty},
                                {"pattern", pattern_of(outcome.history.back())},
                                {"probabilities", outcome.history.back().blocks}});
  }
  for (const auto& [name, race, analysis] : report.races)
    all["races"][name] = Json::parse(race_json(race, analysis))["results"];
  return json_line(all);
}

void write_search_files(const SearchReport& report) {
  for (const auto& [name, race, analysis] : report.races)
    write_race_files(report.folder / name, race, analysis);
  write_file(report.folder / kReportFile, search_page(report));
  write_file(report.folder / kResultsFile, search_json(report));
}

}  // namespace headway
