// A race and a training run, for people.
#include "arch/difference.h"
#include "arch/outline.h"
#include "base/fail.h"
#include "base/words.h"
#include "experiment/report/charts.h"
#include "experiment/report/label_section.h"
#include "experiment/report/page.h"
#include "experiment/report/report.h"
#include "train/metrics.h"
#include "train/run_folder.h"

namespace headway {
namespace {

html::Series series_of(const std::string& name, const Curve& curve, double Point::*across) {
  html::Series series{name};
  for (const Point& point : curve) series.points.emplace_back(point.*across, point.bits_per_byte);
  return series;
}

// A long run is thinned to means of neighbouring points.
html::Series series_of(const std::string& name, const std::vector<Metric>& metrics,
                       double Metric::*across, double Metric::*up) {
  html::Series series{name};
  for (size_t first = 0, count = 0; first < metrics.size(); first += count) {
    count = std::min(1 + first / 50, metrics.size() - first);
    auto& [x, y] = series.points.emplace_back();
    for (const Metric& metric : std::span(metrics).subspan(first, count)) {
      x += metric.*across / static_cast<double>(count);
      y += metric.*up / static_cast<double>(count);
    }
  }
  return series;
}

std::string race_charts(const Race& race, const Analysis& analysis) {
  std::vector<html::Series> by_time;
  std::vector<html::Series> by_steps;
  std::vector<html::RangeRow> speedups;
  std::vector<html::RangeRow> latencies;
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    const std::string& label = race.entrants[i].label;
    const Standing& standing = analysis.standings[i];
    const double latency = 1000 * race.entrants[i].decode_seconds;
    by_time.push_back(series_of(label, standing.curve, &Point::seconds));
    by_steps.push_back(series_of(label, standing.curve, &Point::steps));
    speedups.push_back(
        {label, standing.speedup.value, standing.speedup.low, standing.speedup.high});
    latencies.push_back({label, latency, 0, latency});
  }
  std::vector<html::Series> frontiers;
  for (const Frontier& frontier : analysis.frontiers)
    frontiers.push_back(series_of(frontier.label, frontier.curve, &Point::seconds));
  const std::string quality = "validation bits per byte; lower is better";
  return "<div class=\"charts\">\n" +
         html::line_chart("Quality against time", "seconds of training", quality, by_time) +
         html::line_chart("Quality against steps", "steps", quality, by_steps) +
         html::range_chart("Speedup, with 95% intervals", "times as fast as the baseline", speedups,
                           true) +
         html::range_chart("Decoding latency", "milliseconds for each token", latencies, false) +
         html::line_chart("The best size at each budget", "seconds of training", quality,
                          frontiers) +
         "</div>\n";
}

std::string advice_on_seeds(const Analysis& analysis) {
  constexpr int kMostSeeds = 100;
  int most = 0;
  for (const Standing& standing : analysis.standings)
    most = std::max(most, standing.speedup.seeds_needed);
  return most == 0
             ? ""
             : fmt::format("To add seeds, run 'headway compare' again with --resume --seeds {}.",
                           std::min(most, kMostSeeds));
}

std::string code_section(const Race& race) {
  const auto outline_of = [](const Entrant& entrant) {
    return outline(parse_architecture(entrant.text, entrant.architecture));
  };
  std::string section = "<h2>How the code differs</h2>\n";
  for (const Entrant& entrant : race.entrants) {
    const Entrant& baseline = race.entrants[entrant.baseline];
    if (&baseline == &entrant) continue;
    const std::string code = difference(outline_of(baseline), outline_of(entrant));
    section += html::paragraph(fmt::format("{} against {}{}", entrant.label, baseline.label,
                                           code.empty() ? ": the same code." : ":"),
                               "soft") +
               (code.empty() ? "" : html::difference(code));
  }
  return section;
}

}  // namespace

std::string race_text(const Race& race, const Analysis& analysis) {
  std::string text;
  for (const Table& table : race_tables(race, analysis)) text += to_text(table) + "\n";
  text += describe_race(race) + "\n";
  for (const std::string& sentence : race_conclusions(race, analysis)) text += sentence + "\n";
  if (const std::string advice = advice_on_seeds(analysis); !advice.empty()) text += advice + "\n";
  for (const std::string& warning : analysis.warnings) text += "Warning: " + warning + ".\n";
  return text;
}

