// BERT's tokenizer: a text is cleaned and cut into words, and each word into its longest known
// pieces.
#include <algorithm>
#include <cctype>

#include "tokenize/imported/characters.h"
#include "tokenize/imported/vocabulary.h"

namespace headway {
namespace {

constexpr std::string_view kContinuation = "##";
constexpr size_t kMostCharactersInAWord = 100;

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

bool is_cleaned_away(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const utf8proc_category_t category = category_of(code);
  return code == U'\uFFFD' || category == UTF8PROC_CATEGORY_CC ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO;
}

bool is_bert_ideograph(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> kBlocks = {{{0x3400, 0x4DBF},
                                                                     {0x4E00, 0x9FFF},
                                                                     {0xF900, 0xFAFF},
                                                                     {0x20000, 0x2A6DF},
                                                                     {0x2A700, 0x2B81F},
                                                                     {0x2B920, 0x2CEAF},
                                                                     {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(
      kBlocks, [&](auto block) { return code >= block.first && code <= block.second; });
}

bool is_bert_punctuation(char32_t code) {
  return code < 128 ? std::ispunct(static_cast<int>(code)) != 0 : major_category(code) == 'P';
}

std::u32string without_accents(char32_t code) {
  std::array<utf8proc_int32_t, 8> parts{};
  const utf8proc_ssize_t count = utf8proc_decompose_char(
      static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  std::u32string kept(parts.begin(),
                      parts.begin() + std::clamp<utf8proc_ssize_t>(count, 0, parts.size()));
  std::erase_if(kept, [](char32_t part) { return category_of(part) == UTF8PROC_CATEGORY_MN; });
  return kept;
}

class WordPieces final : public Segmenter {
 public:
  explicit WordPieces(const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), index_(vocabulary.own_tokens()) {}

  void split(std::string_view text, const TakeToken& take) const override {
    std::vector<Letter> word;
    const auto end_word = [&] {
      if (!word.empty()) split_word(word, take);
      word.clear();
    };
    for (size_t at = 0; at < text.size();) {
      const auto [code, length] = first_character(text.substr(at));
      const Extent extent{at, at + length};
      at += length;
      for (const char32_t letter : letters_of(code)) {
        const bool alone = is_bert_punctuation(letter) ||
                           (vocabulary_.splits_ideographs && is_bert_ideograph(code));
        if (alone || is_strict_space(letter)) end_word();
        if (!is_strict_space(letter)) word.push_back({letter, extent});
        if (alone) end_word();
      }
    }
    end_word();
  }

  [[nodiscard]] std::string spell(const std::string& token) const override {
    return token.starts_with(kContinuation) ? token.substr(kContinuation.size()) : " " + token;
  }

  [[nodiscard]] std::optional<NormalText> normal_form(std::string_view text) const override {
    NormalText normal;
    for (size_t at = 0; at < text.size();) {
      const auto [code, length] = first_character(text.substr(at));
      const bool apart = vocabulary_.splits_ideographs && is_bert_ideograph(code);
      std::string letters = apart ? " " : "";
      for (const char32_t letter : letters_of(code))
        append_character(is_strict_space(letter) ? U' ' : letter, letters);
      if (apart) letters += ' ';
      normal.append(letters, {at, at + length});
      at += length;
    }
    return normal;
  }

 private:
  struct Letter {
    char32_t code;
    Extent source;
  };

  [[nodiscard]] std::u32string letters_of(char32_t code) const {
    if (is_cleaned_away(code)) return {};
    std::u32string normal =
        vocabulary_.strips_accents ? without_accents(code) : std::u32string(1, code);
    if (vocabulary_.lowers_case) normal = lower_case(normal);
    return normal;
  }

  // If any part of it has no piece, the whole word is unknown.
  void split_word(const std::vector<Letter>& word, const TakeToken& take) const {
    std::vector<std::pair<TokenId, Extent>> pieces;
    for (size_t first = 0; first < word.size();) {
      std::string piece(first == 0 ? "" : kContinuation);
      TokenId longest = -1;
      size_t last = first;
      for (size_t i = first; i < word.size() && piece.size() < index_.longest(); ++i) {
        append_character(word[i].code, piece);
        if (const TokenId id = index_.find(piece); id >= 0) {
          longest = id;
          last = i;
        }
      }
      if (longest < 0 || word.size() > kMostCharactersInAWord)
        return take(vocabulary_.unknown, {word.front().source.begin, word.back().source.end});
      pieces.emplace_back(longest, Extent{word[first].source.begin, word[last].source.end});
      first = last + 1;
    }
    for (const auto& [id, extent] : pieces) take(id, extent);
  }

  const Vocabulary& vocabulary_;
  TokenIndex index_;
};

}  // namespace

std::unique_ptr<Segmenter> make_word_pieces(const Vocabulary& vocabulary) {
  return std::make_unique<WordPieces>(vocabulary);
}

}  // namespace headway
