// Batches that all have one shape, from a file of tokens, for every kind of model.
//
// A language model, a denoiser and an encoder read windows of a text. A translator and a parser
// read packed pairs: a source and then a target, each filled up to the model's context with end
// tokens.
#pragma once

#include "data/token_file.h"
#include "model/model.h"

namespace headway {

inline PairLayout layout_of(const Model& model) {
  return {model.tokenizer.end_of_document(),
          model.kind == ModelKind::parser ? static_cast<TokenId>(model.tokenizer.size()) : 0,
          model.bidirectional || does_task(model.kind)};
}

// No side may be longer than the context.
void write_packed_pairs(const fs::path& path, const Model& model,
                        const std::vector<TokenPair>& pairs);

// The first or the second half, without cutting a pair.
TokenFile half_of(const Model& model, const TokenFile& file, bool second);

// For a model with an encoder: the pairs that a file is scored on, the same every time.
int64_t count_examples(const Model& model, const TokenFile& file);
TokenPair example_at(const Model& model, const TokenFile& file, int64_t number);

// How many tokens a score of a whole text covers.
int64_t count_scored(const Model& model, const TokenFile& text);

// Fills a training batch with the sequences from number `first` on.
void fill_examples(const Model& model, const TokenFile& file, const DataOrder& order, int64_t first,
                   Batch& batch);

// The first rows of a batch get the pairs, and the rest are left empty.
void fill_pairs(const Model& model, const std::vector<TokenPair>& pairs, Batch& batch);

}  // namespace headway
