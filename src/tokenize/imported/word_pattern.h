// A regular expression that cuts a text into words, as `tokenizers` does.
#pragma once

#include "tokenize/regex.h"

namespace headway {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr std::string_view kWholeTextPattern = "(?s).+";

class WordPattern {
 public:
  // `source` is in Oniguruma's syntax. Throws if PCRE2 might read it differently.
  explicit WordPattern(std::string_view source);

  // Gives each match, and each stretch between two. `text` is valid UTF-8.
  void split(std::string_view text, const std::function<void(Extent)>& take) const;

 private:
  Regex regex_;
};

}  // namespace headway
