// Fitting a tokenizer to a sample of text.
#pragma once

#include <string>
#include <vector>

#include "tokenize/tokenizer.h"

namespace headway {

constexpr int64_t kSmallestSubwordVocabulary = 300;

// All have at most `vocab` tokens, and fewer if the sample does not need that many.
Tokenizer train_characters(const std::vector<std::string>& sample, int64_t vocab);
// Whole words, with ids in order of falling frequency.
Tokenizer train_words(const std::vector<std::string>& sample, int64_t vocab);
// Byte-pair merges, in that order too. `records` is how many documents end within the sample.
Tokenizer train_subwords(const std::vector<std::string>& sample, int64_t vocab,
                         int64_t records = 0);
// One of those, by the `kind` "chars", "words" or "bpe", or else "ngrams" of whole texts.
Tokenizer train_tokenizer(const std::vector<std::string>& sample, const std::string& kind,
                          int64_t vocab, int64_t records);

}  // namespace headway
