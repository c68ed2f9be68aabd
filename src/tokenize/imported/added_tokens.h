// Finding the tokens that are cut out of a text whole, as Hugging Face's `tokenizers` does.
#pragma once

#include <array>

#include "tokenize/imported/vocabulary.h"

namespace headway {

class AddedTokens {
 public:
  // Of the vocabulary's special tokens: those that are found in the normal form of a text, or else
  // the others.
  AddedTokens(const Vocabulary& vocabulary, const Segmenter& segmenter, bool normalized);

  [[nodiscard]] bool empty() const { return empty_; }
  // The leftmost and longest first. `between` is given each stretch that has none. Throws unless
  // `text` is valid UTF-8.
  void split(std::string_view text, const IsText& is_text, const TakeToken& take,
             const std::function<void(Extent)>& between) const;

 private:
  struct Entry {
    std::string text;
    TokenId id;
    bool strips_left, strips_right, whole_word;
  };

  std::array<std::vector<Entry>, 256> by_first_byte_;  // the longest first
  bool empty_ = true;
};

}  // namespace headway
