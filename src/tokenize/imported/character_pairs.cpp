// Llama 2's kind of tokenizer: characters are merged by rank, and one without a token is spelt in
// bytes. A mark stands for each space.
#include "base/fail.h"
#include "base/words.h"
#include "tokenize/imported/characters.h"
#include "tokenize/imported/pair_merger.h"

namespace headway {
namespace {

class CharacterPairs final : public Segmenter {
 public:
  explicit CharacterPairs(const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), index_(vocabulary.own_tokens()), merger_(vocabulary, index_) {
    for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
      const std::string token = fmt::format("<0x{:02X}>", byte);
      byte_ids_[byte] = index_.find(token);
      if (byte_ids_[byte] < 0) refuse("it has no token for the byte {}", byte);
      bytes_[token] = static_cast<char>(byte);
    }
  }

  void split(std::string_view text, const TakeToken& take) const override {
    split_after(Follows::nothing, text, take);
  }

  void split_after(Follows follows, std::string_view text, const TakeToken& take) const override {
    std::vector<PairMerger::Part> word;
    const auto add = [&](std::string_view character, Extent extent) {
      if (character == " ") character = kWordMark;
      if (character == kWordMark && vocabulary_.cuts_at_spaces) merger_.merge(word, take);
      if (const TokenId id = index_.find(character); id >= 0) return word.push_back({id, extent});
      for (const char byte : character)
        word.push_back({byte_ids_[static_cast<uint8_t>(byte)], extent});
    };
    if (adds_space(follows, text)) add(" ", {});
    for (size_t at = 0, length = 0; at < text.size(); at += length) {
      length = first_character(text.substr(at)).length;
      add(text.substr(at, length), {at, at + length});
    }
    merger_.merge(word, take);
  }

  [[nodiscard]] std::string spell(const std::string& token) const override {
    const auto byte = bytes_.find(token);
    return byte != bytes_.end() ? std::string(1, byte->second) : replace_all(token, kWordMark, " ");
  }

 private:
  [[nodiscard]] bool adds_space(Follows follows, std::string_view text) const {
    const std::string& rule = vocabulary_.first_space;
    if (rule.empty() || follows == Follows::text) return false;
    if (rule == "every") return true;
    return !text.starts_with(' ') && !text.starts_with(kWordMark) &&
           (rule == "always" || follows == Follows::nothing);
  }

  const Vocabulary& vocabulary_;
  TokenIndex index_;
  PairMerger merger_;
  std::array<TokenId, 256> byte_ids_{};
  std::unordered_map<std::string, char> bytes_;
};

}  // namespace

std::unique_ptr<Segmenter> make_character_pairs(const Vocabulary& vocabulary) {
  return std::make_unique<CharacterPairs>(vocabulary);
}

}  // namespace headway
