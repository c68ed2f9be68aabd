// Text to token ids and back. But for that of n-grams, each of our own tokenizers is lossless:
// whatever it has no token for, it spells in bytes.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/files.h"
#include "tokenize/imported/vocabulary.h"
#include "tokenize/ngrams.h"
#include "tokenize/word_memory.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace headway {

// 256 bytes and the end of a document.
constexpr int64_t kByteVocabulary = 257;

// What a chat template or an exported file calls the end token of our own tokenizers.
constexpr std::string_view kOwnEndToken = "<|endoftext|>";

class Tokenizer {
 public:
  // Bytes, and one more token for each of `characters`.
  static Tokenizer of_characters(const std::vector<std::string>& characters);
  // Ids follow the order given, which must have every byte, and "" for the end of a document.
  static Tokenizer of_words(std::vector<std::string> tokens);
  // Ids from 1 stand for those hashes (ngrams.h), and no id has a text.
  static Tokenizer of_ngrams(std::span<const uint32_t> hashes);
  // Throws if it cannot work, and blames the file `name`.
  // `stored` is the JSON that it was read from, if any.
  static Tokenizer of_imported(Vocabulary vocabulary, const std::string& name,
                               std::string stored = {});
  // What `stored` gave, or any SentencePiece model, whose normalisation is then turned off.
  static Tokenizer parse(std::string contents, const std::string& name);
  static Tokenizer load(const fs::path& path);

  [[nodiscard]] const std::string& stored() const { return stored_; }
  [[nodiscard]] std::string file_name() const {
    return subwords_ ? "tokenizer.model" : "tokenizer.json";
  }
  [[nodiscard]] std::string kind() const;
  [[nodiscard]] bool gives_ngrams() const { return ngrams_ != nullptr; }
  // The id of each hash, if it does.
  [[nodiscard]] const HashIndex& ngrams() const { return *ngrams_; }
  // Null for one of our own.
  [[nodiscard]] const Vocabulary* imported() const {
    return imported_ ? &imported_->vocabulary() : nullptr;
  }

  // In the terms of public tokenizers. Throws if those cannot give the same ids.
  [[nodiscard]] Vocabulary as_vocabulary() const;

  [[nodiscard]] int64_t size() const { return std::ssize(pieces_); }
  [[nodiscard]] TokenId end_of_document() const { return end_of_document_; }
  // What a decoder's tokenizer puts before every text, such as Llama's <s>, or -1. `encode` leaves
  // that out.
  [[nodiscard]] TokenId start_of_text() const {
    return imported_ && imported_->vocabulary().method.ends_with("-pairs")
               ? imported_->vocabulary().start
               : -1;
  }
  // The token's bytes. One that stands for no text, such as the end of a document, has none.
  [[nodiscard]] const std::string& piece(TokenId id) const { return pieces_.at(id); }

  // Appends to `ids`. A `memory`, which must serve this tokenizer alone, speeds up a long text.
  void encode(std::string_view text, std::vector<TokenId>& ids, WordMemory* memory = nullptr) const;
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const;
  // Also gives what each token stands for. It may begin or end within a character. The options
  // concern only an imported tokenizer.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text, std::vector<Extent>& extents,
                                            const EncodeOptions& options = {}) const;
  [[nodiscard]] std::vector<TokenId> encode_with(std::string_view text,
                                                 const EncodeOptions& options) const;
  [[nodiscard]] std::string decode(std::span<const TokenId> ids) const;

 private:
  Tokenizer() = default;
  void load_subwords(const std::string& name);
  void encode_bytes(std::string_view text, std::vector<TokenId>& ids) const;
  void encode_word(std::string_view word, std::vector<TokenId>& ids) const;

  std::string stored_;
  std::vector<std::string> pieces_;
  std::array<TokenId, 256> byte_ids_{};
  TokenId end_of_document_ = 0;
  std::shared_ptr<sentencepiece::SentencePieceProcessor> subwords_;
  std::shared_ptr<const ImportedTokenizer> imported_;
  std::shared_ptr<const HashIndex> ngrams_;
  bool whole_words_ = false;
  std::unordered_map<std::string, TokenId> known_;  // characters, or whole words
};

}  // namespace headway
