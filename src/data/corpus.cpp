#include "data/corpus.h"

#include <cmath>

#include "base/fail.h"
#include "base/numbers.h"
#include "data/bulk_encoder.h"
#include "data/overlap.h"
#include "tokenize/tokenizer_training.h"

namespace headway {
namespace {

constexpr double kSubwordSampleBytes = 2e6;
constexpr double kCharacterSampleBytes = 16e6;

std::string cache_key_of(const ScannedText& text, const Holdout& holdout) {
  return fmt::format("{} {} {} {} {} {} {}", kTokenFileVersion, text.fingerprint, holdout.share,
                     holdout.passage_bytes, holdout.whole_records, holdout.whole_lines,
                     holdout.by_content);
}

std::vector<std::string> sample_of(const SplitText& text, double share) {
  std::vector<std::string> sample;
  uint64_t count = 0;
  read_split(text.train, text.holdout, [&](const Piece& piece, bool held) {
    if (!held && !piece.text.empty() && unit_interval(fold_in(0, count++)) < share)
      sample.emplace_back(piece.text);
  });
  return sample;
}

// The tokens of the text that is kept, and of the text that is held out.
std::pair<TokenFile, TokenFile> encode_split(const ScannedText& text, const Holdout& holdout,
                                             const Tokenizer& tokenizer, const Cache& cache,
                                             int threads) {
  const std::string key = cache_key_of(text, holdout) + tokenizer.stored();
  const fs::path kept_path = cache.entry(key, "tokens");
  const fs::path held_path = cache.entry(key, "held");
  const std::optional<TokenFile> old_kept = TokenFile::open(kept_path, tokenizer.size());
  const std::optional<TokenFile> old_held = TokenFile::open(held_path, tokenizer.size());
  if (old_kept && old_held) return {*old_kept, *old_held};

  TokenFileWriter kept(kept_path, tokenizer.size());
  TokenFileWriter held(held_path, tokenizer.size());
  BulkEncoder encoder(tokenizer, threads);
  read_split(text, holdout,
             [&](const Piece& piece, bool is_held) { encoder.add(piece, is_held ? held : kept); });
  encoder.finish();
  std::pair files(kept.finish(), held.finish());
  cache.trim();
  return files;
}

}  // namespace

std::string SplitText::fingerprint() const {
  return hash_hex(train.fingerprint + (valid ? valid->fingerprint : ""));
}

SplitText split_text(ScannedText train, std::optional<ScannedText> valid) {
  if (train.bytes < kSmallestCorpusBytes) {
    refuse("{} has only {} bytes of text; training needs at least {}",
           train.text.sources.size() == 1 ? train.text.sources[0].name : "the input", train.bytes,
           kSmallestCorpusBytes);
  }
  const Holdout holdout = valid ? Holdout{} : plan_holdout(train);
  return {std::move(train), std::move(valid), holdout};
}

Tokenizer fit_tokenizer(const SplitText& text, const std::string& kind, int64_t vocab,
                        const Cache& cache) {
  const std::string key =
      fmt::format("{} {} {}", cache_key_of(text.train, text.holdout), kind, vocab);
  if (const auto stored = cache.read(key, "tokenizer"))
    return Tokenizer::parse(*stored, "the cached tokenizer");
  // A large vocabulary needs a larger sample, to meet its rare words.
  const auto tokens = static_cast<double>(vocab);
  const double bytes = kind == "bpe"     ? std::max(kSubwordSampleBytes, 400 * tokens)
                       : kind == "words" ? std::max(kCharacterSampleBytes, 1000 * tokens)
                                         : kCharacterSampleBytes;
  const double share = std::min(bytes / static_cast<double>(text.train.bytes), 1.0);
  const std::vector<std::string> sample = sample_of(text, share);
  const int64_t records = std::llround(share * static_cast<double>(text.train.records.count));
  Tokenizer tokenizer = train_tokenizer(sample, kind, vocab, records);
  cache.write(key, "tokenizer", tokenizer.stored());
  return tokenizer;
}

Corpus encode_corpus(const SplitText& text, const Tokenizer& tokenizer, const Cache& cache,
                     int threads) {
  const auto [train, held] = encode_split(text.train, text.holdout, tokenizer, cache, threads);
  Corpus corpus{train, text.valid ? encode_text(*text.valid, tokenizer, cache, threads) : held};
  const std::string key = cache_key_of(text.train, text.holdout) + text.fingerprint();
  if (const auto stored = cache.read(key, "overlap")) {
    corpus.overlap = std::stod(*stored);
  } else {
    corpus.overlap = measure_overlap(corpus.train, corpus.valid, tokenizer);
    cache.write(key, "overlap", fmt::format("{}", corpus.overlap));
  }
  return corpus;
}

TokenFile encode_text(const ScannedText& text, const Tokenizer& tokenizer, const Cache& cache,
                      int threads) {
  return encode_split(text, {}, tokenizer, cache, threads).first;
}

}  // namespace headway
