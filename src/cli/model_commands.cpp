// The commands that use a trained model, or score its output.
#include <unistd.h>

#include <algorithm>

#include "app/labelled.h"
#include "app/lines.h"
#include "app/score.h"
#include "app/text.h"
#include "base/fail.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/observer.h"
#include "data/reader.h"

namespace headway::cli {
namespace {

bool asks_for_labels(const LabelledEvalSettings& flags) {
  const auto& [task, texts, choices, label, answer, encoding] = flags.columns;
  return app::has_prompt(flags) || flags.limit || !flags.baseline.empty() ||
         !(task + label + answer).empty() || !texts.empty() || !choices.empty();
}

std::string csv_row(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), csv_cell);
  return join(cells, ",") + "\n";
}

int run_eval_lines(app::LoadedModel& model, const EvalFlags& flags, bool json,
                   app::Observer& observer) {
  if (flags.files.size() != 1 || asks_for_labels(flags.labelled))
    refuse("--lines scores the text of one file, and takes no flags for labelled files");
  if (json) {
    print_result(score_lines(model, flags.files[0], flags.text, observer).json);
    return 0;
  }
  std::string rows = "line,bytes,bits_per_byte,text\n";
  const auto print = [&](std::span<const LineScore> lines) {
    for (const auto& [line, bytes, bits, text] : lines) {
      rows += csv_row({std::to_string(line), std::to_string(bytes),
                       bytes > 0 ? fmt::format("{:.4f}", bits) : "", text});
    }
    print_result(std::exchange(rows, {}));
  };
  score_lines(model, flags.files[0], flags.text, print, observer);
  return 0;
}

// The input's own columns, and then ours under names that it does not have.
void print_csv(const Sheet& sheet, const PredictSummary& summary) {
  std::vector<std::string> names = sheet.columns;
  for (std::string name : {"prediction", "probability"}) {
    while (sheet.find(name)) name += "_new";
    names.push_back(name);
  }
  print_result(csv_row(names));
  for (size_t i = 0; i < summary.predictions.size(); ++i) {
    std::vector<std::string> cells;
    for (const Cell& cell : sheet.rows[i].cells) cells.push_back(join(cell, " | "));
    cells.resize(sheet.columns.size());
    cells.push_back(summary.predictions[i].text);
    cells.push_back(fmt::format("{:.4f}", summary.predictions[i].probability));
    print_result(csv_row(std::move(cells)));
  }
}

}  // namespace

int run_eval(const EvalFlags& flags, const GeneralFlags& general) {
  ConsoleObserver observer;
  app::LoadedModel model(flags.model, general.device, observer, flags.set, flags.context);
  if (flags.lines) return run_eval_lines(model, flags, general.json, observer);
  if (model.task().can(Use::predict) || asks_for_labels(flags.labelled)) {
    if (flags.files.size() != 1)
      refuse("a task is scored on one file, and {} are given", flags.files.size());
    if (flags.text.stride || flags.text.batch || !flags.text.text_fields.empty())
      refuse("--stride, --batch and --text-field are for plain text, and not for a task");
    LabelledEvalSettings settings = flags.labelled;
    settings.columns.encoding = flags.text.encoding;
    const LabelledScore score = evaluate_labelled(model, flags.files[0], settings, observer);
    print_result(general.json ? score.json : score.text);
    return 0;
  }
  const TextScore score = evaluate_files(model, flags.files, flags.text, observer);
  const std::string text =
      fmt::format("{} tokens, {} bytes: loss {:.4f}, perplexity {:.2f}, {:.4f} bits per byte\n",
                  score.tokens, score.bytes, score.loss, score.perplexity, score.bits_per_byte);
  print_result(general.json ? score.json : text);
  return 0;
}

int run_translate(const TranslateFlags& flags, Use use, const GeneralFlags& general) {
  ConsoleObserver observer;
  app::LoadedModel model(flags.model, general.device, observer);
  std::vector<Translation> all;
  const auto keep = [&](size_t /*line*/, std::span<const Translation> translations) {
    all.insert(all.end(), translations.begin(), translations.end());
  };
  const auto show = [&](size_t line, std::span<const Translation> translations) {
    std::string text;
    for (const Translation& translation : translations) {
      for (const ScoredText& one : translation.best) {
        if (flags.request.n_best) text += fmt::format("{}\t{:.4f}\t", line, one.score);
        text += one.text + "\n";
      }
      ++line;
    }
    print_result(text);
  };
  translate_file(model, use, flags.request, general.json ? app::OnTranslations(keep) : show,
                 observer);
  if (general.json) print_result(app::translations_json(all));
  return 0;
}

int run_predict(const PredictFlags& flags, const GeneralFlags& general) {
  ConsoleObserver observer;
  app::LoadedModel model(flags.model, general.device, observer);
  const auto [sheet, summary] = predict_file(model, flags.input, flags.columns, observer);
  if (general.json) {
    print_result(summary.json);
  } else {
    print_csv(sheet, summary);
  }
  return 0;
}

int run_score(const ScoreSettings& settings, const GeneralFlags& general) {
  if (settings.output == "-" && !settings.references.empty() && ::isatty(STDIN_FILENO) != 0)
    refuse("name the file to score, or send it to standard input");
  ConsoleObserver observer;
  const OutputScore score = app::score(settings, observer);
  print_result(general.json ? score.json : score.text);
  return 0;
}

}  // namespace headway::cli
