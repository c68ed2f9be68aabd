// `finetune`, `predict`, and `eval` on a labelled file.
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/observer.h"
#include "model/task_head.h"
#include "tasks/labelled/predictor.h"
#include "tasks/labelled/prompting.h"

namespace headway::cli {
namespace {

using labelled::Prediction;
using labelled::TaskData;
using labelled::TaskScore;

constexpr int64_t kPromptTokensAtOnce = 64;

struct Answers {
  std::vector<Prediction> predictions;
  int64_t cut = 0;
  int64_t windowed = 0;
  int64_t unmatched = 0;
};

void note_overflow(const labelled::Overflow& overflow, const TaskData& data,
                   std::string_view fate) {
  if (overflow.count > 0) print_note("note", overflow.describe(data, fate));
}

Answers ask_fine_tuned(const StoredModel& stored, const TaskData& data, const Common& common) {
  const Model& model = stored.model;
  if (model.kind != data.columns.kind)
    refuse_kind(stored, "a model for the task in " + data.sheet.file);
  const labelled::Sequences sequences = encode_task(model, data);
  note_overflow(sequences.cut, data, "are cut");
  note_overflow(sequences.windowed, data, "are read in windows");
  Workspace workspace = stored.load_for_inference(open_device(common));
  ProgressBar bar;
  const auto show = [&](double done) {
    if (bar.due()) bar.show(done, "predicting");
    return true;
  };
  labelled::Predicted predicted =
      predict(model, workspace, data, sequences, show).value_or(labelled::Predicted());
  if (!std::isfinite(predicted.score.nats)) fail("the model's output is not finite");
  return {std::move(predicted.predictions), sequences.cut.count, sequences.windowed.count};
}

labelled::Prompting prompting_of(const TaskFlags& flags, const Model& model, const TaskData& data) {
  if (flags.form.empty() && data.benchmark == nullptr)
    refuse(
        "a language model needs a prompt: name a --task or give a --template, or else finetune it "
        "first");
  labelled::Prompting prompting{
      labelled::load_template(flags.form.empty() ? data.benchmark->name : flags.form)};
  prompting.shots = flags.shots.value_or(flags.examples.empty() ? 0 : 1);
  if (prompting.shots > 0 && flags.examples.empty())
    refuse("--shots needs --examples, a labelled file to draw them from");
  if (prompting.shots > 0)
    prompting.examples = read_task(flags.examples, flags.columns, model, true);
  prompting.generates = flags.method == "generate";
  prompting.seed = flags.seed.value_or(1);
  return prompting;
}

Answers ask(const StoredModel& stored, const TaskData& data, const TaskFlags& flags,
            const Common& common) {
  const Model& model = stored.model;
  if (does_task(model.kind)) return ask_fine_tuned(stored, data, common);
  if (model.kind != ModelKind::language)
    refuse_kind(stored, "a language model or a fine-tuned one");
  const labelled::Prompting prompting = prompting_of(flags, model, data);
  Workspace workspace(open_device(common));
  Decoder decoder(without_memory(model.architecture), model.sizes(1), workspace,
                  kPromptTokensAtOnce);
  stored.load_weights(workspace, parameters_of(decoder.graph()));
  ProgressBar bar;
  labelled::Prompted prompted = answer_prompts(model, decoder, prompting, data, [&](double done) {
    if (bar.due()) bar.show(done, "answering");
  });
  note_overflow(prompted.cut, data, "lose the start of their prompt");
  if (prompted.unmatched > 0)
    print_note("note",
               fmt::format("{} generated answers are none of those on offer, and count as wrong",
                           prompted.unmatched));
  return {std::move(prompted.predictions), prompted.cut.count, 0, prompted.unmatched};
}

// A fine-tuned baseline reads the texts that it learned from, and is held to the same truths.
TaskData as_read_by(const Model& model, const TaskData& data, labelled::ColumnOptions options) {
  if (model.kind != data.columns.kind) return data;
  (model.kind == ModelKind::answerer ? options.answer : options.label) =
      data.sheet.columns[data.columns.truth.value()];
  return task_of(data.sheet, options, model, true);
}

void print_task_json(const TaskData& data, const Answers& answers,
                     const std::vector<TaskScore>& scores) {
  auto metrics = nlohmann::ordered_json::object();
  for (const TaskScore& score : scores) {
    auto& entry = metrics[score.name] = {{"value", score.value},
                                         {"standard_error", score.standard_error},
                                         {"majority", score.majority}};
    if (!score.from_baseline) continue;
    const auto& [difference, interval, p] = *score.from_baseline;
    entry["baseline"] = {{"value", score.value - difference},
                         {"difference", difference},
                         {"interval", {interval.low, interval.high}},
                         {"p", p}};
  }
  print_json({{"task", data.benchmark == nullptr ? "" : data.benchmark->name},
              {"examples", data.items.size()},
              {"metrics", metrics},
              {"cut", answers.cut},
              {"windowed", answers.windowed},
              {"unmatched", answers.unmatched}});
}

void print_task_text(const TaskData& data, const std::vector<TaskScore>& scores) {
  std::string text = fmt::format("{} examples{}\n", data.items.size(),
                                 data.benchmark == nullptr ? "" : " of " + data.benchmark->name);
  for (const TaskScore& score : scores) {
    text += fmt::format("{} {:.2f}, standard error {:.2f}; the majority scores {:.2f}\n",
                        replace_all(score.name, "_", " "), score.value, score.standard_error,
                        score.majority);
    if (!score.from_baseline) continue;
    const auto& [difference, interval, p] = *score.from_baseline;
    text += fmt::format(
        "  {:+.2f} from the baseline's {:.2f}; 95% interval {:+.2f} to {:+.2f}, p = {:.3f}\n",
        difference, score.value - difference, interval.low, interval.high, p);
  }
  print_result(text);
}

// The input's own columns, and then ours under names that it does not have.
std::vector<std::string> output_columns(const Sheet& sheet) {
  std::vector<std::string> names = sheet.columns;
  for (std::string name : {"prediction", "probability"}) {
    while (sheet.find(name)) name += "_new";
    names.push_back(name);
  }
  return names;
}

void print_csv_row(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), csv_cell);
  print_result(join(cells, ",") + "\n");
}

}  // namespace

