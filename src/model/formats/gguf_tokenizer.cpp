// A tokenizer in llama.cpp's terms.
#include <algorithm>

#include "base/fail.h"
#include "base/words.h"
#include "model/formats/gguf.h"
#include "tokenize/imported/word_pattern.h"

namespace headway::formats {
namespace {

// A file cannot hold a pattern, but only the name of one that llama.cpp has.
std::string splitter_of(const Vocabulary& vocabulary) {
  using Patterns = std::vector<std::string>;
  const std::string gpt2(kGpt2Pattern);
  const std::string qwen =
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const Patterns& own = vocabulary.patterns;
  if (vocabulary.prefers_words) {
    if (own == Patterns{replace_all(qwen, "|\\p{N}|", "|\\p{N}{1,3}|")}) return "llama-bpe";
  } else {
    if (own.empty() || own == Patterns{gpt2}) return "gpt-2";
    if (own == Patterns{"\\p{N}", gpt2}) return "smollm";
    if (own == Patterns{qwen}) return "qwen2";
  }
  refuse("llama.cpp has no splitter for its tokenizer's pattern {}", join(own, " then "));
}

std::vector<int32_t> token_types(const Vocabulary& vocabulary) {
  enum Type : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };
  std::vector<int32_t> types;
  for (const std::string& token : vocabulary.tokens) {
    const bool is_byte = vocabulary.method == "character-pairs" && token.size() == 6 &&
                         token.starts_with("<0x") && token.ends_with('>');
    types.push_back(token.empty() ? kUnused : is_byte ? kByte : kNormal);
  }
  for (const TokenId id : vocabulary.special) types[id] = kControl;
  for (const TokenId id : vocabulary.ordinary) types[id] = kUserDefined;
  if (vocabulary.unknown >= 0) types[vocabulary.unknown] = kUnknown;
  return types;
}

// llama.cpp merges characters by the score of the result, so an earlier merge has a higher one.
std::vector<float> merge_scores(const Vocabulary& vocabulary, const TokenIndex& index) {
  std::vector<float> scores(vocabulary.tokens.size(), -1e9F);
  for (float rank = 0; const auto& [left, right] : vocabulary.merges) {
    float& score = scores.at(index.find(vocabulary.tokens[left] + vocabulary.tokens[right]));
    score = std::max(score, -rank++);
  }
  return scores;
}

}  // namespace

GgufKeys gguf_tokenizer(const Model& model, Logger& logger) {
  const Vocabulary vocabulary = model.tokenizer.as_vocabulary();
  const TokenIndex index(vocabulary.tokens);
  std::vector<std::string> tokens = vocabulary.tokens;
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].empty()) tokens[id] = fmt::format("[PAD{}]", id);
  }
  TokenId start = vocabulary.start;
  if (start < 0 && model.chat && model.chat->tokens.contains("bos_token"))
    start = index.find(model.chat->tokens.at("bos_token"));
  GgufKeys keys = {
      {"tokens", tokens},
      {"token_type", token_types(vocabulary)},
      {"bos_token_id", static_cast<uint32_t>(start >= 0 ? start : model.start_token())},
      {"eos_token_id", static_cast<uint32_t>(vocabulary.end)},
      {"add_bos_token", vocabulary.start >= 0}};
  // It has two more places for tokens that end a text.
  const std::vector<TokenId>& ends = model.generation.ends;
  for (size_t i = 0; i < std::min<size_t>(ends.size(), 2); ++i)
    keys.emplace_back(i == 0 ? "eot_token_id" : "eom_token_id", static_cast<uint32_t>(ends[i]));
  if (vocabulary.method == "byte-pairs") {
    std::vector<std::string> merges;
    for (const auto& [left, right] : vocabulary.merges)
      merges.push_back(tokens[left] + " " + tokens[right]);
    keys.insert(
        keys.end(),
        {{"model", std::string("gpt2")}, {"pre", splitter_of(vocabulary)}, {"merges", merges}});
  } else {
    keys.insert(keys.end(), {{"model", std::string("llama")},
                             {"pre", std::string("default")},
                             {"scores", merge_scores(vocabulary, index)},
                             {"add_space_prefix", !vocabulary.first_space.empty()}});
  }
  if (vocabulary.composes)
    logger.note("note",
                "llama.cpp does not put text in Unicode's form NFC, as this tokenizer does");
  if (vocabulary.first_space == "first" || vocabulary.first_space == "always")
    logger.note("note",
                "llama.cpp puts a space before every text and after every special token, and this "
                "tokenizer only before some");
  for (auto& [key, value] : keys) key.insert(0, "tokenizer.ggml.");
  if (model.chat) keys.emplace_back("tokenizer.chat_template", model.chat->source);
  return keys;
}

}  // namespace headway::formats
