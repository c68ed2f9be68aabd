#include "data/pair_file.h"

#include <array>
#include <limits>

namespace headway {
namespace {

// Beside the tokens is a file that has for each pair its two lengths and its line.
constexpr int64_t kIndexWidth = 3;
constexpr int64_t kLargestIndexValue = std::numeric_limits<TokenId>::max();

}  // namespace

PairFile::PairFile(const Cache& cache, const std::string& key, int64_t vocab, int64_t longest,
                   const std::function<void(const Add&)>& write) {
  const fs::path tokens_path = cache.entry(key, "pairs");
  const fs::path index_path = cache.entry(key, "lengths");
  std::optional<TokenFile> tokens = TokenFile::open(tokens_path, vocab);
  std::optional<TokenFile> index = TokenFile::open(index_path, kLargestIndexValue);
  if (!tokens || !index) {
    TokenFileWriter token_writer(tokens_path, vocab);
    TokenFileWriter index_writer(index_path, kLargestIndexValue);
    write([&](const TokenPair& pair, int64_t line) {
      token_writer.add(pair.source);
      token_writer.add(pair.target);
      index_writer.add(std::array{static_cast<TokenId>(pair.source.size()),
                                  static_cast<TokenId>(pair.target.size()),
                                  static_cast<TokenId>(std::min(line, kLargestIndexValue))});
    });
    tokens = token_writer.finish();
    index = index_writer.finish();
    cache.trim();
  }
  tokens_ = *tokens;
  lengths_.reserve(index->size() / kIndexWidth);
  starts_.reserve(index->size() / kIndexWidth);
  for (int64_t at = 0, start = 0; at < index->size(); at += kIndexWidth) {
    const PairLengths own{(*index)[at], (*index)[at + 1]};
    if (std::max(own.source, own.target) > longest) {
      too_long_.add((*index)[at + 2]);
    } else {
      lengths_.push_back(own);
      starts_.push_back(start);
    }
    start += int64_t{own.source} + own.target;
  }
}

std::vector<TokenPair> PairFile::read(std::span<const int64_t> numbers) const {
  constexpr size_t kRowsBetweenReleases = 32;  // a row may map a huge page
  std::vector<TokenPair> pairs;
  for (const int64_t number : numbers) {
    int64_t at = starts_[number];
    const auto side = [&](int32_t length) {
      std::vector<TokenId> ids(length);
      for (TokenId& id : ids) id = tokens_[at++];
      return ids;
    };
    pairs.push_back({side(lengths_[number].source), side(lengths_[number].target)});
    if (pairs.size() % kRowsBetweenReleases == 1) tokens_.release();
  }
  return pairs;
}

}  // namespace headway
