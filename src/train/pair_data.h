// The pairs or the trees of a run, from their files to tokens.
#pragma once

#include "metrics/trees.h"
#include "tasks/pair_evaluation.h"
#include "train/train.h"

namespace headway {

struct PairSide {
  std::string name;
  std::vector<TextPair> pairs{};
  std::vector<Tree> trees{};  // for a parser, one for each pair
};

struct PairData {
  PairSide train;
  PairSide valid;
  bool held_out = false;  // `valid` was taken from `train`
  std::string fingerprint{};
};

// Each is as `read_pairs` takes them, or one file of trees.
struct PairFiles {
  std::vector<std::string> train;
  std::vector<std::string> valid;
};

// These say what they have left out.
PairSide read_pair_side(ModelKind kind, const std::vector<std::string>& files,
                        const std::vector<std::string>& fields, TrainObserver& observer);
PairData read_pair_data(ModelKind kind, const PairFiles& files,
                        const std::vector<std::string>& fields, TrainObserver& observer);

std::string fingerprint_of(const PairSide& side);

// Warns if one letter is written in several ways.
void check_normal_form(const PairData& data, TrainObserver& observer);

// Both sides of the training pairs, or a parser's sentences, as a tokenizer will meet them.
std::vector<std::string> sample_sentences(const PairData& data, bool composed, int64_t most_bytes);

// With nothing to train on.
PairCorpus encode_for_scoring(const Model& model, const PairSide& side);
// Leaves out the training pairs with a side that is longer than the model's context.
PairCorpus encode_pairs(const Model& model, const PairData& data, TrainObserver& observer);

}  // namespace headway
