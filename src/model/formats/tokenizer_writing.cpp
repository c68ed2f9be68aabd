#include "model/formats/tokenizer_writing.h"

#include <algorithm>
#include <set>

#include "tokenize/imported/word_pattern.h"

namespace headway::formats {
namespace {

using nlohmann::json;

bool is_among(const std::vector<TokenId>& ids, TokenId id) {
  return std::ranges::count(ids, id) > 0;
}

json sequence_of(const char* key, json steps) {
  return {{"type", "Sequence"}, {key, std::move(steps)}};
}

json spaces_marked(const std::string& scheme, bool split) {
  return {
      {"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", scheme}, {"split", split}};
}

json replacing(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

// `before` and `after` stand round a text, and are -1 for none.
json framing(const Vocabulary& vocabulary, TokenId before, TokenId after) {
  json made = {{"type", "TemplateProcessing"},
               {"single", json::array()},
               {"special_tokens", json::object()}};
  const auto add_token = [&](json& items, TokenId id, int segment) {
    if (id < 0) return;
    const std::string& token = vocabulary.tokens[id];
    items.push_back({{"SpecialToken", {{"id", token}, {"type_id", segment}}}});
    made["special_tokens"][token] = {
        {"id", token}, {"ids", json::array({id})}, {"tokens", json::array({token})}};
  };
  json items = json::array();
  add_token(items, before, 0);
  items.push_back({{"Sequence", {{"id", "A"}, {"type_id", 0}}}});
  add_token(items, after, 0);
  made["single"] = items;
  const int second = vocabulary.method == "word-pieces" ? 1 : 0;
  if (vocabulary.doubles_separator()) add_token(items, after, 0);
  items.push_back({{"Sequence", {{"id", "B"}, {"type_id", second}}}});
  add_token(items, after, second);
  made["pair"] = items;
  return made;
}

json describe_pairs(const Vocabulary& vocabulary) {
  json merges = json::array();
  for (const auto& [left, right] : vocabulary.merges)
    merges.push_back(json::array({vocabulary.tokens[left], vocabulary.tokens[right]}));
  return {{"model",
           {{"type", "BPE"},
            {"vocab", numbered_tokens(vocabulary)},
            {"merges", std::move(merges)},
            {"unk_token",
             vocabulary.unknown < 0 ? json() : json(vocabulary.tokens[vocabulary.unknown])},
            {"byte_fallback", vocabulary.method == "character-pairs"},
            {"ignore_merges", vocabulary.prefers_words}}},
          {"post_processor",
           framing(vocabulary, vocabulary.start, vocabulary.mask < 0 ? -1 : vocabulary.end)}};
}

json describe_byte_pairs(const Vocabulary& vocabulary) {
  const json bytes = {{"type", "ByteLevel"},
                      {"add_prefix_space", false},
                      {"trim_offsets", true},
                      {"use_regex", vocabulary.patterns.empty()}};
  json steps = json::array();
  for (const std::string& pattern : vocabulary.patterns) {
    if (pattern != kWholeTextPattern)
      steps.push_back({{"type", "Split"},
                       {"pattern", {{"Regex", pattern}}},
                       {"behavior", "Isolated"},
                       {"invert", false}});
  }
  steps.push_back(bytes);
  json made = describe_pairs(vocabulary);
  made.update({{"normalizer", vocabulary.composes ? json{{"type", "NFC"}} : json()},
               {"pre_tokenizer", steps.size() == 1 ? bytes : sequence_of("pretokenizers", steps)},
               {"decoder", bytes}});
  return made;
}

json describe_character_pairs(const Vocabulary& vocabulary) {
  const std::string& rule = vocabulary.first_space;
  json made = describe_pairs(vocabulary);
  made["normalizer"] =
      rule == "every" ? sequence_of("normalizers",
                                    {{{"type", "Prepend"}, {"prepend", "▁"}}, replacing(" ", "▁")})
                      : json();
  made["pre_tokenizer"] =
      rule == "every" ? json()
                      : spaces_marked(rule.empty() ? "never" : rule, vocabulary.cuts_at_spaces);
  json steps = {replacing("▁", " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (!rule.empty())
    steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  made["decoder"] = sequence_of("decoders", steps);
  return made;
}

json describe_word_pieces(const Vocabulary& vocabulary) {
  return {{"model",
           {{"type", "WordPiece"},
            {"vocab", numbered_tokens(vocabulary)},
            {"unk_token", vocabulary.tokens[vocabulary.unknown]},
            {"continuing_subword_prefix", "##"},
            {"max_input_chars_per_word", 100}}},
          {"normalizer",
           {{"type", "BertNormalizer"},
            {"clean_text", true},
            {"handle_chinese_chars", vocabulary.splits_ideographs},
            {"strip_accents", vocabulary.strips_accents},
            {"lowercase", vocabulary.lowers_case}}},
          {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
          {"post_processor", framing(vocabulary, vocabulary.start, vocabulary.end)},
          {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}}};
}

json describe_unigrams(const Vocabulary& vocabulary) {
  json scored = json::array();
  for (size_t id = 0; id < vocabulary.own_tokens().size(); ++id)
    scored.push_back({vocabulary.tokens[id], vocabulary.scores[id]});
  const std::string& map = vocabulary.character_map;
  return {{"model",
           {{"type", "Unigram"}, {"vocab", std::move(scored)}, {"unk_id", vocabulary.unknown}}},
          {"normalizer",
           map.empty() ? json() : json{{"type", "Precompiled"}, {"precompiled_charsmap", map}}},
          {"pre_tokenizer", sequence_of("pretokenizers", {{{"type", "WhitespaceSplit"}},
                                                          spaces_marked("always", true)})},
          {"post_processor", framing(vocabulary, vocabulary.start, vocabulary.end)},
          {"decoder", spaces_marked("always", true)}};
}

}  // namespace

json numbered_tokens(const Vocabulary& vocabulary) {
  json numbered = json::object();
  for (TokenId id = 0; const std::string& token : vocabulary.own_tokens()) {
    if (!token.empty()) numbered[token] = id;
    ++id;
  }
  return numbered;
}

json describe_tokenizer(const Vocabulary& vocabulary) {
  const std::string& method = vocabulary.method;
  json made = method == "byte-pairs"        ? describe_byte_pairs(vocabulary)
              : method == "character-pairs" ? describe_character_pairs(vocabulary)
              : method == "word-pieces"     ? describe_word_pieces(vocabulary)
                                            : describe_unigrams(vocabulary);
  made["version"] = "1.0";
  for (const TokenId id : std::set(vocabulary.special.begin(), vocabulary.special.end())) {
    made["added_tokens"].push_back({{"id", id},
                                    {"content", vocabulary.tokens[id]},
                                    {"single_word", is_among(vocabulary.whole_word, id)},
                                    {"lstrip", is_among(vocabulary.strips_left, id)},
                                    {"rstrip", is_among(vocabulary.strips_right, id)},
                                    {"normalized", is_among(vocabulary.normalized, id)},
                                    {"special", !is_among(vocabulary.ordinary, id)}});
  }
  return made;
}

json describe_tokenizer_settings(const Vocabulary& vocabulary, const Model& model,
                                 std::string_view type) {
  json made = model.chat ? json(model.chat->tokens) : json::object();
  if (model.chat) made["chat_template"] = model.chat->source;
  const auto name = [&](const char* role, TokenId id) {
    if (id >= 0) made[role] = vocabulary.tokens[id];
  };
  made["clean_up_tokenization_spaces"] = vocabulary.tidies_spaces;
  name("unk_token", vocabulary.unknown);
  if (vocabulary.method.ends_with("-pairs") && vocabulary.mask < 0) {
    made.update({{"tokenizer_class", "PreTrainedTokenizerFast"},
                 {"model_input_names", json::array({"input_ids", "attention_mask"})}});
    name("bos_token", vocabulary.start);
    name("eos_token", vocabulary.end);
    return made;
  }
  for (const TokenId id : vocabulary.special) {
    if (!is_among(vocabulary.written, id) &&
        !is_among({vocabulary.start, vocabulary.end, vocabulary.mask, vocabulary.unknown}, id) &&
        vocabulary.tokens[id] != "<unk>")
      name("pad_token", id);
  }
  if (vocabulary.method == "two-sided") {
    name("eos_token", vocabulary.end);
    made["tokenizer_class"] = "MarianTokenizer";
    return made;
  }
  if (vocabulary.method == "unigram" && vocabulary.mask < 0) {
    name("eos_token", vocabulary.end);
    const auto is_sentinel = [](const std::string& token) {
      return token.starts_with("<extra_id_");
    };
    made.update({{"tokenizer_class", "T5Tokenizer"},
                 {"extra_ids", std::ranges::count_if(vocabulary.tokens, is_sentinel)}});
    return made;
  }
  name("cls_token", vocabulary.start);
  name("sep_token", vocabulary.end);
  name("mask_token", vocabulary.mask);
  if (vocabulary.doubles_separator()) {
    made.update({{"tokenizer_class",
                  vocabulary.method == "unigram" ? "XLMRobertaTokenizer" : "RobertaTokenizer"},
                 {"model_max_length", model.context}});
    return made;
  }
  made.update({{"tokenizer_class", type == "bert" ? "BertTokenizer" : "DistilBertTokenizer"},
               {"model_max_length", model.context},
               {"do_lower_case", vocabulary.lowers_case},
               {"strip_accents", vocabulary.strips_accents},
               {"tokenize_chinese_chars", vocabulary.splits_ideographs}});
  return made;
}

}  // namespace headway::formats
