#include "tokenize/imported/vocabulary.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "tokenize/imported/added_tokens.h"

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

// Most vocabularies need none of these, and each is stored only if it is set.
template <typename Stored, typename Visit>
void for_each_optional_field(Stored& vocabulary, const Visit& visit) {
  visit("tidies_spaces", vocabulary.tidies_spaces);
  visit("first_added", vocabulary.first_added);
  visit("written", vocabulary.written);
  visit("normalized", vocabulary.normalized);
  visit("strips_left", vocabulary.strips_left);
  visit("strips_right", vocabulary.strips_right);
  visit("whole_word", vocabulary.whole_word);
  visit("ordinary", vocabulary.ordinary);
}

// Likewise, but a reader of version 1 would give other ids if it passed over one of these.
template <typename Stored, typename Visit>
void for_each_field_of_version_2(Stored& vocabulary, const Visit& visit) {
  visit("patterns", vocabulary.patterns);
  visit("composes", vocabulary.composes);
  visit("prefers_words", vocabulary.prefers_words);
  visit("first_space", vocabulary.first_space);
  visit("cuts_at_spaces", vocabulary.cuts_at_spaces);
  visit("source_model", vocabulary.source_model);
  visit("target_model", vocabulary.target_model);
}

// For the tokens of a part of a text that starts at `start`.
TakeToken shifted(const TakeToken& take, size_t start) {
  return [&take, start](TokenId id, Extent extent) {
    take(id, {start + extent.begin, start + extent.end});
  };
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
  std::ranges::for_each(vocabulary.written, check);
  if (vocabulary.first_added != 0) check(vocabulary.first_added);
  for (const auto& [left, right] : vocabulary.merges) {
    check(left);
    check(right);
  }
  constexpr size_t kMostPatterns = 16;
  if (vocabulary.patterns.size() > kMostPatterns) refuse("it has over {} patterns", kMostPatterns);
  if (vocabulary.unknown < 0 && !vocabulary.method.ends_with("-pairs"))
    refuse("it has no token for what is unknown");
}

}  // namespace

ImportedTokenizer::ImportedTokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  check_ids(vocabulary_);
  const std::string& method = vocabulary_.method;
  segmenter_ = method == "byte-pairs"        ? make_byte_pairs(vocabulary_)
               : method == "character-pairs" ? make_character_pairs(vocabulary_)
               : method == "word-pieces"     ? make_word_pieces(vocabulary_)
               : method == "unigram"         ? make_unigrams(vocabulary_)
               : method == "two-sided"       ? make_two_sided(vocabulary_)
                                             : nullptr;
  if (!segmenter_) refuse("its method, '{}', is not one that Headway knows", method);
  as_typed_ = std::make_unique<AddedTokens>(vocabulary_, *segmenter_, false);
  normalized_ = std::make_unique<AddedTokens>(vocabulary_, *segmenter_, true);
}

ImportedTokenizer::~ImportedTokenizer() = default;

void ImportedTokenizer::encode(std::string_view text, const TakeToken& take,
                               const EncodeOptions& options) const {
  as_typed_->split(text, options.is_text, take,
                   [&](Extent stretch) { encode_stretch(text, stretch, take, options); });
}

void ImportedTokenizer::encode_stretch(std::string_view whole, Extent stretch,
                                       const TakeToken& take, const EncodeOptions& options) const {
  const std::string_view text = whole.substr(stretch.begin, stretch.end - stretch.begin);
  const auto follows = [&](size_t at) {
    return stretch.begin + at > 0 ? Follows::special_token
           : options.continues    ? Follows::text
                                  : Follows::nothing;
  };
  const Segmenter& segmenter = options.is_target ? segmenter_->for_target() : *segmenter_;
  if (normalized_->empty())
    return segmenter.split_after(follows(0), text, shifted(take, stretch.begin));
  // The segmenter normalises what is left once more, which changes nothing.
  const std::optional<NormalText> normal = segmenter_->normal_form(text);
  const std::string_view searched = normal ? normal->text : text;
  const auto source_of = [&](Extent extent) {
    if (normal) extent = normal->source_of(extent);
    return Extent{stretch.begin + extent.begin, stretch.begin + extent.end};
  };
  const IsText is_text = [&](TokenId id, Extent extent) {
    return options.is_text && options.is_text(id, source_of(extent));
  };
  const TakeToken take_from_source = [&](TokenId id, Extent extent) {
    take(id, source_of(extent));
  };
  normalized_->split(searched, is_text, take_from_source, [&](Extent part) {
    segmenter.split_after(follows(part.begin), searched.substr(part.begin, part.end - part.begin),
                          shifted(take_from_source, part.begin));
  });
}

std::vector<std::string> ImportedTokenizer::pieces() const {
  std::vector<std::string> all(vocabulary_.tokens.size());
  std::ranges::transform(vocabulary_.tokens, all.begin(),
                         [&](const std::string& token) { return segmenter_->spell(token); });
  for (const TokenId id : vocabulary_.special) all[id].clear();
  for (const TokenId id : vocabulary_.written) {
    const std::string& token = vocabulary_.tokens[id];
    all[id] = id < std::ssize(vocabulary_.own_tokens()) ? segmenter_->spell(token)
                                                        : segmenter_->spell_added(token);
  }
  return all;
}

std::string to_json(const Vocabulary& vocabulary) {
  nlohmann::ordered_json stored = {{"format", kImportedFormat}, {"version", 1}};
  for_each_vocabulary_field(vocabulary,
                            [&](const char* key, const auto& field) { stored[key] = field; });
  const auto store_if_set = [&]<typename Field>(const char* key, const Field& field) {
    if (field != Field{}) stored[key] = field;
  };
  for_each_optional_field(vocabulary, store_if_set);
  const size_t older = stored.size();
  for_each_field_of_version_2(vocabulary, store_if_set);
  if (stored.size() > older || vocabulary.method == "character-pairs" ||
      vocabulary.doubles_separator() ||
      (vocabulary.method == "byte-pairs" && vocabulary.start >= 0))
    stored["version"] = kImportedVersion;
  return stored.dump() + "\n";
}

Vocabulary parse_vocabulary(const nlohmann::json& stored, const std::string& name) {
  Vocabulary vocabulary;
  try {
    for_each_vocabulary_field(vocabulary,
                              [&](const char* key, auto& field) { stored.at(key).get_to(field); });
    const auto read_if_stored = [&](const char* key, auto& field) {
      if (stored.contains(key)) stored.at(key).get_to(field);
    };
    for_each_optional_field(vocabulary, read_if_stored);
    for_each_field_of_version_2(vocabulary, read_if_stored);
  } catch (const nlohmann::json::exception& error) {
    refuse("{} is damaged: {}", name, error.what());
  }
  return vocabulary;
}

}  // namespace headway
