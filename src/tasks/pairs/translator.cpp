// A translator turns one sentence into another.
#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "metrics/translation.h"
#include "tasks/list.h"
#include "tasks/pairs/pair_task.h"
#include "tasks/pairs/translation.h"

namespace headway {
namespace {

constexpr int64_t kLongestSentence = 256;

class TranslatorTask final : public PairTask {
 public:
  TranslatorTask()
      : PairTask({.kind = "translator",
                  .noun = "a translator",
                  .advice = "'headway translate', and 'headway score' on its output",
                  .example = "headway translate {}",
                  .uses = {Use::translate},
                  .form = kPairs,
                  .data_flags = "--source FILE --target FILE",
                  .usual_architecture = "transformer",
                  .quality = "BLEU",
                  .quality_key = "valid_bleu"}) {}

  void check_parent(const StoredModel& parent) const override {
    if (&task_of(parent.model) != &denoiser_task()) Task::check_parent(parent);
  }

  // One that was trained elsewhere takes sources as long as its context.
  void adopt(Model& model, const std::vector<std::string>& /*labels*/) const override {
    model.kind = kind;
    model.fields[kLongestSource] = model.context;
  }

  [[nodiscard]] PairList read_list(const std::vector<std::string>& files, const TextFormat& format,
                                   Logger& logger) const override {
    ParallelText text = read_pairs(files, format);
    if (!text.fields.empty() && !text.pairs.empty()) {
      logger.note("example", fmt::format("{}: {} to {}", join(text.fields, " to "),
                                         quote_start(text.pairs[0].source),
                                         quote_start(text.pairs[0].target)));
    }
    if (text.columns > 2)
      logger.note("note", fmt::format("{} has {} columns; the first two are read", text.name,
                                      text.columns));
    const auto is_quoted = [](const TextPair& pair) {
      return pair.source.starts_with('"') && pair.source.ends_with('"');
    };
    if (std::ranges::all_of(text.pairs, is_quoted))
      logger.note("warning",
                  fmt::format("every source in {} is in quotation marks, which are read as text; "
                              "save it without quoting",
                              text.name));
    note_dropped(text.name, text.empty, "an empty side", logger);
    note_dropped(text.name, text.misshapen, "more or fewer tabs than the others", logger);
    return {text.name, std::move(text.pairs)};
  }

  // A denoiser's window need not limit the sentences, unless its weights depend on it.
  void fit_model(Model& model, bool is_new,
                 std::span<const PairList* const> /*lists*/) const override {
    const auto weights = [&](int64_t context) {
      return count_elements(
          parameters_of(lower(model.architecture, {model.vocab(), context}, Mode::training)));
    };
    if (is_new || (model.kind != kind && model.context < kLongestSentence &&
                   weights(model.context) == weights(kLongestSentence)))
      model.context = kLongestSentence;
  }

  [[nodiscard]] TokenPair encode(const Model& model, const PairList& list,
                                 size_t number) const override {
    const TextPair& pair = list.pairs[number];
    return {encode_sentence(model, pair.source), encode_sentence(model, pair.target)};
  }
  [[nodiscard]] PairLayout layout(const Model& model) const override {
    return {model.tokenizer.end_of_document()};
  }
  [[nodiscard]] bool target_is_text() const override { return true; }

  [[nodiscard]] metrics::Counts count_matches(const Lines& outputs,
                                              const Lines& references) const override {
    const metrics::Segmentation segmentation = metrics::segmentation_for(references.lines);
    const auto count = [&](std::string_view output, const metrics::References& own) {
      return bleu_counts(output, own, segmentation, false);
    };
    return metrics::total_of(metrics::tally_sentences(outputs, {references}, count));
  }
  [[nodiscard]] double quality_of(const metrics::Counts& counts) const override {
    return metrics::bleu_of(counts).score;
  }
};

}  // namespace

const Task& translator_task() {
  static const TranslatorTask task;
  return task;
}

}  // namespace headway
