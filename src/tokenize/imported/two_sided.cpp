// Marian's tokenizer. A SentencePiece model for each language cuts the text, and one list of tokens
// gives the ids for both.
#include <sentencepiece_processor.h>

#include "base/fail.h"
#include "base/words.h"
#include "tokenize/imported/base64.h"
#include "tokenize/imported/characters.h"
#include "tokenize/imported/vocabulary.h"

namespace headway {
namespace {

class OneSide final : public Segmenter {
 public:
  OneSide(const Vocabulary& vocabulary, const std::string& model,
          std::unique_ptr<Segmenter> target = nullptr)
      : vocabulary_(vocabulary), index_(vocabulary.own_tokens()), target_(std::move(target)) {
    if (!cutter_.LoadFromSerializedProto(from_base64(model)).ok())
      refuse("its {} is not a SentencePiece model", target_ ? "source.spm" : "target.spm");
  }

  // Every token has the extent of the whole text.
  void split(std::string_view text, const TakeToken& take) const override {
    const Extent whole{0, text.size()};
    if (text.starts_with(' ')) text.remove_prefix(1);  // SentencePiece adds its own
    // Such as >>fra<<, which tells the model what language to write.
    const size_t tag_end = text.starts_with(">>") ? text.find("<<") : std::string_view::npos;
    const std::string_view tag =
        text.substr(0, tag_end == std::string_view::npos ? 0 : tag_end + 2);
    text.remove_prefix(tag.size());
    std::vector<std::string> pieces;
    if (!cutter_.Encode({text.data(), text.size()}, &pieces).ok())
      refuse("SentencePiece cannot cut this text");
    if (!tag.empty()) pieces.emplace(pieces.begin(), tag);
    for (const std::string& piece : pieces) {
      const TokenId id = index_.find(piece);
      take(id < 0 ? vocabulary_.unknown : id, whole);
    }
  }

  [[nodiscard]] std::string spell(const std::string& token) const override {
    return replace_all(token, kWordMark, " ");
  }
  [[nodiscard]] const Segmenter& for_target() const override {
    return target_ ? *target_ : Segmenter::for_target();
  }

 private:
  const Vocabulary& vocabulary_;
  TokenIndex index_;
  sentencepiece::SentencePieceProcessor cutter_;
  std::unique_ptr<Segmenter> target_;
};

}  // namespace

std::unique_ptr<Segmenter> make_two_sided(const Vocabulary& vocabulary) {
  return std::make_unique<OneSide>(vocabulary, vocabulary.source_model,
                                   std::make_unique<OneSide>(vocabulary, vocabulary.target_model));
}

}  // namespace headway
