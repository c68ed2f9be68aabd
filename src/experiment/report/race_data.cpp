// The results of a race or a run for other programs: JSON and CSV.

#include "base/fail.h"
#include "base/json.h"
#include "base/machine.h"
#include "base/words.h"
#include "experiment/report/report.h"
#include "tasks/labelled/breakdown.h"

namespace headway {
namespace {

Json speedup_json(const Speedup& speedup) {
  constexpr std::array kMeasures = {"measured", "inverse", "at least", "at most"};
  return {
      {"speedup", speedup.value},
      {"speedup_low", speedup.low},
      {"speedup_high", speedup.high},
      {"verdict", speedup.verdict.empty() ? Json() : Json(speedup.verdict)},
      {"measure",
       std::isnan(speedup.value) ? Json() : Json(kMeasures[static_cast<size_t>(speedup.measure)])},
      {"speedup_by_seed", speedup.by_seed}};
}

Json results_json(const Race& race, const Analysis& analysis) {
  Json results = Json::array();
  for (size_t i = 0; i < race.entrants.size(); ++i) {
    const Entrant& entrant = race.entrants[i];
    const Standing& standing = analysis.standings[i];
    const int needed = standing.speedup.seeds_needed;
    Json& result = results.emplace_back(
        Json{{"arch", entrant.label}, {"bits_per_byte", standing.bits_per_byte}});
    result.update(speedup_json(standing.speedup));
    result.update({{"steps_saved", standing.speedup.step_gain},
                   {"step_speed", standing.speedup.value / standing.speedup.step_gain},
                   {"test_bits_per_byte", standing.test_bits_per_byte},
                   {"bits_per_byte_by_seed", standing.by_seed},
                   {"parameters", entrant.parameters},
                   {"steps", standing.steps},
                   {"step_seconds", standing.step_seconds},
                   {"decode_seconds_per_token", entrant.decode_seconds},
                   {"lr", standing.rate},
                   {"budget", race.budget()},
                   {"gauges", standing.gauges},
                   {"bits_per_byte_low", standing.bits_interval.low},
                   {"bits_per_byte_high", standing.bits_interval.high},
                   {"change", std::expm1(standing.change.value)},
                   {"change_low", std::expm1(standing.change.low)},
                   {"change_high", std::expm1(standing.change.high)},
                   {"seeds_needed", needed > 0 ? Json(needed) : Json()}});
  }
  return results;
}

Json runs_json(const Race& race) {
  Json runs = Json::array();
  for (const Run& run : race.runs) {
    const Recipe recipe = recipe_for(race, run.job);
    const auto known = [](double value) { return value > 0 ? value : NAN; };
    runs.push_back({{"arch", race.entrants[run.job.entrant].label},
                    {"seed", recipe.seed},
                    {"budget", race.budget(run.job.rung)},
                    {"lr", recipe.lr},
                    {"sweep", run.job.sweep},
                    {"diverged", run.diverged},
                    {"steps", static_cast<int64_t>(run.end.steps)},
                    {"train_seconds", known(run.end.seconds)},
                    {"bits_per_byte", known(run.end.bits_per_byte)},
                    {"test_bits_per_byte", known(run.test_bits_per_byte)}});
  }
  return runs;
}

// One column for each key that holds a single value.
std::string csv_of(const Json& objects) {
  std::vector<std::string> header;
  std::string rows;
  for (const Json& object : objects) {
    std::vector<std::string> cells;
    for (const auto& [key, value] : object.items()) {
      if (value.is_structured()) continue;
      if (rows.empty()) header.push_back(key);
      const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
      cells.push_back(csv_cell(!value.is_string() && text == "null" ? "" : text));
    }
    rows += join(cells, ",") + "\n";
  }
  return join(header, ",") + "\n" + rows;
}

}  // namespace

std::string race_json(const Race& race, const Analysis& analysis) {
  Json all = {{"results", results_json(race, analysis)},
              {"finished", race.finished},
              {"budget", race.budget()},
              {"seeds", race.seeds},
              {"protocol", race.first_crossing ? "first-crossing" : "ladder"},
              {"hardware", race.hardware},
              {"differences", analysis.differences},
              {"drift", analysis.clock.drift},
              {"clock_noise", analysis.clock.noise},
              {"drifted", analysis.clock.drifted()},
              {"warnings", analysis.warnings},
              {"notes", race.notes}};
  for (const Change& change : analysis.changes) {
    Json& entry = all["ablation"].emplace_back(Json{{"change", change.name},
                                                    {"inserted", speedup_json(change.inserted)},
                                                    {"removed", speedup_json(change.removed)}});
    entry["inserted"]["perplexity_gain"] = change.inserted_gain;
    entry["removed"]["perplexity_gain"] = change.removed_gain;
  }
  for (const Frontier& frontier : analysis.frontiers) {
    all["scaling"]
        .emplace_back(Json{{"arch", frontier.label},
                           {"scale", frontier.law.scale},
                           {"exponent", frontier.law.exponent},
                           {"best_sizes", frontier.sizes}})
        .update(speedup_json(frontier.factor));
    all["scaling"].back()["measure"] = "fitted";
  }
  all["runs"] = runs_json(race);
  return json_line(all);
}

std::string run_json(const TrainResult& result, const fs::path& out) {
  const RunState& state = result.state;
  // NaN, before any validation, is written as null.
  Json summary = {{"steps", state.step},
                  {"tokens", state.tokens},
                  {"parameters", result.parameters},
                  {"train_seconds", state.times.train},
                  {"count_seconds", state.count_seconds},
                  {"prepare_seconds", state.times.prepare},
                  {"valid_seconds", state.times.validate},
                  {"save_seconds", state.times.save},
                  {"total_seconds", state.times.total()},
                  {"valid_loss", state.best.loss()},
                  {"valid_bits_per_byte", state.best.bits_per_byte()},
                  {"valid_share", state.best.share},
                  {"best_step", std::max<int64_t>(state.best_step, 0)},
                  {"stop_reason", state.finished ? state.stop_reason : "interrupted"},
                  {"peak_memory_bytes", peak_memory()},
                  {"gauges", state.gauges},
                  {"out", out.string()}};
  if (std::isfinite(state.loss_before))
    summary.update(
        {{"valid_loss_before", state.loss_before}, {"valid_loss_after", state.loss_after}});
  if (!result.task->models_text) summary.erase("valid_bits_per_byte");
  if (!result.task->quality.empty())
    summary[std::string(result.task->quality_key)] = state.best.quality;
  if (!state.best.breakdown.empty()) {
    summary["metric"] = state.best.metric;
    summary.update(Json::parse(to_json(labelled::parse_breakdown(state.best.breakdown))));
  }
  return json_line(summary);
}

void write_race_files(const fs::path& folder, const Race& race, const Analysis& analysis) {
  write_file(folder / kReportFile, race_page(race, analysis));
  write_file(folder / kResultsFile, race_json(race, analysis));
  write_file(folder / kResultsTable, csv_of(results_json(race, analysis)));
  write_file(folder / kRunsTable, csv_of(runs_json(race)));
}

}  // namespace headway
