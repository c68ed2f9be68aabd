// The loss of every validation pair, however long. The quality is from the usual beam search, or
// under a limit on tokens, from greedy outputs for a sample.
#include "base/numbers.h"
#include "cluster/agreement.h"
#include "tasks/bucketed.h"
#include "tasks/pairs/pair_task.h"
#include "tasks/pairs/translation.h"

namespace headway {
namespace {

constexpr int64_t kScoredTokensInABatch = 2048;
constexpr int64_t kLinesInABatch = 32;
constexpr size_t kLinesBetweenQuestions = 256;
// Decoding a token costs several times what scoring it does.
constexpr int64_t kScoredTokensForADecodedOne = 8;

class PairScorer final : public Scorer {
 public:
  PairScorer(const PairTask& task, const Model& model, const ScoredPairs& pairs,
             Workspace& workspace)
      : task_(task), model_(model), pairs_(pairs), workspace_(workspace) {}

  std::optional<Score> score(const ScoreOptions& options) override {
    Score score = pool_scores(*options.ranks, own_losses(options));
    score.share = 1 / static_cast<double>(options.spacing());
    if (!std::isfinite(score.nats) || !options.decodes) return score;

    const bool whole = options.most_tokens == ScoreOptions().most_tokens;
    const int64_t gap = (whole ? 1 : decoded_gap(options.most_tokens)) * options.spacing();
    score.share = static_cast<double>(ceil_div(std::ssize(pairs_.text), gap)) /
                  static_cast<double>(pairs_.text.size());
    std::vector<TextPair> sample;
    for (int64_t i = 0; i < std::ssize(pairs_.text); i += gap) {
      if (options.takes(i / gap)) sample.push_back(pairs_.text[i]);
    }
    const Cluster& ranks = *options.ranks;
    metrics::Counts counts = count_matches(sample, whole ? BeamOptions() : BeamOptions{1}, options);
    if (on_any(ranks, counts.empty() && !sample.empty())) return std::nullopt;
    counts.resize(std::llround(first_of(ranks, static_cast<double>(counts.size()))));
    for (int64_t& count : counts) count = std::llround(sum_of(ranks, static_cast<double>(count)));
    score.quality = task_.quality_of(counts);
    return score;
  }

  // Without a quality, nothing was sampled.
  [[nodiscard]] bool is_whole(const Score& score) const override {
    return score.tokens > 0 && std::isnan(score.quality) && score.share == 1;
  }

  // A beam of four costs about three times what greedy decoding does.
  [[nodiscard]] double whole_checks() const override {
    return 3 * static_cast<double>(decoded_gap(kValidationSampleTokens));
  }

  // Scoring costs a third of training, and the sample that is decoded about as much again.
  [[nodiscard]] double targets_between(double /*training_flops_per_target*/) const override {
    return 6 * static_cast<double>(count_targets(pairs_.tokens));
  }

  // Of the pairs that the options choose. Those that another rank takes have an empty one.
  std::vector<Score> score_each(const ScoreOptions& options) {
    std::vector<TokenPair> sample;
    for (size_t i = 0; i < pairs_.tokens.size(); i += options.spacing())
      sample.push_back(pairs_.tokens[i]);
    const PairBatches batches(sample, {.tokens = kScoredTokensInABatch});
    std::vector<Score> scores(sample.size());
    for (int64_t number = 0; number < batches.size(); ++number) {
      if (!options.takes(number)) continue;
      const auto [shape, members] = batches.in_order(number);
      if (!programs_.contains(shape)) {
        programs_[shape] =
            load_output(lower(model_.architecture, model_.sizes(shape), Mode::inference),
                        kLossOutput, workspace_);
      }
      Batch batch(shape.rows, shape.target, shape.source);
      fill_pairs(sample, members, task_.layout(model_), batch);
      const std::vector<float> losses = losses_of(programs_[shape], batch);
      for (size_t i = 0; i < losses.size(); ++i) {
        if (batch.targets[i] < 0) continue;
        Score& own = scores[members[i / shape.target]];
        own.nats += losses[i];
        ++own.tokens;
      }
      for (const int64_t member : members) {
        const TextPair& text = pairs_.text[member * options.spacing()];
        scores[member].bytes = std::ssize(task_.target_is_text() ? text.target : text.source) + 1;
      }
    }
    return scores;
  }

 private:
  [[nodiscard]] int64_t decoded_gap(int64_t most_tokens) const {
    return ceil_div(count_targets(pairs_.tokens) * kScoredTokensForADecodedOne, most_tokens);
  }

  Score own_losses(const ScoreOptions& options) {
    Score all;
    for (const Score& own : score_each(options)) {
      all.tokens += own.tokens;
      all.bytes += own.bytes;
      all.nats += own.nats;
    }
    return all;
  }

  // None if there are no pairs, or it was told to stop.
  [[nodiscard]] metrics::Counts count_matches(const std::vector<TextPair>& pairs,
                                              const BeamOptions& beam,
                                              const ScoreOptions& options) const {
    if (pairs.empty()) return {};
    Translator translator(model_, workspace_, beam, kLinesInABatch);
    Lines outputs;
    Lines references;
    for (size_t first = 0; first < pairs.size(); first += kLinesBetweenQuestions) {
      if (options.stops_at(first, pairs.size())) return {};
      std::vector<std::string> sources;
      for (size_t i = first; i < std::min(first + kLinesBetweenQuestions, pairs.size()); ++i) {
        sources.push_back(pairs[i].source);
        references.lines.push_back(pairs[i].target);
      }
      for (const Translation& one : translator.translate(sources))
        outputs.lines.push_back(one.best[0].text);
    }
    return task_.count_matches(outputs, references);
  }

  const PairTask& task_;
  const Model& model_;
  const ScoredPairs& pairs_;
  Workspace& workspace_;
  std::map<PairShape, Program> programs_;
};

}  // namespace

std::vector<Score> score_each_pair(const PairTask& task, const Model& model,
                                   const ScoredPairs& pairs, Workspace& workspace) {
  return PairScorer(task, model, pairs, workspace).score_each({});
}

std::unique_ptr<Scorer> make_pair_scorer(const PairTask& task, const Model& model,
                                         const ScoredPairs& pairs, Workspace& workspace) {
  return std::make_unique<PairScorer>(task, model, pairs, workspace);
}

}  // namespace headway
