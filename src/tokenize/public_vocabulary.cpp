// Our own tokenizers as character pairs, which other programs know.
#include <sentencepiece_processor.h>

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/words.h"
#include "tokenize/imported/characters.h"
#include "tokenize/tokenizer.h"

namespace headway {
namespace {

// SentencePiece merges whichever pair gives the subword of the highest score.
void add_merges(const sentencepiece::SentencePieceProcessor& subwords, Vocabulary& vocabulary) {
  std::vector<TokenId> ids(subwords.GetPieceSize());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, std::greater(), [&](TokenId id) { return subwords.GetScore(id); });
  const TokenIndex index(vocabulary.tokens);
  for (const TokenId id : ids) {
    if (subwords.IsByte(id) || subwords.IsControl(id) || subwords.IsUnknown(id)) continue;
    const std::string_view token = vocabulary.tokens[id];
    for (size_t cut = token.size() - 1; cut > 0; --cut) {
      const std::pair halves{index.find(token.substr(0, cut)), index.find(token.substr(cut))};
      if (halves.first >= 0 && halves.second >= 0) vocabulary.merges.push_back(halves);
    }
  }
}

}  // namespace

Vocabulary Tokenizer::as_vocabulary() const {
  if (imported_) return imported_->vocabulary();
  if (whole_words_) refuse("its tokenizer of whole words has no counterpart");
  Vocabulary vocabulary{
      .method = "character-pairs", .special = {end_of_document_}, .end = end_of_document_};
  for (TokenId id = 0; id < size(); ++id)
    vocabulary.tokens.push_back(piece(id).empty() ? fmt::format("<unused{}>", id)
                                                  : replace_all(piece(id), " ", kWordMark));
  for (int byte = 0; byte < 256; ++byte) {
    if (byte != ' ' || subwords_)
      vocabulary.tokens[byte_ids_[byte]] = fmt::format("<0x{:02X}>", byte);
  }
  vocabulary.tokens[end_of_document_] = kOwnEndToken;
  if (!subwords_) return vocabulary;

  add_merges(*subwords_, vocabulary);
  // A user's SentencePiece model may be of another kind.
  std::string sample;
  for (TokenId id = 0; id < size(); ++id) {
    if (piece(id).size() > 1 && piece(id).back() != ' ') sample += piece(id) + "\n";
  }
  if (of_imported(vocabulary, "its tokenizer").encode(sample) != encode(sample))
    refuse("its SentencePiece model does not merge pairs");
  return vocabulary;
}

}  // namespace headway
