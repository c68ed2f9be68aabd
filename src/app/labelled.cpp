#include "app/labelled.h"

#include "app/checks.h"
#include "base/json.h"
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

Answers ask_fine_tuned(LoadedModel& loaded, const LabelledData& data, Observer& observer) {
  const Model& model = loaded.model();
  if (!was_tuned_for(model, data))
    refuse_kind(loaded.stored(), "a model for the task in " + data.sheet.file);
  const labelled::Sequences sequences = encode_and_note(model, data, observer);
  Workspace workspace = loaded.weights(observer);
  labelled::Predicted predicted =
      labelled::predict(model, workspace, data, sequences, observer.progress_of("predicting"))
          .value();
  if (!std::isfinite(predicted.score.nats)) fail("the model's output is not finite");
  return {std::move(predicted.predictions), sequences.cut.count, sequences.windowed.count};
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
  (data.columns.output == labelled::Output::span ? options.answer : options.label) =
      data.sheet.columns[data.columns.truth.value()];
  return labelled::labelled_data_of(data.sheet, options, model, true);
}

PredictSummary summary_of(const Answers& answers) {
  PredictSummary summary;
  Json all = Json::array();
  for (const auto& [text, probability] : answers.predictions) {
    summary.predictions.push_back({text, probability});
    all.push_back({{"prediction", text}, {"probability", probability}});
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
    summary.text += fmt::format("{} {:.2f}, standard error {:.2f}; the majority scores {:.2f}\n",
                                replace_all(name, "_", " "), value, standard_error, majority);
    if (!from_baseline) continue;
    const auto& [difference, interval, p] = *from_baseline;
    metrics[name]["baseline"] = {{"value", value - difference},
                                 {"difference", difference},
                                 {"interval", {interval.low, interval.high}},
                                 {"p", p}};
    summary.text += fmt::format(
        "  {:+.2f} from the baseline's {:.2f}; 95% interval {:+.2f} to {:+.2f}, p = {:.3f}\n",
        difference, value - difference, interval.low, interval.high, p);
  }
  summary.json = json_line({{"task", task},
                            {"examples", summary.examples},
                            {"metrics", metrics},
                            {"cut", answers.cut},
                            {"windowed", answers.windowed},
                            {"unmatched", answers.unmatched}});
  return summary;
}

}  // namespace

PredictedFile predict_file(LoadedModel& loaded, const std::string& file,
                           const ColumnOptions& columns, Observer& observer) {
  require_use(loaded.stored(), Use::predict);
  LabelledData data = labelled::read_labelled(file, columns, loaded.model(), false);
  observer.note("columns", describe(data.columns, data.sheet));
  PredictSummary summary = summary_of(ask_fine_tuned(loaded, data, observer));
  return {std::move(data.sheet), std::move(summary)};
}

PredictSummary predict(LoadedModel& loaded, std::span<const PredictInput> inputs,
                       Observer& observer) {
  require_use(loaded.stored(), Use::predict);
  if (inputs.empty()) return summary_of({});
  std::vector<labelled::Item> items;
  for (const auto& [texts, choices] : inputs) {
    check_utf8("an input", join(texts) + " " + join(choices));
    items.push_back({texts, choices});
  }
  const LabelledData data = labelled::data_to_predict(loaded.model(), std::move(items));
  return summary_of(ask_fine_tuned(loaded, data, observer));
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
