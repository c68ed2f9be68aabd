// GPT-2's kind of tokenizer: a text is cut into words, and the bytes of each are merged by rank.
#include "base/fail.h"
#include "tokenize/imported/characters.h"
#include "tokenize/imported/pair_merger.h"
#include "tokenize/imported/word_pattern.h"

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

// Control codes, and bytes that begin no character of Unicode's first four planes. A vocabulary may
// lack them, and then `tokenizers` drops them from a text.
bool is_rare_byte(size_t byte) {
  return (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') || byte == 0x7F ||
         byte == 0xC0 || byte == 0xC1 || byte > 0xF0;
}

class BytePairs final : public Segmenter {
 public:
  explicit BytePairs(const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), index_(vocabulary.own_tokens()), merger_(vocabulary, index_) {
    for (size_t byte = 0; byte < codes_.size(); ++byte) {
      std::string token;
      append_character(codes_[byte], token);
      byte_ids_[byte] = index_.find(token);
      if (byte_ids_[byte] < 0 && (vocabulary.unknown >= 0 || !is_rare_byte(byte)))
        refuse("it has no token for the byte {}", byte);
      bytes_[codes_[byte]] = static_cast<char>(byte);
    }
    for (const std::string& source : vocabulary.patterns) patterns_.emplace_back(source);
    if (patterns_.empty()) patterns_.emplace_back(kGpt2Pattern);
  }

  void split(std::string_view text, const TakeToken& take) const override {
    std::vector<PairMerger::Part> word;
    const std::optional<NormalText> normal = normal_form(text);
    if (!normal) return cut(text, 0, 0, word, take);
    cut(normal->text, 0, 0, word,
        [&](TokenId id, Extent extent) { take(id, normal->source_of(extent)); });
  }

  [[nodiscard]] std::string spell(const std::string& token) const override {
    std::string piece;
    for (const char32_t code : code_points(token)) {
      if (code >= bytes_.size() || !bytes_[code])
        return token;  // a special token, among the others
      piece += *bytes_[code];
    }
    return piece;
  }

  // It is stored as it is typed.
  [[nodiscard]] std::string spell_added(const std::string& token) const override { return token; }

  [[nodiscard]] std::optional<NormalText> normal_form(std::string_view text) const override {
    if (!vocabulary_.composes || compose(text) == text) return std::nullopt;
    NormalText normal;
    // Nothing composes with an ASCII character that follows it.
    for (size_t at = 0, end = 1; at < text.size(); at = end++) {
      while (end < text.size() && static_cast<uint8_t>(text[end]) >= 0x80U) ++end;
      const std::string composed = compose(text.substr(at, end - at));
      const bool is_same = composed == text.substr(at, end - at);
      for (size_t i = 0; i < composed.size(); ++i)
        normal.append({&composed[i], 1}, is_same ? Extent{at + i, at + i + 1} : Extent{at, end});
    }
    return normal;
  }

 private:
  // `text` begins at `start`, and has been through `done` patterns. `word` is room to work in.
  void cut(std::string_view text, size_t start, size_t done, std::vector<PairMerger::Part>& word,
           const TakeToken& take) const {
    if (done < patterns_.size()) {
      return patterns_[done].split(text, [&](Extent part) {
        cut(text.substr(part.begin, part.end - part.begin), start + part.begin, done + 1, word,
            take);
      });
    }
    if (const TokenId id = vocabulary_.prefers_words ? find_word(text) : -1; id >= 0)
      return take(id, {start, start + text.size()});
    for (size_t i = 0; i < text.size(); ++i) {
      if (const TokenId id = byte_ids_[static_cast<uint8_t>(text[i])]; id >= 0)
        word.push_back({id, {start + i, start + i + 1}});
    }
    merger_.merge(word, take);
  }

  [[nodiscard]] TokenId find_word(std::string_view text) const {
    std::string token;
    for (const char byte : text) append_character(codes_[static_cast<uint8_t>(byte)], token);
    return index_.find(token);
  }

  const Vocabulary& vocabulary_;
  TokenIndex index_;
  PairMerger merger_;
  std::vector<WordPattern> patterns_;
  std::array<char32_t, 256> codes_ = visible_bytes();
  std::array<TokenId, 256> byte_ids_{};
  std::array<std::optional<char>, 512> bytes_{};  // by code
};

}  // namespace

std::unique_ptr<Segmenter> make_byte_pairs(const Vocabulary& vocabulary) {
  return std::make_unique<BytePairs>(vocabulary);
}

}  // namespace headway