int run_finetune(const labelled::FinetuneOptions& options, const Common& common) {
  ConsoleObserver observer;
  return report_training(finetune(options, open_device(common), observer), options.train, common);
}

int run_predict(const PredictFlags& flags, const Common& common) {
  const StoredModel stored = open_model(flags.model);
  if (!does_task(stored.model.kind)) refuse_kind(stored, "a fine-tuned model");
  const TaskData data = read_task(flags.input, flags.columns, stored.model, false);
  print_note("columns", describe(data.columns, data.sheet));
  const Answers answers = ask_fine_tuned(stored, data, common);
  if (common.json) {
    auto predictions = nlohmann::ordered_json::array();
    for (const auto& [text, probability] : answers.predictions)
      predictions.push_back({{"prediction", text}, {"probability", probability}});
    print_json(
        {{"predictions", predictions}, {"cut", answers.cut}, {"windowed", answers.windowed}});
    return 0;
  }
  print_csv_row(output_columns(data.sheet));
  for (size_t i = 0; i < data.items.size(); ++i) {
    std::vector<std::string> cells;
    for (const Cell& cell : data.sheet.rows[i].cells) cells.push_back(join(cell, " | "));
    cells.resize(data.sheet.columns.size());
    cells.push_back(answers.predictions[i].text);
    cells.push_back(fmt::format("{:.4f}", answers.predictions[i].probability));
    print_csv_row(std::move(cells));
  }
  return 0;
}

int run_task_eval(StoredModel stored, const EvalFlags& flags, const Common& common) {
  const TaskFlags& task = flags.task;
  if (flags.files.size() != 1)
    refuse("a task is scored on one file, and {} are given", flags.files.size());
  if (flags.stride > 0 || flags.batch || !flags.text_fields.empty())
    refuse("--stride, --batch and --text-field are for plain text, and not for a task");
  stored.model.context = flags.context.value_or(stored.model.context);
  const std::optional<StoredModel> other =
      task.baseline.empty() ? std::nullopt : std::optional(open_model(task.baseline));
  if (task.is_prompted() && does_task(stored.model.kind) &&
      (!other || does_task(other->model.kind)))
    refuse(
        "{} is fine-tuned, so it takes no prompt: leave out --template, --shots, --examples and "
        "--method",
        flags.model);
  TaskData data = read_task(flags.files[0], task.columns, stored.model, true);
  TaskData others = other ? as_read_by(other->model, data, task.columns) : TaskData();
  for (TaskData* const each : {&data, &others}) {
    if (!task.limit || *task.limit >= std::ssize(each->items)) continue;
    each->items.resize(*task.limit);
    each->sheet.rows.resize(*task.limit);
  }
  print_note("columns", describe(data.columns, data.sheet));
  if (other) print_note("baseline", describe(others.columns, others.sheet));
  const Answers answers = ask(stored, data, task, common);
  const std::vector<TaskScore> scores =
      score_task(data, answers.predictions,
                 other ? ask(*other, others, task, common).predictions : std::vector<Prediction>(),
                 task.seed.value_or(1));
  if (common.json) {
    print_task_json(data, answers, scores);
  } else {
    print_task_text(data, scores);
  }
  return 0;
}

}  // namespace headway::cli
