// T5's and XLM-R's tokenizer: a text is normalised and cut into words, and each word into its
// likeliest pieces.
//
// SentencePiece's own library normalises a few sequences of combining marks in another way than
// Hugging Face's does, and a folder may hold only the latter's file. This follows Hugging Face.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "base/fail.h"
#include "base/words.h"
#include "tokenize/imported/base64.h"
#include "tokenize/imported/characters.h"
#include "tokenize/imported/vocabulary.h"

namespace headway {
namespace {

constexpr double kUnknownPenalty = 10;  // below the least likely piece

// The length in bytes of a double-array trie, the trie, and then the replacements that its leaves
// point to, each ended by a zero byte.
class CharacterMap {
 public:
  explicit CharacterMap(const std::string& bytes) {
    if (bytes.empty()) return;
    uint32_t size = 0;
    std::memcpy(&size, bytes.data(), std::min(sizeof size, bytes.size()));
    if (size < sizeof size || sizeof size + size > bytes.size())
      refuse("its character map is cut short");
    units_.resize(size / sizeof size);
    std::memcpy(units_.data(), &bytes[sizeof size], units_.size() * sizeof size);
    replacements_ = bytes.substr(sizeof size + size);
  }

  // That of the shortest start of `text` that has one.
  [[nodiscard]] std::optional<std::string_view> replacement(std::string_view text) const {
    const auto unit = [&](uint32_t at) { return at < units_.size() ? units_[at] : ~0U; };
    const auto offset = [](uint32_t of) { return (of >> 10U) << ((of & 0x200U) >> 6U); };
    uint32_t node = offset(unit(0));
    for (const char letter : text) {
      const auto byte = static_cast<uint8_t>(letter);
      const uint32_t child = unit(node ^ byte);
      if (byte == 0 || (child & 0x800000FFU) != byte) break;
      node ^= byte ^ offset(child);
      if ((child & 0x100U) == 0) continue;
      const size_t start = unit(node) & 0x7FFFFFFFU;
      if (start < replacements_.size()) return &replacements_[start];
    }
    return std::nullopt;
  }

 private:
  std::vector<uint32_t> units_;
  std::string replacements_;
};

// Of what a reader takes for one character.
size_t grapheme_length(std::string_view text) {
  auto [previous, end] = first_character(text);
  for (utf8proc_int32_t state = 0; end < text.size();) {
    const auto [code, length] = first_character(text.substr(end));
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(previous),
                                         static_cast<utf8proc_int32_t>(code), &state))
      break;
    previous = code;
    end += length;
  }
  return end;
}

class Unigrams final : public Segmenter {
 public:
  explicit Unigrams(const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        index_(vocabulary.own_tokens()),
        map_(from_base64(vocabulary.character_map)) {
    if (vocabulary.scores.size() != vocabulary.tokens.size())
      refuse("it does not have a score for each token");
    unknown_score_ = std::ranges::min(vocabulary.scores) - kUnknownPenalty;
  }

  // Every token has the extent of its whole word.
  void split(std::string_view text, const TakeToken& take) const override {
    std::string word;
    Extent extent;
    const auto end_word = [&] {
      for (const TokenId id : likeliest(word)) take(id, extent);
      word.clear();
    };
    for (size_t at = 0, length = 0; at < text.size(); at += length) {
      length = grapheme_length(text.substr(at));
      for (const char32_t code : code_points(normalise(text.substr(at, length)))) {
        if (is_strict_space(code) || code == U'\u2581') end_word();
        if (is_strict_space(code)) continue;
        extent = {word.empty() ? at : extent.begin, at + length};
        if (word.empty() && code != U'\u2581') word = kWordMark;
        append_character(code, word);
      }
    }
    end_word();
  }

  [[nodiscard]] std::string spell(const std::string& token) const override {
    return replace_all(token, kWordMark, " ");
  }

  [[nodiscard]] std::optional<NormalText> normal_form(std::string_view text) const override {
    NormalText normal;
    for (size_t at = 0, length = 0; at < text.size(); at += length) {
      length = grapheme_length(text.substr(at));
      normal.append(normalise(text.substr(at, length)), {at, at + length});
    }
    return normal;
  }

 private:
  [[nodiscard]] std::string normalise(std::string_view grapheme) const {
    constexpr size_t kLongestReplacedWhole = 5;
    if (const auto whole = map_.replacement(grapheme);
        whole && grapheme.size() <= kLongestReplacedWhole)
      return replace_invalid_utf8(*whole);
    std::string normal;
    for (size_t at = 0, length = 0; at < grapheme.size(); at += length) {
      length = first_character(grapheme.substr(at)).length;
      normal += map_.replacement(grapheme.substr(at, length)).value_or(grapheme.substr(at, length));
    }
    return replace_invalid_utf8(normal);
  }

  // By Viterbi's algorithm. A run of unknown characters is one token.
  [[nodiscard]] std::vector<TokenId> likeliest(std::string_view word) const {
    struct Path {
      double score = 0;
      size_t from = 0;
      TokenId id = -1;
    };
    std::vector<Path> best(word.size() + 1);
    for (size_t from = 0, step = 0; from < word.size(); from += step) {
      step = first_character(word.substr(from)).length;
      for (size_t length = step;
           length <= std::min(word.size() - from, std::max(index_.longest(), step)); ++length) {
        const TokenId id = index_.find(word.substr(from, length));
        if (id < 0 && length > step) continue;
        const double score = best[from].score + (id < 0 ? unknown_score_ : vocabulary_.scores[id]);
        if (Path& to = best[from + length]; to.id < 0 || score > to.score)
          to = {score, from, id < 0 ? vocabulary_.unknown : id};
      }
    }
    std::vector<TokenId> ids;
    for (size_t end = word.size(); end > 0; end = best[end].from) {
      if (ids.empty() || best[end].id != vocabulary_.unknown || ids.back() != vocabulary_.unknown)
        ids.push_back(best[end].id);
    }
    std::ranges::reverse(ids);
    return ids;
  }

  const Vocabulary& vocabulary_;
  TokenIndex index_;
  CharacterMap map_;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<Segmenter> make_unigrams(const Vocabulary& vocabulary) {
  return std::make_unique<Unigrams>(vocabulary);
}

}  // namespace headway
