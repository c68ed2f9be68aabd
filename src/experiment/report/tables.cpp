#include "experiment/report/tables.h"

#include <algorithm>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway {
namespace {

using Cells = std::vector<std::string>;

std::string value_of(const Speedup& speedup) {
  constexpr std::array kBefore = {"", "", ">= ", "<= "};
  return kBefore[static_cast<size_t>(speedup.measure)] + figure(speedup.value, 2) +
         (speedup.measure == Measure::inverse ? "*" : "");
}

std::string interval_of(const Speedup& speedup) {
  if (speedup.verdict == "baseline" || (speedup.low == 0 && std::isinf(speedup.high))) return "-";
  if (std::isinf(speedup.high)) return "above " + figure(speedup.low, 2);
  return (speedup.low == 0 ? "below " : figure(speedup.low, 2) + " to ") + figure(speedup.high, 2);
}

std::string verdict_of(const Speedup& speedup) {
  return speedup.verdict.empty()              ? "-"
         : speedup.verdict == "no difference" ? "cannot tell"
                                              : speedup.verdict;
}

std::string bits_of(const Standing& standing) {
  const double half = standing.bits_interval.high - standing.bits_per_byte;
  return figure(standing.bits_per_byte, 4) + (std::isnan(half) ? "" : " +- " + figure(half, 4));
}

// Of one entrant against its baseline.
std::string conclusion_for(const std::string& label, const std::string& baseline,
                           const Speedup& speedup) {
  const std::string amount = fmt::format("{} ({})", value_of(speedup), interval_of(speedup));
  if (speedup.verdict == "faster" || speedup.verdict == "slower")
    return fmt::format("{} learns {} than {}: its speedup is {}.", label, speedup.verdict, baseline,
                       amount);
  return fmt::format("This race cannot tell {} from {}: its speedup is {}.", label, baseline,
                     amount) +
         (speedup.seeds_needed == 0 ? ""
                                    : fmt::format(" About {} seeds would tell a factor of {:.2f}.",
                                                  speedup.seeds_needed, speedup.size_told));
}

std::string figures(const std::vector<double>& values, int decimals) {
  Cells texts;
  for (const double value : values) texts.push_back(figure(value, decimals));
  return join(texts, " ");
}

Table standings_table(const Race& race, const Analysis& analysis) {
  Table table{"Time to quality at " + race.budget(),
              {{"Entrant", "Bits/byte", "Speedup", "95% interval", "Verdict", "Steps saved",
                "Step speed"}}};
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    const Speedup& speedup = analysis.standings[i].speedup;
    table.rows.push_back({race.entrants[i].label, bits_of(analysis.standings[i]), value_of(speedup),
                          interval_of(speedup), verdict_of(speedup), figure(speedup.step_gain, 2),
                          figure(speedup.value / speedup.step_gain, 2)});
    if (speedup.measure == Measure::inverse)
      table.caption =
          "* It never reached the baseline's quality. This is how soon the baseline reached its.";
  }
  return table;
}

Table ablation_table(const Race& race, const Analysis& analysis) {
  Table table{"Insertion and ablation",
              {{"Change", "Put in", "95% interval", "Perplexity gain", "Kept in", "95% interval",
                "Perplexity gain"}},
              fmt::format("Put in: its speedup when added to {}. Kept in: the speedup of {} over "
                          "itself without it.",
                          race.entrants[0].label, race.entrants[1].label)};
  for (const Change& change : analysis.changes) {
    table.rows.push_back({change.name, value_of(change.inserted), interval_of(change.inserted),
                          figure(100 * change.inserted_gain, 1) + "%", value_of(change.removed),
                          interval_of(change.removed), figure(100 * change.removed_gain, 1) + "%"});
  }
  return table;
}

Table scaling_table(const Analysis& analysis) {
  Table table{
      "Compute-optimal frontier",
      {{"Architecture", "Fitted factor", "95% interval", "Verdict", "Bits/byte at t seconds",
        "Best size, by budget"}},
      "The factor is the time saved at equal quality, from power laws with one common exponent."};
  for (const Frontier& frontier : analysis.frontiers) {
    table.rows.push_back({frontier.label, value_of(frontier.factor), interval_of(frontier.factor),
                          verdict_of(frontier.factor),
                          figure(frontier.law.scale, 3) + " t^" + figure(-frontier.law.exponent, 4),
                          join(frontier.sizes, "; ")});
  }
  return table;
}

