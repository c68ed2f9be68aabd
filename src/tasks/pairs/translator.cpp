// A translator turns one sentence into another.
#include <algorithm>

#include "base/fail.h"
#include "base/hash.h"
#include "base/words.h"
#include "metrics/translation.h"
#include "tasks/list.h"
#include "tasks/pairs/copying.h"
#include "tasks/pairs/habits.h"
#include "tasks/pairs/pair_task.h"
#include "tasks/pairs/sentence_tokens.h"

namespace headway {
namespace {

constexpr int64_t kLongestSentence = 256;
constexpr uint64_t kPairsForAMadeUpOne = 16;

class TranslatorTask final : public PairTask {
 public:
  TranslatorTask()
      : PairTask({.kind = "translator",
                  .noun = "a translator",
                  .advice = "'headway translate', or 'headway eval' on pairs",
                  .example = "headway translate {}",
                  .uses = {Use::translate},
                  .form = kPairs,
                  .data_flags = "--source FILE --target FILE",
                  .usual_architecture = "fast-translator",
                  .seed_architecture = "transformer",
                  .par_architecture = "transformer",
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

  std::string read_list(const std::vector<std::string>& files, const TextFormat& format,
                        const fs::path& scratch_folder, const TakePair& take,
                        Logger& logger) const override {
    bool all_quoted = true;
    const ParallelText text = read_pairs(files, format, scratch_folder, [&](const TextPair& pair) {
      all_quoted = all_quoted && pair.source.starts_with('"') && pair.source.ends_with('"');
      take(pair);
    });
    if (!text.fields.empty() && !text.pairs.empty()) {
      logger.note("example", fmt::format("{}: {} to {}", join(text.fields, " to "),
                                         quote_start(text.pairs[0].source),
                                         quote_start(text.pairs[0].target)));
    }
    if (text.columns > 2)
      logger.note("note", fmt::format("{} has {} columns; the first two are read", text.name,
                                      text.columns));
    if (all_quoted)
      logger.note("warning",
                  fmt::format("every source in {} is in quotation marks, which are read as text; "
                              "save it without quoting",
                              text.name));
    note_dropped(text.name, text.empty, "an empty side", logger);
    note_dropped(text.name, text.misshapen, "more or fewer tabs than the others", logger);
    return text.name;
  }

  // A denoiser's window need not limit the sentences, unless its weights depend on it.
  void fit_model(Model& model, bool is_new, std::span<const EachPair> /*lists*/,
                 std::span<const TextPair> sample) const override {
    const auto weights = [&](int64_t context) {
      return count_elements(
          parameters_of(lower(model.architecture, {model.vocab(), context}, Mode::training)));
    };
    if (is_new || (model.kind != kind && model.context < kLongestSentence &&
                   weights(model.context) == weights(kLongestSentence)))
      model.context = kLongestSentence;
    const Habits habits = learn_habits(sample, model.tokenizer);
    store_habits(habits, model);
    if (is_new && habits.keeps_spans &&
        number_of(model.architecture, kLearnsCopying, model.sizes(1)).value_or(0) != 0)
      add_copy_symbols(model);
  }

  [[nodiscard]] EncodePair encoder(const Model& model,
                                   std::span<const TextPair> sample) const override {
    const bool copies = has_copy_symbols(model);
    const auto lexicon = copies && !sample.empty() ? std::make_shared<Lexicon>(sample) : nullptr;
    const auto memory = sample.empty() ? nullptr : std::make_shared<WordMemory>();
    return [&model, copies, lexicon, memory](const TextPair& given) {
      TextPair pair = copies ? with_shared_marks(given) : given;
      if (const uint64_t key = hash64(given.source + given.target);
          lexicon && key % kPairsForAMadeUpOne == 0 && pair.source == given.source)
        pair = lexicon->with_made_up_marks(given, key);
      return TokenPair{encode_sentence(model, pair.source, Side::source, memory.get()),
                       encode_sentence(model, pair.target, Side::target, memory.get())};
    };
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
