// Trees as token sequences, so that a translator can parse.
//
// A depth-first walk gives "(NP" for the start of a phrase, ")NP" for its end, and a tag for each
// word. Each word's own tokens are put in just after the tag before it. They are never predicted,
// but they show the decoder its place in the sentence, which it could otherwise only count.
#pragma once

#include "data/pair_batches.h"
#include "decode/beam.h"
#include "metrics/trees.h"
#include "model/model.h"

namespace headway {

// Those of a file that have words: without traces and functions, and each under one root.
std::vector<Tree> read_training_trees(const Lines& text);

// Adds those that `symbols` lacks.
void add_symbols(const std::vector<Tree>& trees, std::vector<std::string>& symbols);

using Words = std::vector<std::string>;

// Split at white space, with the Treebank's -LRB- and -RRB- for round brackets.
Words treebank_words(std::string_view sentence);
std::string sentence_of(const Tree& tree);

// The model sees only the start of a very long word.
std::vector<TokenId> tokens_of_word(const Model& model, const std::string& word);

// Throws if the model lacks one of its labels.
TokenPair encode_tree(const Model& model, const Tree& tree);

struct ParsingTask {
  std::vector<TokenId> source;
  // Under which every output is a tree over exactly those words, within the limit.
  Constraint constraint;
};

// Keeps a reference to `model`.
ParsingTask parsing_task(const Model& model, const Words& words);
Tree decode_tree(const Model& model, std::span<const TokenId> tokens, const Words& words);

}  // namespace headway
