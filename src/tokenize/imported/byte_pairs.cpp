// GPT-2's tokenizer: a text is cut into words, and the bytes of each are merged by rank.
#include <queue>

#include "base/fail.h"
#include "tokenize/imported/characters.h"
#include "tokenize/imported/vocabulary.h"

namespace headway {
namespace {

// Tokens are stored with a visible character for each byte: itself, or else one from U+0100 on.
std::array<char32_t, 256> visible_bytes() {
  std::array<char32_t, 256> codes{};
  char32_t next = 256;
  for (char32_t byte = 0; byte < 256; ++byte)
    codes[byte] = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD) ? byte : next++;
  return codes;
}

// 'L' for a letter, 'N' for a number, ' ' for white space, and 'P' for the rest.
char word_class(char32_t code) {
  const char category = major_category(code);
  return is_strict_space(code) ? ' ' : category == 'L' || category == 'N' ? category : 'P';
}

// An English contraction, or a run of one class with at most one space before it. A run of white
// space leaves its last character to the word that follows.
size_t gpt2_word_length(std::string_view text) {
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(ending)) return ending.size();
  }
  size_t end = text[0] == ' ' && text.size() > 1 ? 1 : 0;
  const char run = word_class(first_character(text.substr(end)).code);
  size_t last = 0;
  while (end < text.size()) {
    const auto [code, length] = first_character(text.substr(end));
    if (word_class(code) != run) return run == ' ' && last > 0 ? last : end;
    last = end;
    end += length;
  }
  return end;
}

class BytePairs final : public Segmenter {
 public:
  explicit BytePairs(const Vocabulary& vocabulary) {
    const TokenIndex index(vocabulary.tokens);
    const std::array<char32_t, 256> codes = visible_bytes();
    for (size_t byte = 0; byte < codes.size(); ++byte) {
      std::string token;
      append_character(codes[byte], token);
      byte_ids_[byte] = index.find(token);
      if (byte_ids_[byte] < 0) refuse("it has no token for the byte {}", byte);
      bytes_[codes[byte]] = static_cast<char>(byte);
    }
    for (const auto& [left, right] : vocabulary.merges) {
      const std::string both = vocabulary.tokens[left] + vocabulary.tokens[right];
      if (index.find(both) < 0) refuse("it merges two tokens into '{}', which is none", both);
      merges_.emplace(key_of(left, right), Merged{merges_.size(), index.find(both)});
    }
  }

  void split(std::string_view text, const TakeToken& take) const override {
    for (size_t at = 0, length = 0; at < text.size(); at += length) {
      length = gpt2_word_length(text.substr(at));
      const std::vector<Symbol> symbols = merge(text.substr(at, length));
      for (size_t i = 0; i < length; i = symbols[i].next)
        take(symbols[i].id, {at + i, at + symbols[i].next});
    }
  }

  [[nodiscard]] std::string spell(const std::string& token) const override {
    std::string piece;
    for (const char32_t code : code_points(token)) {
      if (const auto byte = bytes_.find(code); byte != bytes_.end()) piece += byte->second;
    }
    return piece;
  }

 private:
  struct Merged {
    size_t rank;
    TokenId id;
  };

  // One for each byte of a word. Those that have been merged away have the id -1.
  struct Symbol {
    TokenId id;
    size_t previous;
    size_t next;
  };

  static uint64_t key_of(TokenId left, TokenId right) {
    return uint64_t{static_cast<uint32_t>(left)} << 32U | static_cast<uint32_t>(right);
  }

  // A heap keeps a word of a million bytes from taking quadratic time.
  [[nodiscard]] std::vector<Symbol> merge(std::string_view word) const {
    std::vector<Symbol> symbols(word.size());
    for (size_t i = 0; i < word.size(); ++i)
      symbols[i] = {byte_ids_[static_cast<uint8_t>(word[i])], i - 1, i + 1};
    const auto merge_at = [&](size_t at) {
      return at >= word.size() || symbols[at].next == word.size()
                 ? merges_.end()
                 : merges_.find(key_of(symbols[at].id, symbols[symbols[at].next].id));
    };
    using Candidate = std::pair<size_t, size_t>;  // a rank and a place
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto consider = [&](size_t at) {
      if (const auto found = merge_at(at); found != merges_.end())
        candidates.emplace(found->second.rank, at);
    };
    for (size_t i = 0; i < word.size(); ++i) consider(i);
    while (!candidates.empty()) {
      const auto [rank, at] = candidates.top();
      candidates.pop();
      const auto found = merge_at(at);
      if (found == merges_.end() || found->second.rank != rank) continue;
      Symbol& right = symbols[symbols[at].next];
      right.id = -1;
      symbols[at].id = found->second.id;
      symbols[at].next = right.next;
      if (right.next < word.size()) symbols[right.next].previous = at;
      consider(symbols[at].previous);
      consider(at);
    }
    return symbols;
  }

  std::array<TokenId, 256> byte_ids_{};
  std::unordered_map<char32_t, char> bytes_;
  std::unordered_map<uint64_t, Merged> merges_;
};

}  // namespace

std::unique_ptr<Segmenter> make_byte_pairs(const Vocabulary& vocabulary) {
  return std::make_unique<BytePairs>(vocabulary);
}

}  // namespace headway
