// A search as an HTML page.
#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "experiment/report/charts.h"
#include "experiment/report/page.h"
#include "experiment/report/search_report.h"
#include "experiment/search/hurdles.h"
#include "experiment/search/planning.h"

namespace headway {
namespace {

std::string fitness_chart(const search::Search& search) {
  // The few that are far worse would flatten the rest.
  constexpr double kWorstShown = 1.03;
  std::vector<int> shown = finishers(search);
  std::ranges::sort(shown);
  html::Series all{"a candidate that passed every hurdle", {}, false};
  html::Series best{"the best so far"};
  html::Series seed{"the seed"};
  for (const int i : shown) {
    const double minute = search.candidates[i].seconds / 60;
    const double score = search.candidates[i].outcome.scores.back();
    if (i == 0) seed.points = {{0, score}, {search.candidates.back().seconds / 60, score}};
    if (!search.settings.random_start && !seed.points.empty() &&
        score > kWorstShown * seed.points[0].second)
      continue;
    all.points.emplace_back(minute, score);
    best.points.emplace_back(
        minute, best.points.empty() ? score : std::min(score, best.points.back().second));
  }
  return html::line_chart("Fitness over time", "minutes", "bits per byte; lower is better",
                          {all, best, seed}, false);
}

std::string survival_chart(const search::Search& search) {
  const std::vector<double> shares = search::hurdle_shares(search.settings.hurdles);
  const auto started = static_cast<double>(search.candidates.size());
  std::vector<html::RangeRow> rows = {{"started", started, 0, started}};
  for (const double count : count_survivors(search)) {
    const size_t hurdle = rows.size() - 1;
    rows.push_back({hurdle < shares.size()
                        ? fmt::format("at {:.0f}%; correlation {}", 100 * shares[hurdle],
                                      figure(search::rank_correlation(search, hurdle), 2))
                        : "the end",
                    count, 0, count});
  }
  return html::range_chart("Survival", "candidates that got there", rows, false);
}

std::string evolution_sections(const search::Search& search) {
  const search::SearchConfig& settings = search.settings;
  Table lineage{
      search.finished && search.findings.winner > 0 ? "The winner's lineage"
                                                    : "The lineage of the champion",
      {{"Candidate", "Judged after", "Bits/byte", "ms/step", "Parameters", "Change"}},
      fmt::format("Before any training, {} proposals were refused and {} had been tried already.",
                  search.refused, search.repeated)};
  for (const int i : lineage_of(search)) {
    const search::Candidate& one = search.candidates[i];
    const auto scores = std::ssize(one.outcome.scores);
    lineage.rows.push_back({std::to_string(i), format_duration(one.seconds),
                            scores > settings.hurdles ? figure(one.outcome.scores.back(), 4)
                                                      : fmt::format("stopped at hurdle {}", scores),
                            figure(1000 * one.outcome.step_seconds, 1),
                            format_count(static_cast<double>(one.parameters)), one.mutation});
  }
  return "<div class=\"charts\">\n" + fitness_chart(search) + survival_chart(search) + "</div>\n" +
         html::table(spaces_table(search)) + html::table(lineage);
}

// A chart for each kind of block, with a line for each place in the supernet.
std::string supernet_section(const search::Supernet& supernet) {
  const std::vector<search::Snapshot>& history = supernet.outcome.history;
  std::string section =
      fmt::format("<h2>The supernet with a penalty of {}</h2>\n", supernet.penalty);
  if (history.empty()) return section + html::paragraph(supernet.outcome.failure, "soft");
  section += html::paragraph("It chose " + pattern_of(history.back()) + ", where - is no block.") +
             html::paragraph(supernet.outcome.failure, "warning") + "<div class=\"charts\">\n";
  constexpr std::array kKinds = {"Attention", "Feed-forward", "No block"};
  for (size_t kind = 0; kind < kKinds.size(); ++kind) {
    std::vector<html::Series> blocks;
    for (const search::Snapshot& snapshot : history) {
      for (size_t i = 0; i < snapshot.blocks.size(); ++i) {
        if (i == blocks.size()) blocks.push_back({fmt::format("block {}", i + 1)});
        blocks[i].points.emplace_back(100 * snapshot.done, snapshot.blocks[i][kind]);
      }
    }
    section += html::line_chart(kKinds[kind], "% of the budget", "probability", blocks, false);
  }
  return section + "</div>\n";
}

std::string front_chart(const SearchReport::Confirmation& confirmation) {
  std::vector<html::Series> patterns;
  for (const Entrant& entrant : confirmation.race.entrants) {
    const double quality = confirmation.analysis.standings[patterns.size()].bits_per_byte;
    patterns.push_back({entrant.label, {{1000 * entrant.decode_seconds, quality}}});
  }
  return html::line_chart("Quality against latency", "milliseconds for each token",
                          "bits per byte at equal time; lower is better", patterns, false);
}

}  // namespace

std::string search_page(const SearchReport& report) {
  const search::Search& search = report.search;
  const search::Findings& findings = search.findings;
  const bool par = search.settings.method == "par";
  std::string body = search.finished
                         ? html::paragraph(findings.summary, "conclusion") +
                               html::paragraph(describe_repayment(search))
                         : html::paragraph("Warning: the search has not finished.", "warning");
  body += html::paragraph(describe_effort(search), "soft");
  if (search.settings.noise > 0)
    body += html::paragraph(describe_baseline(search.settings), "soft");
  if (search.finished && !findings.difference.empty()) {
    body += "<h2>The winner against the seed</h2>\n" + html::difference(findings.difference);
    if (worth_table(search).rows.size() > 1) body += html::table(worth_table(search));
    if (!findings.pruned.empty())
      body += html::paragraph("Undone, as they did not help: " + join(findings.pruned, "; ") + ".",
                              "soft");
  }
  for (const SearchReport::Confirmation& race : report.races) {
    body += html::table(standings_of(race)) + (par ? front_chart(race) : "") +
            fmt::format("<p><a href=\"{}/{}\">This race in full</a></p>\n", race.name, kReportFile);
  }
  for (const search::Supernet& supernet : search.supernets) body += supernet_section(supernet);
  if (!search.candidates.empty()) body += evolution_sections(search);
  if (search.finished) body += html::folded_code(search::kBestFile, findings.file);
  return html::page(fmt::format("{} from {}",
                                par                                  ? "A layer pattern"
                                : search.settings.method == "random" ? "A random search"
                                                                     : "A search",
                                search.settings.seed),
                    body);
}

}  // namespace headway
