// Encoded pairs in the cache, mapped so that there may be more than memory holds.
#pragma once

#include "base/cache.h"
#include "data/pair_batches.h"
#include "data/pairs.h"

namespace headway {

class PairFile {
 public:
  // Is given each pair with its line.
  using Add = std::function<void(const TokenPair&, int64_t)>;

  // Calls `write` unless the cache has the entry of that `key`. Leaves out the pairs with a side of
  // more than `longest` tokens.
  PairFile(const Cache& cache, const std::string& key, int64_t vocab, int64_t longest,
           const std::function<void(const Add&)>& write);

  [[nodiscard]] int64_t size() const { return std::ssize(lengths_); }
  [[nodiscard]] const std::vector<PairLengths>& lengths() const { return lengths_; }
  [[nodiscard]] const Dropped& too_long() const { return too_long_; }
  [[nodiscard]] std::vector<TokenPair> read(std::span<const int64_t> numbers) const;

 private:
  TokenFile tokens_;
  std::vector<PairLengths> lengths_;
  std::vector<int64_t> starts_;
  Dropped too_long_;
};

}  // namespace headway
