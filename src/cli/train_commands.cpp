// The commands that make a model: train, finetune and import; and export.
#include "app/export.h"
#include "app/import.h"
#include "app/training.h"
#include "base/fail.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/observer.h"
#include "experiment/report/report.h"
#include "tasks/labelled/breakdown.h"
#include "tasks/pairs/habits.h"

namespace headway::cli {
namespace {

std::string example_use(const Task& task, const fs::path& model) {
  return replace_all(std::string(task.example), "{}", shell_path(model));
}

std::string summary_text(const TrainResult& result, const fs::path& out) {
  const RunState& state = result.state;
  const Times& times = state.times;
  const Task& task = *result.task;
  std::string change =
      std::isnan(state.loss_before)
          ? ""
          : fmt::format("On the same held-out sample, the loss went from {:.4f} to {:.4f}.\n",
                        state.loss_before, state.loss_after);
  if (!state.best.breakdown.empty()) {
    const labelled::Breakdown breakdown = labelled::parse_breakdown(state.best.breakdown);
    change += fmt::format("Always giving the {} would score {:.2f}.\n{}",
                          state.best.metric == "r_squared" ? "mean" : "commonest answer",
                          breakdown.majority, describe(breakdown));
  }
  return fmt::format(
      "Trained for {}, {} {}, in {} (preparing {}, validating {}, saving {}; {} in all).\n"
      "Validation loss {:.4f}, {}, with the weights of step {}.\n"
      "{}Try it: {}\n",
      plural(state.step, "step"), format_count(static_cast<double>(state.tokens)),
      task.models_text ? "tokens" : "targets", format_duration(times.train),
      format_duration(times.prepare), format_duration(times.validate), format_duration(times.save),
      format_duration(times.total()), state.best.loss(), describe_quality(state.best, task),
      state.best_step, change, example_use(task, out));
}

void note_ending(const RunState& state, const TrainRequest& request) {
  const bool fine_tunes = !request.data.labelled.empty();
  if (!state.finished) {
    print_note("interrupted",
               fmt::format("saved at step {}; continue with{}", state.step,
                           fine_tunes || request.data.reads_a_pipe()
                               ? " the same command and --resume"
                               : ": headway train --resume --out " + shell_path(request.out)));
  } else if (state.stop_reason == "early") {
    print_note("early stop",
               "the text is used up and validation is getting worse; more text or more dropout "
               "would help");
  } else if (state.stop_reason == "epochs" && !request.settings.epochs && !fine_tunes) {
    print_note(
        "early stop",
        "reading this text more often would help little, but more text would; --epochs 0 lifts "
        "the limit");
  }
  if (state.finished && state.best_step == 0)
    print_note(
        "note",
        fine_tunes
            ? "no step beat the inherited weights with their head, so those are kept; a longer "
              "budget may"
            : "training never beat the inherited weights, so they are kept; try a lower --lr");
  for (const auto& [name, value] : state.gauges)
    print_note("gauge", fmt::format("{} {:.3g}", name, value));
}

}  // namespace

int run_dry(const TrainRequest& request, const GeneralFlags& general) {
  ConsoleObserver observer;
  const PlanSummary plan = app::plan(request, on_all_ranks(general.device), observer);
  print_result(general.json ? plan.json : plan.text);
  return 0;
}

int run_train(const TrainRequest& request, const GeneralFlags& general) {
  ConsoleObserver observer;
  const auto [result, summary] = app::train(request, on_all_ranks(general.device), observer);
  note_ending(result.state, request);
  if (general.json) {
    print_result(summary.json);
  } else if (result.state.finished) {
    print_result(summary_text(result, request.out));
  }
  return result.state.finished ? 0 : kExitInterrupted;
}

int run_import(const ImportSettings& settings, const GeneralFlags& general) {
  ConsoleObserver observer;
  const auto [kind, parameters, context, json] = import_folder(settings, general.device, observer);
  const Task& task = task_named(kind);
  const Model model = open_model(settings.out).model;
  const std::string use =
      model.chat ? "headway chat " + shell_path(settings.out) : example_use(task, settings.out);
  const std::string text =
      fmt::format("Imported {} parameters, with a context of {} tokens.\nTry it: {}{}\n",
                  format_count(static_cast<double>(parameters)), context, use,
                  task.can(Use::translate) && !habits_of(model, "").splits_sentences
                      ? " --source-prefix 'translate English to German:'"
                      : "");
  print_result(general.json ? json : text);
  return 0;
}

int run_export(const ExportSettings& settings, const GeneralFlags& general) {
  ConsoleObserver observer;
  const auto [files, bytes, json] = app::export_folder(settings, observer);
  std::string text = fmt::format("Wrote {} to {}.\n", format_bytes(static_cast<double>(bytes)),
                                 settings.out.string());
  if (settings.format == "gguf")
    text += fmt::format("Try it: ollama create mine -f {} && ollama run mine\n",
                        shell_path(files.back()));
  print_result(general.json ? json : text);
  return 0;
}

}  // namespace headway::cli
