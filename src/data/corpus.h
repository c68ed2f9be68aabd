// From scanned text to token files, through the cache.
#pragma once

#include <optional>
#include <string>

#include "base/cache.h"
#include "data/holdout.h"
#include "data/token_file.h"

namespace headway {

constexpr int64_t kSmallestCorpusBytes = 100;

struct SplitText {
  ScannedText train;
  std::optional<ScannedText> valid;
  Holdout holdout;  // of `train`, when there is no `valid`

  // Changes whenever either side does.
  [[nodiscard]] std::string fingerprint() const;
};

SplitText split_text(ScannedText train, std::optional<ScannedText> valid);

// `kind` is "bpe", "chars" or "words". It learns from a sample of the training side only.
Tokenizer fit_tokenizer(const SplitText& text, const std::string& kind, int64_t vocab,
                        const Cache& cache);

struct Corpus {
  TokenFile train;
  TokenFile valid;
  double overlap = 0;  // see data/overlap.h
};

// The tokens do not depend on the number of threads.
Corpus encode_corpus(const SplitText& text, const Tokenizer& tokenizer, const Cache& cache,
                     int threads = 1);
TokenFile encode_text(const ScannedText& text, const Tokenizer& tokenizer, const Cache& cache,
                      int threads = 1);

}  // namespace headway
