// Learning byte-pair merges. SentencePiece's own trainer looks through its pairs for each merge,
// which takes longer than a short run does; this one keeps them in a heap.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace headway {

struct CountedText {
  std::string text;
  int64_t count = 0;
};

// The characters of `words`, then their merges in the order of learning: `most` in all, unless the
// characters alone are more. Each has the count of its uses once every merge is made.
std::vector<CountedText> learn_merges(std::span<const CountedText> words, int64_t most);

}  // namespace headway
