#include "text/tokenizer_training.h"

#include <sentencepiece_trainer.h>

#include <algorithm>
#include <set>

#include "support/fail.h"
#include "support/unicode.h"

namespace headway {
namespace {

template <typename Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (const size_t length = character_length(text)) {
    visit(text.substr(0, length));
    text.remove_prefix(length);
  }
}

// Up to `most` of the characters that `wanted` accepts, the commonest first.
template <typename Wanted>
std::vector<std::string> common_characters(const std::vector<std::string>& sample, int64_t most,
                                           const Wanted& wanted) {
  std::unordered_map<std::string_view, int64_t> counts;
  for (const std::string& piece : sample)
    for_each_character(piece, [&](std::string_view c) { ++counts[c]; });
  std::vector<std::pair<int64_t, std::string_view>> ranked;
  for (const auto& [character, count] : counts) {
    if (wanted(character)) ranked.emplace_back(-count, character);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> characters;
  for (int64_t i = 0; i < std::min(most, std::ssize(ranked)); ++i)
    characters.emplace_back(ranked[i].second);
  return characters;
}

// The sample, cut wherever a character is left to be spelt in bytes. SentencePiece would otherwise
// insist on a token for every character, and fail on a script with more of them than tokens.
std::vector<std::string> sentences_of(const std::vector<std::string>& sample,
                                      int64_t most_characters) {
  const std::vector<std::string> characters =
      common_characters(sample, most_characters, [](std::string_view c) {
        // SentencePiece uses the last two as marks.
        return static_cast<uint8_t>(c.front()) >= ' ' && c != "\u2581" && c != "\u2585";
      });
  const std::set<std::string_view> kept(characters.begin(), characters.end());
  std::vector<std::string> sentences(1);
  const auto end_sentence = [&] {
    if (!sentences.back().empty()) sentences.emplace_back();
  };
  for (const std::string& piece : sample) {
    for_each_character(piece, [&](std::string_view c) {
      if (kept.contains(c)) {
        sentences.back() += c;
      } else {
        end_sentence();
      }
    });
    end_sentence();
  }
  sentences.pop_back();
  return sentences;
}

class Sentences final : public sentencepiece::SentenceIterator {
 public:
  explicit Sentences(std::vector<std::string> all) : all_(std::move(all)) {}

  [[nodiscard]] bool done() const override { return next_ == all_.size(); }
  void Next() override { ++next_; }
  [[nodiscard]] const std::string& value() const override { return all_[next_]; }
  [[nodiscard]] sentencepiece::util::Status status() const override { return {}; }

 private:
  std::vector<std::string> all_;
  size_t next_ = 0;
};

}  // namespace

Tokenizer train_characters(const std::vector<std::string>& sample, int64_t vocab) {
  return Tokenizer::of_characters(common_characters(
      sample, vocab - kByteVocabulary, [](std::string_view c) { return c.size() > 1; }));
}

Tokenizer train_words(const std::vector<std::string>& sample, int64_t vocab) {
  std::unordered_map<std::string_view, int64_t> counts;
  for (std::string_view rest : sample) {
    for (size_t length = 0; !rest.empty(); rest.remove_prefix(length))
      ++counts[rest.substr(0, length = word_length(rest))];
  }
  std::vector<std::pair<int64_t, std::string>> ranked;  // by minus the count
  ranked.reserve(counts.size());
  for (const auto& [word, count] : counts) ranked.emplace_back(-count, word);
  std::ranges::sort(ranked);

  // A byte is as common as the words that it will have to spell.
  std::vector<std::pair<int64_t, std::string>> tokens(kByteVocabulary);
  for (int byte = 0; byte < 256; ++byte) tokens[byte].second = static_cast<char>(byte);
  for (const auto& [rank, word] : ranked) {
    if (word.size() > 1 && std::ssize(tokens) < vocab) {
      tokens.emplace_back(rank, word);
    } else {
      for (const char byte : word) tokens[static_cast<uint8_t>(byte)].first += rank;
    }
  }
  std::ranges::sort(tokens);
  std::vector<std::string> ordered;
  ordered.reserve(tokens.size());
  for (auto& [rank, token] : tokens) ordered.push_back(std::move(token));
  return Tokenizer::of_words(std::move(ordered));
}

Tokenizer train_subwords(const std::vector<std::string>& sample, int64_t vocab) {
  const int64_t learned = vocab - kByteVocabulary - 1;  // the one is SentencePiece's <unk>
  Sentences sentences(sentences_of(sample, learned * 3 / 4));
  if (sentences.done()) return Tokenizer::of_characters({});
  // Given as one string, the settings would be logged before the log level among them is read.
  const std::unordered_map<std::string, std::string> settings = {
      {"model_type", "bpe"},
      {"vocab_size", std::to_string(vocab)},
      {"hard_vocab_limit", "false"},
      {"byte_fallback", "true"},
      {"character_coverage", "1.0"},
      {"normalization_rule_name", "identity"},
      {"add_dummy_prefix", "false"},
      {"remove_extra_whitespaces", "false"},
      {"allow_whitespace_only_pieces", "true"},
      {"unk_id", "0"},
      {"eos_id", "1"},
      {"bos_id", "-1"},
      {"num_threads", "1"},
      {"minloglevel", "2"}};
  std::string model;
  const auto status = sentencepiece::SentencePieceTrainer::Train(settings, &sentences, &model);
  if (!status.ok())
    fail("SentencePiece could not learn from this text ({}); try --tokenizer chars",
         status.message());
  return Tokenizer::parse(std::move(model), "the new tokenizer");
}

}  // namespace headway
