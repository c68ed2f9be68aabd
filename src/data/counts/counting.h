// Interpolated modified Kneser-Ney (Chen and Goodman, 1998), estimated by sorting.
#pragma once

#include "data/counts/ngram_table.h"
#include "data/token_file.h"

namespace headway {

// With the limit on n-grams, this keeps counting under 2 GB of memory.
constexpr int64_t kMostCountedTokens = 60'000'000;

struct CountSettings {
  int order = 0;
  int64_t least = 2;                    // an n-gram that occurs less often is not kept
  int64_t tokens = kMostCountedTokens;  // of a longer text, evenly spaced passages are counted
  int64_t most_ngrams = 16'000'000;     // `least` is doubled until no more are kept
};

// The text follows `start`. The result does not depend on the number of threads.
NgramTable count_ngrams(const TokenFile& text, int64_t vocab, TokenId start, CountSettings settings,
                        int threads);

}  // namespace headway
