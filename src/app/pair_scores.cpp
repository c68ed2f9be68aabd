#include "app/pair_scores.h"

#include "base/fail.h"
#include "base/json.h"
#include "tasks/pairs/pair_task.h"

namespace headway::app {
namespace {

constexpr size_t kPairsAtOnce = 8192;

const PairTask& pair_task_of(const LoadedModel& loaded) {
  return dynamic_cast<const PairTask&>(loaded.task());
}

void read_given_pairs(const LoadedModel& loaded, const std::vector<std::string>& files,
                      const EvalSettings& settings, const TakePair& take, Observer& observer) {
  require_use(loaded.stored(), Use::translate);
  if (files.empty() || files.size() > 2)
    refuse(
        "a translator is scored on one file of pairs, or on two: the sources, then their "
        "translations");
  if (settings.stride || settings.batch || !settings.include.empty() || !settings.exclude.empty())
    refuse("--stride, --batch, --include and --exclude are for plain text, and not for pairs");
  pair_task_of(loaded).read_list(
      files,
      {.fields = settings.text_fields.empty() ? loaded.model().text_fields : settings.text_fields,
       .encoding = settings.encoding},
      scratch_folder(), take, observer);
}

}  // namespace

TextScore evaluate_pairs(LoadedModel& loaded, const std::vector<std::string>& files,
                         const EvalSettings& settings, Observer& observer) {
  std::vector<TextPair> text;
  read_given_pairs(
      loaded, files, settings, [&](const TextPair& pair) { text.push_back(pair); }, observer);
  const ScoredPairs pairs = scored_pairs(pair_task_of(loaded), loaded.model(), std::move(text));
  Workspace workspace = loaded.weights(observer);
  const Score score = make_pair_scorer(pair_task_of(loaded), loaded.model(), pairs, workspace)
                          ->score({.keep_going = observer.progress_of("translating")})
                          .value();
  if (!std::isfinite(score.nats)) fail("the model's loss on these pairs is not finite");
  const Json json = {{"pairs", pairs.text.size()},
                     {"tokens", score.tokens},
                     {"bytes", score.bytes},
                     {"loss", score.loss()},
                     {"perplexity", score.perplexity()},
                     {"bits_per_byte", score.bits_per_byte()},
                     {"bleu", score.quality}};
  return {score.tokens,          score.bytes,     score.loss(), score.perplexity(),
          score.bits_per_byte(), json_line(json), score.quality};
}

void score_pair_lines(LoadedModel& loaded, const std::vector<std::string>& files,
                      const EvalSettings& settings, const OnLineScores& on_scores,
                      Observer& observer) {
  std::vector<TextPair> waiting;
  const auto flush = [&] {
    const ScoredPairs pairs =
        scored_pairs(pair_task_of(loaded), loaded.model(), std::exchange(waiting, {}));
    Workspace workspace = loaded.weights(observer);
    std::vector<LineScore> lines;
    for (const Score& score :
         score_each_pair(pair_task_of(loaded), loaded.model(), pairs, workspace)) {
      const TextPair& pair = pairs.text[lines.size()];
      if (!std::isfinite(score.nats)) fail("the model's loss on line {} is not finite", pair.line);
      lines.push_back({pair.line, score.bytes, score.bits_per_byte(), pair.target, pair.source});
    }
    on_scores(lines);
    observer.progressed("scoring", {});
  };
  read_given_pairs(
      loaded, files, settings,
      [&](const TextPair& pair) {
        waiting.push_back(pair);
        if (waiting.size() == kPairsAtOnce) flush();
      },
      observer);
  flush();
}

}  // namespace headway::app
