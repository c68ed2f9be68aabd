#include "tasks/pair_evaluation.h"

#include "base/numbers.h"
#include "cluster/agreement.h"
#include "metrics/files.h"
#include "tasks/translator.h"

namespace headway {
namespace {

constexpr int64_t kScoredTokensInABatch = 2048;
constexpr int64_t kLinesInABatch = 32;
constexpr int64_t kLinesBetweenQuestions = 256;
// Decoding a token costs several times what scoring it does.
constexpr int64_t kScoredTokensForADecodedOne = 8;

// The counts behind BLEU or bracket F1. None if there are no pairs, or it was told to stop.
metrics::Counts count_matches(const Model& model, const Workspace& weights,
                              const std::vector<TextPair>& pairs, const BeamOptions& beam,
                              const std::function<bool(double)>& keep_going) {
  if (pairs.empty()) return {};
  Translator translator(model, weights, beam, kLinesInABatch);
  Lines outputs;
  Lines references;
  for (size_t first = 0; first < pairs.size(); first += kLinesBetweenQuestions) {
    if (keep_going && !keep_going(static_cast<double>(first) / static_cast<double>(pairs.size())))
      return {};
    std::vector<std::string> sources;
    for (size_t i = first; i < std::min(first + kLinesBetweenQuestions, pairs.size()); ++i) {
      sources.push_back(pairs[i].source);
      references.lines.push_back(pairs[i].target);
    }
    for (const Translation& one : translator.translate(sources))
      outputs.lines.push_back(one.best[0].text);
  }
  if (model.kind == ModelKind::parser) {
    metrics::BracketRules rules = metrics::usual_bracket_rules();
    rules.takes_tags = true;
    return metrics::total_of(tally_trees(outputs, references, rules).all);
  }
  const auto count = [](std::string_view output, const metrics::References& own) {
    return bleu_counts(output, own, metrics::Segmentation::mteval_13a, false);
  };
  return metrics::total_of(metrics::tally_sentences(outputs, {references}, count));
}

// BLEU, or bracket F1, given this rank's share of the pairs. NaN if any rank was told to stop.
double quality_of(const Model& model, const Workspace& weights, const std::vector<TextPair>& own,
                  const BeamOptions& beam, const ScoreOptions& options) {
  const Cluster& ranks = *options.ranks;
  metrics::Counts counts = count_matches(model, weights, own, beam, options.keep_going);
  if (on_any(ranks, counts.empty() && !own.empty())) return NAN;
  counts.resize(std::llround(first_of(ranks, static_cast<double>(counts.size()))));
  for (int64_t& count : counts) count = std::llround(sum_of(ranks, static_cast<double>(count)));
  return model.kind == ModelKind::parser ? metrics::brackets_of(counts).f1
                                         : metrics::bleu_of(counts).score;
}

}  // namespace

int64_t count_targets(const std::vector<TokenPair>& pairs) {
  int64_t tokens = 0;
  for (const TokenPair& pair : pairs) tokens += std::ssize(pair.target);
  return tokens;
}

PairScorer::PairScorer(const Model& model, const PairCorpus& corpus, Workspace& workspace)
    : model_(model),
      corpus_(corpus),
      workspace_(workspace),
      batches_(corpus.valid, {.tokens = kScoredTokensInABatch}) {}

Program& PairScorer::program_for(const PairShape& shape) {
  if (const auto known = programs_.find(shape); known != programs_.end()) return known->second;
  const Plan plan = make_plan(workspace_.tune(keep_output(
      lower(model_.architecture, model_.sizes(shape), Mode::inference), kLossOutput, false)));
  workspace_.check_memory({&plan});
  return programs_[shape] = workspace_.load(plan);
}

Score PairScorer::score(const ScoreOptions& options) {
  Score score;
  for (int64_t number = 0; number < batches_.size(); ++number) {
    if (!options.takes(number)) continue;
    const auto [shape, members] = batches_.in_order(number);
    Batch batch(shape.rows, shape.target, shape.source);
    fill_pairs(corpus_.valid, members, layout_of(model_), batch);
    add_losses(program_for(shape), batch, score);
    for (const int64_t member : members) {
      const TextPair& text = corpus_.valid_text[member];
      score.bytes += std::ssize(model_.kind == ModelKind::parser ? text.source : text.target) + 1;
    }
  }
  score = pool_scores(*options.ranks, score);
  if (!std::isfinite(score.nats) || !options.decodes) return score;

  const int64_t tokens = count_targets(corpus_.valid);
  const bool whole = options.most_tokens == ScoreOptions().most_tokens;
  const int64_t gap =
      whole ? 1 : ceil_div(tokens * kScoredTokensForADecodedOne, options.most_tokens);
  std::vector<TextPair> sample;
  for (int64_t i = 0; i < std::ssize(corpus_.valid_text); i += gap) {
    if (options.takes(i / gap)) sample.push_back(corpus_.valid_text[i]);
  }
  score.quality =
      quality_of(model_, workspace_, sample, whole ? BeamOptions() : BeamOptions{1}, options);
  return score;
}

}  // namespace headway
