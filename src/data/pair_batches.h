// Batches of pairs of like length. Their order is a function of the seed and the step alone.
#pragma once

#include <compare>
#include <span>
#include <vector>

#include "data/batches.h"

namespace headway {

// Both sides end with the end token. Or else the pair is aligned: the source is all that a model
// reads, and the target has what is wanted at each of its tokens, or -1, or one thing for them all.
struct TokenPair {
  std::vector<TokenId> source;
  std::vector<TokenId> target;
};

struct PairLengths {
  int32_t source = 0;
  int32_t target = 0;
};

std::vector<PairLengths> lengths_of(const std::vector<TokenPair>& pairs);

struct PairShape {
  int64_t rows = 0;
  int64_t source = 0;
  int64_t target = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is in code that the compiler writes
  auto operator<=>(const PairShape&) const = default;
};

// Each shape needs a plan of its own, so lengths are rounded up: to even, or by at most an eighth.
int64_t padded_length(int64_t length);

struct BatchLimit {
  int64_t tokens = 0;    // on the longer side, with padding; 0 for no limit
  int64_t rows = 0;      // likewise
  int64_t parts = 1;     // the rows are a multiple of this
  bool unmixed = false;  // each pair always has the padding of its own lengths
};

struct PairBatch {
  PairShape shape;
  std::span<const int64_t> members;  // no more than its rows
};

class PairBatches {
 public:
  PairBatches(std::span<const PairLengths> pairs, const BatchLimit& limit);
  PairBatches(const std::vector<TokenPair>& pairs, const BatchLimit& limit)
      : PairBatches(lengths_of(pairs), limit) {}

  // Of an epoch, which has every pair once.
  [[nodiscard]] int64_t size() const { return std::ssize(cuts_); }
  // Each epoch deals the pairs of one shape anew, and takes the batches in a new order. The result
  // lasts until the next call.
  PairBatch at(int64_t step, uint64_t seed);
  // From the shortest targets to the longest.
  [[nodiscard]] PairBatch in_order(int64_t number) const;

 private:
  struct Cut {
    PairShape shape;
    size_t first = 0;
    size_t count = 0;
  };

  std::vector<int32_t> groups_;  // for each pair; those of one group have the same padded lengths
  std::vector<int64_t> order_;
  std::vector<Cut> cuts_;
  std::vector<int64_t> cut_order_;
  uint64_t dealt_ = 0;  // the key of the latest deal
};

struct PairLayout {
  TokenId end = 0;           // which also starts each target
  TokenId first_scored = 0;  // but for `end`, lower ids are given to the model and not predicted
  bool aligned = false;
};

// Rows beyond the members are left empty.
void fill_pairs(const std::vector<TokenPair>& pairs, std::span<const int64_t> members,
                const PairLayout& layout, Batch& batch);

}  // namespace headway
