#include "app/labelled.h"

#include "app/checks.h"
#include "base/json.h"
#include "base/words.h"
#include "tasks/labelled/breakdown.h"
#include "tasks/labelled/prediction_json.h"
#include "tasks/labelled/predictor.h"
#include "tasks/labelled/prompting.h"

namespace headway::app {
namespace {

using labelled::LabelledData;
using labelled::TaskScore;

constexpr int64_t kPromptTokensAtOnce = 64;

struct Answers {
  std::vector<labelled::Prediction> predictions{};
  int64_t cut = 0;
  int64_t windowed = 0;
  int64_t unmatched = 0;
};

bool was_tuned_for(const Model& model, const LabelledData& data) {
  return labelled::output_of(model) == data.columns.output;
}

Answers ask_fine_tuned(LoadedModel& loaded, const LabelledData& data, Observer& observer,
                       bool with_probabilities = false) {
  const Model& model = loaded.model();
  if (!was_tuned_for(model, data))
    refuse_kind(loaded.stored(), "a model for the task in " + data.sheet.file);
  Workspace workspace = loaded.weights(observer);
  auto [predictions, cut, windowed] = labelled::predict(model, workspace, data, with_probabilities,
                                                        observer.progress_of("predicting"));
  note_overflow(data, cut, windowed, observer);
  return {std::move(predictions), cut.count, windowed.count};
}

labelled::Prompting prompting_of(const LabelledEvalSettings& settings, const Model& model,
                                 const LabelledData& data) {
  const std::string& name = settings.prompt_template;
  if (name.empty() && data.benchmark == nullptr)
    refuse(
        "a language model needs a prompt: name a --task or give a --template, or else finetune it "
        "first");
  labelled::Prompting prompting{
      labelled::load_template(name.empty() ? data.benchmark->name : name)};
  prompting.shots = settings.shots.value_or(settings.examples.empty() ? 0 : 1);
  if (prompting.shots > 0 && settings.examples.empty())
    refuse("--shots needs --examples, a labelled file to draw them from");
  if (prompting.shots > 0)
    prompting.examples = labelled::read_labelled(settings.examples, settings.columns, model, true);
  prompting.generates = settings.method == "generate";
  prompting.seed = settings.seed;
  return prompting;
}

Answers ask(LoadedModel& loaded, const LabelledData& data, const LabelledEvalSettings& settings,
            Observer& observer) {
  if (loaded.task().can(Use::predict)) return ask_fine_tuned(loaded, data, observer);
  if (!loaded.task().can(Use::generate))
    refuse_kind(loaded.stored(), "a language model or a fine-tuned one");
  const Model& model = loaded.model();
  const labelled::Prompting prompting = prompting_of(settings, model, data);
  Workspace workspace = loaded.weights(observer);
  TextRow row(std::make_shared<Engine>(labelled::without_memory(model.architecture), model.sizes(1),
                                       workspace, kPromptTokensAtOnce));
  row.use_counts(model);
  labelled::Prompted prompted =
      answer_prompts(model, row, prompting, data, observer.progress_of("answering"));
  prompted.cut.note(data, "lose the start of their prompt", observer);
  if (prompted.unmatched > 0)
    observer.note("note",
                  fmt::format("{} generated answers are none of those on offer, and count as wrong",
                              prompted.unmatched));
  return {std::move(prompted.predictions), prompted.cut.count, 0, prompted.unmatched};
}

// A fine-tuned baseline reads the texts that it learned from, and is held to the same truths.
LabelledData as_read_by(const Model& model, const LabelledData& data, ColumnOptions options) {
  if (!was_tuned_for(model, data)) return data;
  if (data.columns.truth) {
    (data.columns.output == labelled::Output::span ? options.answer : options.label) =
        data.sheet.columns[*data.columns.truth];
  }
  return labelled::labelled_data_of(data.sheet, options, model, true);
}

PredictSummary summary_of(const Model& model, Answers answers, bool with_json = true) {
  PredictSummary summary;
  summary.labels = labelled::names_in(model, labelled::kLabels);
  Json all = Json::array();
  for (labelled::Prediction& one : answers.predictions) {
    if (with_json) all.push_back(prediction_json(model, one));
    summary.predictions.push_back({std::move(one.text), one.probability, one.score,
                                   std::move(one.labels), std::move(one.probabilities)});
  }
  summary.json =
      json_line({{"predictions", all}, {"cut", answers.cut}, {"windowed", answers.windowed}});
  return summary;
}

LabelledScore summary_of(const LabelledData& data, const Answers& answers,
                         const std::vector<TaskScore>& scores) {
  const std::string task = data.benchmark == nullptr ? "" : data.benchmark->name;
  LabelledScore summary;
  summary.examples = std::ssize(data.items);
  summary.text =
      fmt::format("{} examples{}\n", summary.examples, task.empty() ? "" : " of " + task);
  Json metrics = Json::object();
  for (const auto& [name, value, standard_error, majority, from_baseline] : scores) {
    summary.metrics.push_back({name, value, standard_error, majority});
    metrics[name] = {{"value", value}, {"standard_error", standard_error}, {"majority", majority}};
    // An error is in the scores' own unit, whatever its size.
    const auto figure = [is_error = name == "rmse" || name == "mae"](double number,
                                                                     const char* sign = "") {
      return (number < 0 ? "" : sign) + (is_error ? fmt::to_string(round_to_digits(number, 4))
                                                  : fmt::format("{:.2f}", number));
    };
    summary.text += fmt::format(
        "{} {}, standard error {}; the {} scores {}\n", replace_all(name, "_", " "), figure(value),
        figure(standard_error),
        data.columns.output == labelled::Output::score ? "mean" : "majority", figure(majority));
    if (!from_baseline) continue;
    const auto& [difference, interval, p] = *from_baseline;
    metrics[name]["baseline"] = {{"value", value - difference},
                                 {"difference", difference},
                                 {"interval", {interval.low, interval.high}},
                                 {"p", p}};
    summary.text += fmt::format("  {} from the baseline's {}; 95% interval {} to {}, p = {:.3f}\n",
                                figure(difference, "+"), figure(value - difference),
                                figure(interval.low, "+"), figure(interval.high, "+"), p);
  }
  const labelled::Breakdown breakdown = break_down(data, answers.predictions, scores[0].name);
  summary.text += describe(breakdown);
  Json all = {
      {"task", task},       {"examples", summary.examples}, {"metrics", metrics},
      {"cut", answers.cut}, {"windowed", answers.windowed}, {"unmatched", answers.unmatched}};
  all.update(Json::parse(to_json(breakdown)));
  summary.json = json_line(all);
  return summary;
}

}  // namespace

PredictedFile predict_file(LoadedModel& loaded, const std::string& file,
                           const ColumnOptions& columns, Observer& observer, PredictParts parts) {
  require_use(loaded.stored(), Use::predict);
  LabelledData data = labelled::read_labelled(file, columns, loaded.model(), false);
  observer.note("columns", describe(data.columns, data.sheet));
  PredictSummary summary = summary_of(
      loaded.model(), ask_fine_tuned(loaded, data, observer, parts.probabilities), parts.json);
  return {std::move(data.sheet), std::move(summary)};
}

PredictSummary predict(LoadedModel& loaded, std::span<const PredictInput> inputs,
                       Observer& observer) {
  require_use(loaded.stored(), Use::predict);
  if (inputs.empty()) return summary_of(loaded.model(), {});
  std::vector<labelled::Item> items;
  for (const auto& [texts, choices] : inputs) {
    check_utf8("an input", join(texts) + " " + join(choices));
    items.push_back({texts, choices});
  }
  const LabelledData data = labelled::data_to_predict(loaded.model(), std::move(items));
  return summary_of(loaded.model(), ask_fine_tuned(loaded, data, observer, true));
}

bool has_prompt(const LabelledEvalSettings& settings) {
  return !settings.prompt_template.empty() || settings.shots || !settings.examples.empty() ||
         !settings.method.empty();
}

LabelledScore evaluate_labelled(LoadedModel& loaded, const std::string& file,
                                const LabelledEvalSettings& settings, Observer& observer) {
  check_range("--limit", settings.limit, 1, kLargestCount);
  check_range("--shots", settings.shots, 0, 1000);
  check_choice("--method", settings.method, {"likelihood", "generate"});
  std::optional<LoadedModel> other;
  DeviceOptions as_stored = loaded.device();
  as_stored.weights.clear();
  if (!settings.baseline.empty()) other.emplace(settings.baseline, as_stored, observer);
  if (has_prompt(settings) && loaded.task().can(Use::predict) &&
      (!other || other->task().can(Use::predict)))
    refuse(
        "{} is fine-tuned, so it takes no prompt: leave out --template, --shots, --examples and "
        "--method",
        loaded.stored().folder.string());
  LabelledData data = labelled::read_labelled(file, settings.columns, loaded.model(), true);
  LabelledData others = other ? as_read_by(other->model(), data, settings.columns) : LabelledData();
  for (LabelledData* const each : {&data, &others}) {
    if (!settings.limit || *settings.limit >= std::ssize(each->items)) continue;
    each->items.resize(*settings.limit);
    each->sheet.rows.resize(*settings.limit);
  }
  observer.note("columns", describe(data.columns, data.sheet));
  note_unlabelled(data, observer);
  if (other) observer.note("baseline", describe(others.columns, others.sheet));
  const Answers answers = ask(loaded, data, settings, observer);
  const Answers baseline = other ? ask(*other, others, settings, observer) : Answers();
  return summary_of(data, answers,
                    score_task(data, answers.predictions, baseline.predictions, settings.seed));
}

}  // namespace headway::app
