// Scoring a translator or a parser on pairs.
#pragma once

#include <map>

#include "data/pairs.h"
#include "tasks/evaluation.h"
#include "tasks/examples.h"

namespace headway {

struct PairCorpus {
  std::vector<TokenPair> train;
  std::vector<TokenPair> valid;
  std::vector<TextPair> valid_text;  // for a parser, each target is a tree on one line
};

int64_t count_targets(const std::vector<TokenPair>& pairs);

inline const char* quality_name(ModelKind kind) {
  return does_task(kind) ? "score" : kind == ModelKind::parser ? "F1" : "BLEU";
}
inline const char* quality_key(ModelKind kind) {
  return does_task(kind) ? "valid_score" : kind == ModelKind::parser ? "valid_f1" : "valid_bleu";
}

class PairScorer {
 public:
  // Keeps references.
  PairScorer(const Model& model, const PairCorpus& corpus, Workspace& workspace);

  // The loss of every validation pair, however long. Its quality is from the usual beam search, or
  // under a limit on tokens, from greedy outputs for a sample.
  Score score(const ScoreOptions& options);

 private:
  Program& program_for(const PairShape& shape);

  const Model& model_;
  const PairCorpus& corpus_;
  Workspace& workspace_;
  PairBatches batches_;
  std::map<PairShape, Program> programs_;
};

}  // namespace headway
