#include "tokenize/tokenizer_training.h"

#include <algorithm>
#include <unordered_set>

#include "base/unicode.h"
#include "tokenize/merges.h"
#include "tokenize/subword_model.h"

namespace headway {
namespace {

template <typename Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (const size_t length = character_length(text)) {
    visit(text.substr(0, length));
    text.remove_prefix(length);
  }
}

using Runs = std::vector<std::pair<std::string_view, int64_t>>;  // texts, and how often each occurs

// Up to `most` of the characters that `wanted` accepts, the commonest first.
template <typename Wanted>
std::vector<std::string> common_characters(const Runs& runs, int64_t most, const Wanted& wanted) {
  std::unordered_map<std::string_view, int64_t> counts;
  for (const auto& run : runs)
    for_each_character(run.first, [&](std::string_view c) { counts[c] += run.second; });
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

// The length of the run that `text` starts with, within which subwords are learned: spaces alone,
// or at most one space and then characters of one kind.
size_t run_length(std::string_view text) {
  const size_t spaces = std::min(text.find_first_not_of(' '), text.size());
  if (spaces == text.size()) return spaces;
  if (spaces > 1) return spaces - 1;
  const CharacterKind kind = character_kind(text.substr(spaces));
  size_t end = spaces + std::max<size_t>(character_length(text.substr(spaces)), 1);
  while (end < text.size() && text[end] != ' ' && character_kind(text.substr(end)) == kind)
    end += std::max<size_t>(character_length(text.substr(end)), 1);
  return end;
}

// The sample's distinct runs, cut wherever a character is left to be spelt in bytes. Otherwise a
// script with more characters than tokens would leave no room for merges. Counts those bytes.
std::vector<CountedText> words_of(const std::vector<std::string>& sample, int64_t most_characters,
                                  std::array<int64_t, 256>& byte_counts) {
  std::unordered_map<std::string_view, int64_t> counts;
  for (std::string_view rest : sample) {
    for (size_t length = 0; !rest.empty(); rest.remove_prefix(length))
      ++counts[rest.substr(0, length = run_length(rest))];
  }
  Runs runs(counts.begin(), counts.end());
  std::ranges::sort(runs);  // the order of a hash table is the standard library's own
  const std::vector<std::string> characters =
      common_characters(runs, most_characters, [](std::string_view c) {
        // SentencePiece uses the last two as marks.
        return static_cast<uint8_t>(c.front()) >= ' ' && c != "\u2581" && c != "\u2585";
      });
  const std::unordered_set<std::string_view> kept(characters.begin(), characters.end());
  std::vector<CountedText> words;
  for (const auto& run : runs) {
    words.push_back({"", run.second});
    for_each_character(run.first, [&](std::string_view c) {
      if (kept.contains(c)) {
        words.back().text += c;
        return;
      }
      for (const char byte : c) byte_counts[static_cast<uint8_t>(byte)] += run.second;
      if (!words.back().text.empty()) words.push_back({"", run.second});
    });
  }
  return words;
}

}  // namespace

Tokenizer train_characters(const std::vector<std::string>& sample, int64_t vocab) {
  Runs runs;
  for (const std::string& piece : sample) runs.emplace_back(piece, 1);
  return Tokenizer::of_characters(common_characters(
      runs, vocab - kByteVocabulary, [](std::string_view c) { return c.size() > 1; }));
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

Tokenizer train_subwords(const std::vector<std::string>& sample, int64_t vocab, int64_t records) {
  using Type = SubwordToken::Type;
  const int64_t learned = vocab - kByteVocabulary - 1;  // the one is SentencePiece's <unk>
  std::array<int64_t, 256> byte_counts{};
  const std::vector<CountedText> subwords =
      learn_merges(words_of(sample, learned * 3 / 4, byte_counts), learned);
  if (subwords.empty()) return Tokenizer::of_characters({});

  std::vector<std::pair<int64_t, SubwordToken>> counted;
  counted.reserve(subwords.size() + kByteVocabulary + 1);
  for (const auto& [text, count] : subwords)
    counted.push_back({count, {text, Type::text, -static_cast<float>(counted.size())}});
  for (int byte = 0; byte < 256; ++byte)
    counted.push_back({byte_counts[byte], {std::string(1, static_cast<char>(byte)), Type::byte}});
  counted.push_back({records, {"</s>", Type::control}});
  counted.push_back({0, {"<unk>", Type::unknown}});
  std::ranges::stable_sort(counted, std::greater(), [](const auto& token) { return token.first; });
  std::vector<SubwordToken> tokens;
  tokens.reserve(counted.size());
  for (auto& [count, token] : counted) tokens.push_back(std::move(token));
  return Tokenizer::parse(subword_model(tokens), "the new tokenizer");
}

Tokenizer train_tokenizer(const std::vector<std::string>& sample, const std::string& kind,
                          int64_t vocab, int64_t records) {
  if (kind == "ngrams") return Tokenizer::of_ngrams(common_ngrams(sample, vocab - 1));
  return kind == "bpe"     ? train_subwords(sample, vocab, records)
         : kind == "words" ? train_words(sample, vocab)
                           : train_characters(sample, vocab);
}

}  // namespace headway
