// GPT-2's tokenizer: a text is cut into words, and the bytes of each are merged by rank.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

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

// GPT-2's own pattern. White space is spelt out, as PCRE2's \s has U+180E in it. So are the letters
// and numbers that Unicode 15 added, which PCRE2 10.42 lacks.
const pcre2_code* gpt2_word_pattern() {
  static const pcre2_code* const compiled = [] {
    const std::string pattern = fmt::format(
        "'s|'t|'re|'ve|'m|'ll|'d| ?[{0}]+| ?[{1}]+| ?[^{2}{0}{1}]+|[{2}]+(?![^{2}])|[{2}]+",
        "\\p{L}\U0001123F\U00011240\U00011F02\U00011F04-\U00011F10\U00011F12-\U00011F33\U0001342F"
        "\U00013441-\U00013446\U0001B132\U0001B155\U0001DF25-\U0001DF2A\U0001E030-\U0001E06D"
        "\U0001E4D0-\U0001E4EB\U0002B739\U00031350-\U000323AF",
        "\\p{N}\U00011F50-\U00011F59\U0001D2C0-\U0001D2D3\U0001E4F0-\U0001E4F9",
        R"(\t-\r\x{85}\p{Z})");
    int error = 0;
    size_t place = 0;
    pcre2_code* const code =
        pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                      PCRE2_UTF | PCRE2_ANCHORED, &error, &place, nullptr);
    if (code == nullptr) fail("PCRE2 cannot compile GPT-2's pattern: error {}", error);
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where that fails, it is interpreted
    return code;
  }();
  return compiled;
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
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    for (size_t at = 0, length = 0; at < text.size(); at += length) {
      // The text is valid, and to check the rest of it for each word would take quadratic time.
      const int result = pcre2_match(gpt2_word_pattern(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                     text.size(), at, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
      if (result < 0) fail("PCRE2 cannot cut the text into words: error {}", result);
      length = pcre2_get_ovector_pointer(match.get())[1] - at;
      const std::vector<Symbol> symbols = merge(text.substr(at, length));
      for (size_t i = 0; i < length; i = symbols[i].next)
        take(symbols[i].id, {at + i, at + symbols[i].next});
    }
  }

  [[nodiscard]] std::string spell(const std::string& token) const override {
    std::string piece;
    for (const char32_t code : code_points(token)) {
      const auto byte = bytes_.find(code);
      if (byte == bytes_.end()) return token;  // a special token, among the others
      piece += byte->second;
    }
    return piece;
  }

  // It is stored as it is typed.
  [[nodiscard]] std::string spell_added(const std::string& token) const override { return token; }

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