std::string race_page(const Race& race, const Analysis& analysis) {
  const Provenance& provenance = race.provenance;
  std::string body;
  for (const std::string& sentence : race_conclusions(race, analysis))
    body += html::paragraph(sentence, body.empty() ? "conclusion" : "");
  body += html::paragraph(describe_race(race), "soft");
  for (const std::string& warning : analysis.warnings)
    body += html::paragraph("Warning: " + warning + ".", "warning");
  const std::vector<Table> tables = race_tables(race, analysis);
  for (const Table& table : tables)
    body += html::table(table) + (&table == tables.data() ? race_charts(race, analysis) : "");

  Table shared{"What the entrants share",
               {{"Setting", "Value"},
                {"text", join(provenance.files)},
                {"validation", provenance.valid_files.empty() ? "held out from the text"
                                                              : join(provenance.valid_files)}}};
  if (!race.test_files.empty()) shared.rows.push_back({"test", join(race.test_files)});
  if (!analysis.differences.contains("lr"))
    shared.rows.push_back({"lr", fmt::format("{:.3g}", analysis.standings[0].rate)});
  for (const auto& [name, value] : race.entrants[0].facts) {
    if (!analysis.differences.contains(name)) shared.rows.push_back({name, value});
  }
  body += html::table(shared);
  for (const std::string& note : race.notes) body += html::paragraph(note, "soft");
  body += code_section(race) + "<h2>Architectures</h2>\n";
  for (const Entrant& entrant : race.entrants)
    body += html::folded_code(entrant.label, entrant.text);
  return html::page(fmt::format("A race against {}, at {}", race.entrants[0].label, race.budget()),
                    body);
}

std::string run_page(const fs::path& folder) {
  const StoredModel stored = open_model(folder);
  const Model& model = stored.model;
  const auto [recipe, provenance] = parse_training(stored.training);
  const Metrics metrics = read_metrics(stored.folder);
  const bool task = !task_of(model).models_text;
  Table facts{"The run",
              {{"Setting", "Value"},
               {"text", join(provenance.files)},
               {"tokenizer", fmt::format("{} {}", model.tokenizer.kind(), model.tokenizer.size())},
               {"parameters", std::to_string(count_elements(model.parameters(Mode::training)))},
               {"budget", describe_budget(recipe)},
               {"batch", task_of(model, provenance).form == kText
                             ? fmt::format("{} sequences of {} tokens", recipe.batch, model.context)
                             : describe_batch(recipe)},
               {"optimizer", describe_optimizer(recipe)}}};
  std::string body;
  std::string labels;
  if (has_checkpoint(stored.folder)) {
    const RunState state = read_run_state(stored.folder);
    if (!state.finished) body += html::paragraph("Warning: the run has not finished.", "warning");
    facts.rows.push_back({"saved at", fmt::format("step {}, after {}", state.step,
                                                  format_duration(state.times.train))});
    facts.rows.push_back(
        {"validation " + (!task                       ? "bits per byte"
                          : state.best.metric.empty() ? "score"
                                                      : replace_all(state.best.metric, "_", " ")),
         task ? figure(state.best.quality, 2) : figure(state.best.bits_per_byte(), 4)});
    if (!state.best.breakdown.empty()) {
      const labelled::Breakdown breakdown = labelled::parse_breakdown(state.best.breakdown);
      facts.rows.push_back({"always giving the usual answer", figure(breakdown.majority, 2)});
      labels = label_section(breakdown, model, provenance);
    }
    for (const auto& [name, value] : state.gauges) facts.rows.push_back({name, figure(value, 3)});
  }
  body +=
      html::table(facts) + labels + "<div class=\"charts\">\n" +
      html::line_chart("Quality against time", "seconds of training",
                       task ? "score; higher is better" : "bits per byte; lower is better",
                       {series_of("validation", metrics.validation, &Metric::seconds,
                                  task ? &Metric::score : &Metric::bits_per_byte)}) +
      html::line_chart("Loss against steps", "steps", "nats per token",
                       {series_of("validation", metrics.validation, &Metric::step, &Metric::loss),
                        series_of("training", metrics.training, &Metric::step, &Metric::loss)}) +
      "</div>\n<h2>Architecture</h2>\n" +
      html::folded_code(model.architecture.name, to_string(model.architecture));
  return html::page("Training " + model.architecture.name, body);
}

}  // namespace headway
