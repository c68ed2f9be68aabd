#include "tokenize/imported/vocabulary.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/unicode.h"

namespace headway {
namespace {

template <typename Stored, typename Visit>
void for_each_vocabulary_field(Stored& vocabulary, const Visit& visit) {
  visit("method", vocabulary.method);
  visit("tokens", vocabulary.tokens);
  visit("special", vocabulary.special);
  visit("end", vocabulary.end);
  visit("start", vocabulary.start);
  visit("mask", vocabulary.mask);
  visit("unknown", vocabulary.unknown);
  visit("merges", vocabulary.merges);
  visit("lowers_case", vocabulary.lowers_case);
  visit("strips_accents", vocabulary.strips_accents);
  visit("splits_ideographs", vocabulary.splits_ideographs);
  visit("scores", vocabulary.scores);
  visit("character_map", vocabulary.character_map);
}

void check_ids(const Vocabulary& vocabulary) {
  const auto check = [&](TokenId id) {
    if (id < 0 || id >= std::ssize(vocabulary.tokens) || vocabulary.tokens[id].empty())
      refuse("it refers to token {}, and has no such token", id);
  };
  check(vocabulary.end);
  for (const TokenId id : {vocabulary.start, vocabulary.mask, vocabulary.unknown}) {
    if (id != -1) check(id);
  }
  std::ranges::for_each(vocabulary.special, check);
  for (const auto& [left, right] : vocabulary.merges) {
    check(left);
    check(right);
  }
  if (vocabulary.unknown < 0 && vocabulary.method != "byte-pairs")
    refuse("it has no token for what is unknown");
}

}  // namespace

ImportedTokenizer::ImportedTokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  check_ids(vocabulary_);
  const std::string& method = vocabulary_.method;
  segmenter_ = method == "byte-pairs"    ? make_byte_pairs(vocabulary_)
               : method == "word-pieces" ? make_word_pieces(vocabulary_)
               : method == "unigram"     ? make_unigrams(vocabulary_)
                                         : nullptr;
  if (!segmenter_) refuse("its method, '{}', is not one that Headway knows", method);
}

void ImportedTokenizer::encode(std::string_view text, const TakeToken& take) const {
  std::array<bool, 256> starts_special{};
  for (const TokenId id : vocabulary_.special)
    starts_special[static_cast<uint8_t>(vocabulary_.tokens[id][0])] = true;
  size_t done = 0;
  const auto split_until = [&](size_t end) {
    segmenter_->split(text.substr(done, end - done), [&](TokenId id, Extent extent) {
      take(id, {done + extent.begin, done + extent.end});
    });
  };
  for (size_t at = 0; at < text.size();) {
    const size_t character = character_length(text.substr(at));
    if (character == 0) refuse("the text is not valid UTF-8");
    TokenId found = -1;
    size_t length = 0;
    for (size_t i = 0;
         starts_special[static_cast<uint8_t>(text[at])] && i < vocabulary_.special.size(); ++i) {
      const std::string& token = vocabulary_.tokens[vocabulary_.special[i]];
      if (token.size() <= length || !text.substr(at).starts_with(token)) continue;
      found = vocabulary_.special[i];
      length = token.size();
    }
    if (found >= 0) {
      split_until(at);
      done = at + length;
      take(found, {at, done});
    }
    at += std::max(length, character);
  }
  split_until(text.size());
}

std::vector<std::string> ImportedTokenizer::pieces() const {
  std::vector<std::string> all(vocabulary_.tokens.size());
  std::ranges::transform(vocabulary_.tokens, all.begin(),
                         [&](const std::string& token) { return segmenter_->spell(token); });
  for (const TokenId id : vocabulary_.special) all[id].clear();
  return all;
}

std::string to_json(const Vocabulary& vocabulary) {
  nlohmann::ordered_json stored = {{"format", kImportedFormat}, {"version", 1}};
  for_each_vocabulary_field(vocabulary,
                            [&](const char* key, const auto& field) { stored[key] = field; });
  return stored.dump() + "\n";
}

Vocabulary parse_vocabulary(const std::string& json_text, const std::string& name) {
  Vocabulary vocabulary;
  try {
    const auto stored = nlohmann::json::parse(json_text);
    for_each_vocabulary_field(vocabulary,
                              [&](const char* key, auto& field) { stored.at(key).get_to(field); });
  } catch (const nlohmann::json::exception& error) {
    refuse("{} is damaged: {}", name, error.what());
  }
  return vocabulary;
}

}  // namespace headway
