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
#include "tasks/labelled/head.h"

namespace headway::cli {
namespace {

bool asks_for_labels(const LabelledEvalSettings& flags) {
  const auto& [task, texts, choices, label, answer, encoding, learn] = flags.columns;
  return app::has_prompt(flags) || flags.limit || !flags.baseline.empty() ||
         !(task + label + answer).empty() || !texts.empty() || !choices.empty();
}

std::string csv_row(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), csv_cell);
  return join(cells, ",") + "\n";
}

int run_eval_lines(app::LoadedModel& model, const EvalFlags& flags, bool json,
                   app::Observer& observer) {
  if (asks_for_labels(flags.labelled))
    refuse("--lines scores text or pairs, and takes no flags for labelled files");
  if (json) {
    print_result(score_lines(model, flags.files, flags.text, observer).json);
    return 0;
  }
  const bool of_pairs = model.task().can(Use::translate);
  std::string rows =
      fmt::format("line,bytes,bits_per_byte,{}\n", of_pairs ? "source,target" : "text");
  const auto print = [&](std::span<const LineScore> lines) {
    for (const auto& [line, bytes, bits, text, source] : lines) {
      std::vector<std::string> cells = {std::to_string(line), std::to_string(bytes),
                                        bytes > 0 ? fmt::format("{:.4f}", bits) : "", text};
      if (of_pairs) cells.insert(cells.end() - 1, source);
      rows += csv_row(std::move(cells));
    }
    print_result(std::exchange(rows, {}));
  };
  score_lines(model, flags.files, flags.text, print, observer);
  return 0;
}

// The input's own columns, and then ours under names that it does not have.
void print_csv(const Sheet& sheet, const PredictSummary& summary) {
  constexpr size_t kBytesInAWrite = 1U << 16U;
  const PredictSummary::Prediction& first = summary.predictions.at(0);
  std::vector<std::string> ours = {"prediction"};
  if (!std::isnan(first.probability)) ours.emplace_back("probability");
  for (size_t i = 0; i < first.probabilities.size(); ++i)
    ours.push_back("probability_" + summary.labels[i]);
  std::vector<std::string> names = sheet.columns;
  for (std::string& name : ours) {
    while (sheet.find(name)) name += "_new";
    names.push_back(name);
  }
  std::string rows = csv_row(names);
  for (size_t i = 0; i < summary.predictions.size(); ++i) {
    const PredictSummary::Prediction& own = summary.predictions[i];
    for (const Cell& cell : sheet.rows[i].cells)
      rows.append(csv_cell(join(cell, " | "))).append(",");
    rows += csv_cell(own.text);
    if (!std::isnan(own.probability)) rows += fmt::format(",{:.4f}", own.probability);
    for (const double probability : own.probabilities) rows += fmt::format(",{:.4f}", probability);
    rows += '\n';
    if (rows.size() >= kBytesInAWrite) print_result(std::exchange(rows, {}));
  }
  print_result(rows);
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
      fmt::format("{} tokens, {} bytes: loss {:.4f}, perplexity {:.2f}, {:.4f} bits per byte{}\n",
                  score.tokens, score.bytes, score.loss, score.perplexity, score.bits_per_byte,
                  score.bleu ? fmt::format("; BLEU {:.2f}", *score.bleu) : "");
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
  require_use(model.stored(), Use::predict);
  if (flags.probabilities && labelled::names_in(model.model(), labelled::kLabels).empty())
    refuse("--probabilities is for a model with labels, and this is {}; leave it out",
           model.task().noun);
  const auto [sheet, summary] = predict_file(model, flags.input, flags.columns, observer,
                                             {flags.probabilities, general.json});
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
