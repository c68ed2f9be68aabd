// Merging the parts of a word by rank, whether they begin as bytes or as characters.
#pragma once

#include "tokenize/imported/vocabulary.h"

namespace headway {

class PairMerger {
 public:
  struct Part {
    TokenId id;  // -1 once it has been merged away
    Extent extent;
    size_t previous = 0;
    size_t next = 0;
  };

  // Throws if a merge gives no token of `index`.
  PairMerger(const Vocabulary& vocabulary, const TokenIndex& index);

  // Leaves `word` empty.
  void merge(std::vector<Part>& word, const TakeToken& take) const;

 private:
  struct Merged {
    size_t rank;
    TokenId id;
  };

  std::unordered_map<uint64_t, Merged> merges_;
};

}  // namespace headway