Table costs_table(const Race& race, const Analysis& analysis) {
  Table table{"What differs", {{"Entrant", "Parameters", "ms/step", "Decode ms/token"}}};
  for (const auto& [name, values] : analysis.differences) table.rows[0].push_back(name);
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    const Entrant& entrant = race.entrants[i];
    Cells& row = table.rows.emplace_back(
        Cells{entrant.label, format_count(static_cast<double>(entrant.parameters)),
              figure(1000 * analysis.standings[i].step_seconds, 1),
              figure(1000 * entrant.decode_seconds, 3)});
    for (const auto& [name, values] : analysis.differences) row.push_back(values[i]);
  }
  return table;
}

Table seeds_table(const Race& race, const Analysis& analysis) {
  Table table{"By seed", {{"Entrant", "Bits/byte", "Change (95% interval)", "Speedup"}}};
  const bool tested = !race.test_files.empty();
  if (tested) table.rows[0].emplace_back("Test bits/byte");
  Cells gauges;
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    const Standing& standing = analysis.standings[i];
    Cells& row = table.rows.emplace_back(Cells{race.entrants[i].label, figures(standing.by_seed, 4),
                                               describe_change(standing.change),
                                               figures(standing.speedup.by_seed, 2)});
    if (tested) row.push_back(figure(standing.test_bits_per_byte, 4));
    for (const auto& [name, value] : standing.gauges)
      gauges.push_back(fmt::format("{}: {} {:.3g}", row[0], name, value));
  }
  table.caption = join(gauges, "; ");
  return table;
}

size_t characters_in(const std::string& text) {
  return std::ranges::count_if(text,
                               [](char c) { return (static_cast<uint8_t>(c) & 0xC0U) != 0x80; });
}

}  // namespace

std::string figure(double value, int decimals) {
  return std::isfinite(value) ? fmt::format("{:.{}f}", value, decimals) : "-";
}

std::string describe_change(const Interval& change) {
  const auto percent = [](double log) { return fmt::format("{:+.2f}%", 100 * std::expm1(log)); };
  if (std::isnan(change.low)) return std::isnan(change.value) ? "-" : percent(change.value);
  return fmt::format("{} ({} to {})", percent(change.value), percent(change.low),
                     percent(change.high));
}

std::vector<std::string> race_conclusions(const Race& race, const Analysis& analysis) {
  std::vector<size_t> order;
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    const std::string& verdict = analysis.standings[i].speedup.verdict;
    if (!verdict.empty() && verdict != "baseline") order.push_back(i);
  }
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
    const Speedup& speedup = analysis.standings[i].speedup;
    return std::pair(speedup.verdict == "faster", speedup.value);
  });
  std::vector<std::string> sentences;
  for (const size_t i : order) {
    const Entrant& entrant = race.entrants[i];
    const Speedup& speedup = analysis.standings[i].speedup;
    if (sentences.empty() || speedup.verdict == "no difference")
      sentences.push_back(
          conclusion_for(entrant.label, race.entrants[entrant.baseline].label, speedup));
  }
  return sentences;
}

std::vector<Table> race_tables(const Race& race, const Analysis& analysis) {
  std::vector<Table> tables = {standings_table(race, analysis)};
  if (!analysis.changes.empty()) tables.push_back(ablation_table(race, analysis));
  if (race.scaling) tables.push_back(scaling_table(analysis));
  tables.push_back(costs_table(race, analysis));
  tables.push_back(seeds_table(race, analysis));
  return tables;
}

std::string describe_race(const Race& race) {
  return fmt::format("Budget {}, {}, {}{}; on {}.", race.budget(), plural(race.seeds, "seed"),
                     race.first_crossing ? "first crossing" : "a ladder of budgets",
                     race.sweep ? ", rates swept" : "", race.hardware);
}

std::string to_text(const Table& table) {
  std::vector<size_t> widths(table.rows[0].size());
  for (const Cells& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], characters_in(row[i]));
  }
  std::string text = table.title + "\n";
  for (const Cells& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text += "  " + row[i] + std::string(widths[i] - characters_in(row[i]), ' ');
    text.erase(text.find_last_not_of(' ') + 1);
    text += "\n";
  }
  return table.caption.empty() ? text : text + "  " + table.caption + "\n";
}

}  // namespace headway
