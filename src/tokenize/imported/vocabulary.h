// The tokenizers of imported models. Each gives the ids that its model learned from, so unlike our
// own they may lose some of a text.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace headway {

using TokenId = int32_t;

// The bytes of a text that a token stands for.
struct Extent {
  size_t begin = 0;
  size_t end = 0;
};

// All that is stored of one (docs/formats.md).
struct Vocabulary {
  // "byte-pairs", "character-pairs", "word-pieces", "unigram" or "two-sided"
  std::string method{};
  std::vector<std::string> tokens{};  // by id, in the method's own spelling
  std::vector<TokenId> special{};     // found in a text before anything else is done to it
  TokenId end = -1;                   // each of these four is -1 if there is none
  TokenId start = -1;                 // with pairs, it stands before every text
  TokenId mask = -1;
  TokenId unknown = -1;

  std::vector<std::pair<TokenId, TokenId>> merges{};  // of pairs; the first is made first

  // Of byte pairs. Each pattern cuts the words of the one before; none means GPT-2's.
  std::vector<std::string> patterns{};
  bool composes = false;       // the text is put in Unicode's form NFC
  bool prefers_words = false;  // a word that is a token is not merged

  // Of character pairs. A space is put before "every" stretch between special tokens, or before one
  // that has none: "always", or only if it is the "first". Empty if it never is.
  std::string first_space{};
  bool cuts_at_spaces = false;

  bool lowers_case = false;  // of word pieces
  bool strips_accents = false;
  bool splits_ideographs = true;

  std::vector<double> scores{};  // of unigrams: log-probabilities
  std::string character_map{};   // SentencePiece's table of replacements, in base 64
  bool tidies_spaces = false;    // decoding drops the space before punctuation

  std::string source_model{};  // of two sides: their SentencePiece models, in base 64
  std::string target_model{};

  // The tokens from this one on were added, and the method never gives them. 0 if there are none.
  TokenId first_added = 0;
  // Each of these is a part of `special`.
  std::vector<TokenId> written{};      // have a text, and so can be generated
  std::vector<TokenId> normalized{};   // are found after the others, in the text's normal form
  std::vector<TokenId> strips_left{};  // swallow the white space on that side
  std::vector<TokenId> strips_right{};
  std::vector<TokenId> whole_word{};  // are not found within a word
  std::vector<TokenId> ordinary{};    // are mere words, which mark nothing

  // Whether it is an encoder's that puts two end tokens between two texts, as RoBERTa's does.
  [[nodiscard]] bool doubles_separator() const { return mask >= 0 && method != "word-pieces"; }
  [[nodiscard]] std::span<const std::string> own_tokens() const {
    return std::span(tokens).first(first_added > 0 ? first_added : tokens.size());
  }
};

// Is told of each token in turn.
using TakeToken = std::function<void(TokenId, Extent)>;

// Whether the text of a special token, found there, is to be read as any other text.
using IsText = std::function<bool(TokenId, Extent)>;

struct EncodeOptions {
  bool continues = false;  // the text goes on from another, so no space is put before it
  IsText is_text{};
  bool is_target = false;  // of a translator, which may cut its two languages differently
};

class TokenIndex {
 public:
  // Keeps views of the tokens.
  explicit TokenIndex(std::span<const std::string> tokens) {
    ids_.reserve(tokens.size());
    for (const std::string& token : tokens) {
      ids_.emplace(token, static_cast<TokenId>(&token - tokens.data()));
      longest_ = std::max(longest_, token.size());
    }
  }

  // -1 if there is none.
  [[nodiscard]] TokenId find(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? -1 : found->second;
  }
  [[nodiscard]] size_t longest() const { return longest_; }

 private:
  std::unordered_map<std::string_view, TokenId> ids_;
  size_t longest_ = 0;
};

struct NormalText {
  std::string text{};
  std::vector<Extent> sources{};  // for each byte

  void append(std::string_view part, Extent source) {
    text += part;
    sources.resize(text.size(), source);
  }
  [[nodiscard]] Extent source_of(Extent extent) const {
    return {sources[extent.begin].begin, sources[extent.end - 1].end};
  }
};

enum class Follows : uint8_t { nothing, special_token, text };

class Segmenter {
 public:
  virtual ~Segmenter() = default;

  // `text` is valid UTF-8, and has no special token in it.
  virtual void split(std::string_view text, const TakeToken& take) const = 0;
  virtual void split_after(Follows /*follows*/, std::string_view text,
                           const TakeToken& take) const {
    split(text, take);
  }
  // The bytes that a token adds to a text.
  [[nodiscard]] virtual std::string spell(const std::string& token) const = 0;
  [[nodiscard]] virtual std::string spell_added(const std::string& token) const {
    return spell(token);
  }
  [[nodiscard]] virtual const Segmenter& for_target() const { return *this; }
  // What `split` makes of a text before it cuts it. None if it changes nothing.
  [[nodiscard]] virtual std::optional<NormalText> normal_form(std::string_view /*text*/) const {
    return std::nullopt;
  }
};

// Each keeps a reference to `vocabulary`, and throws if that cannot work.
std::unique_ptr<Segmenter> make_byte_pairs(const Vocabulary& vocabulary);
std::unique_ptr<Segmenter> make_character_pairs(const Vocabulary& vocabulary);
std::unique_ptr<Segmenter> make_word_pieces(const Vocabulary& vocabulary);
std::unique_ptr<Segmenter> make_unigrams(const Vocabulary& vocabulary);
std::unique_ptr<Segmenter> make_two_sided(const Vocabulary& vocabulary);

constexpr const char* kImportedFormat = "headway-imported";
constexpr int kImportedVersion = 2;

class AddedTokens;

class ImportedTokenizer {
 public:
  explicit ImportedTokenizer(Vocabulary vocabulary);
  ImportedTokenizer(const ImportedTokenizer&) = delete;
  ImportedTokenizer& operator=(const ImportedTokenizer&) = delete;
  ~ImportedTokenizer();

  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }
  void encode(std::string_view text, const TakeToken& take,
              const EncodeOptions& options = {}) const;
  // By id. Special tokens have none, unless they are written.
  [[nodiscard]] std::vector<std::string> pieces() const;

 private:
  void encode_stretch(std::string_view whole, Extent stretch, const TakeToken& take,
                      const EncodeOptions& options) const;

  Vocabulary vocabulary_;
  std::unique_ptr<Segmenter> segmenter_;
  std::unique_ptr<AddedTokens> as_typed_;
  std::unique_ptr<AddedTokens> normalized_;
};

std::string to_json(const Vocabulary& vocabulary);
Vocabulary parse_vocabulary(const nlohmann::json& stored, const std::string& name);

}  // namespace headway
