// A memory of the document so far: what followed the earlier occurrences of its last few tokens.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "tokenize/tokenizer.h"

namespace headway {

class DocumentCache {
 public:
  // The lengths of the contexts that it looks for.
  static constexpr std::array kLengths = {1, 2, 3, 5};

  struct Occurrence {
    TokenId next = 0;
    int32_t distance = 0;
  };

  // It remembers the last so many tokens. Its memory grows with what it is given.
  explicit DocumentCache(int64_t tokens) : reach_(tokens) {}

  void clear();
  void add(TokenId token);

  [[nodiscard]] std::span<const TokenId> text() const { return text_; }
  // Up to `most` occurrences of the context that is kLengths[which] long, the latest first. None
  // has its next token among the last `ignored`.
  void find(size_t which, size_t most, std::vector<Occurrence>& found, int64_t ignored = 0) const;
  // For how many tokens, up to `most`, the text before that occurrence is like its end.
  [[nodiscard]] int match_length(const Occurrence& occurrence, int most) const;

 private:
  using Links = std::array<int32_t, kLengths.size()>;

  void link(size_t end);
  void index_again();

  int64_t reach_;
  std::vector<TokenId> text_;
  // For each place, and for each length: the end of the last context with the same hash, or 0.
  std::vector<Links> earlier_;
  std::vector<Links> latest_;  // the same by hash
};

}  // namespace headway
