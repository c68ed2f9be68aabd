#include "tokenize/tokenizer.h"

#include <sentencepiece_processor.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/json.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway {
namespace {

constexpr int kListVersion = 1;
constexpr const char* kWordsFormat = "headway-words";
constexpr const char* kCharactersFormat = "headway-characters";
constexpr const char* kNgramsFormat = "headway-ngrams";
constexpr size_t kHashDigits = 8;
constexpr uint64_t kLargestFile = 64U << 20U;
constexpr size_t kLongestWord = 512;

// A protocol buffer takes the last value of each field, so appending this to a SentencePiece model
// sets its normaliser to: no character map, no dummy prefix, no removal of white space.
constexpr std::string_view kNoNormalisation{"\x1A\x06\x12\x00\x18\x00\x20\x00", 8};

std::string with_spaces(std::string piece) {
  constexpr std::string_view kSpaceMark = "\u2581";
  for (size_t at = 0; (at = piece.find(kSpaceMark, at)) != std::string::npos;) {
    piece.replace(at, kSpaceMark.size(), " ");
  }
  return piece;
}

// What transformers calls clean_up_tokenization_spaces.
std::string with_tidy_spaces(std::string text) {
  for (const std::string_view spaced :
       {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"})
    text = replace_all(std::move(text), spaced, trim(spaced));
  return text;
}

// A newline, or spaces and the run of other characters after them. No subword crosses these.
size_t spaced_length(std::string_view text) {
  if (text.front() == '\n') return 1;
  const size_t most = std::min(text.size(), kLongestWord);
  size_t end = 0;
  while (end < most && text[end] == ' ') ++end;
  while (end < most && text[end] != ' ' && text[end] != '\n') ++end;
  return end < most ? end : character_boundary(text, kLongestWord);
}

// A byte is stored as its number, since alone it may not be valid UTF-8.
std::vector<std::string> parse_words(const nlohmann::json& listed, const std::string& name) {
  std::vector<std::string> tokens;
  for (const auto& item : listed) {
    const bool is_byte = item.is_number_unsigned() && item < 256;
    if (!is_byte && !item.is_string())
      refuse("{} is damaged: entry {} is no word or byte", name, tokens.size() + 1);
    tokens.push_back(is_byte ? std::string(1, static_cast<char>(item.get<int>()))
                             : item.get<std::string>());
  }
  const std::set<std::string_view> distinct(tokens.begin(), tokens.end());
  const auto basic =
      std::ranges::count_if(distinct, [](std::string_view token) { return token.size() < 2; });
  if (distinct.size() != tokens.size() || basic != kByteVocabulary)
    refuse("{} is damaged: a token is repeated, or a byte is missing", name);
  return tokens;
}

// They stand in one string of hexadecimal digits.
std::vector<uint32_t> parse_hashes(const nlohmann::json& listed, const std::string& name) {
  if (!listed.is_string()) refuse("{} is damaged: it has no hashes", name);
  std::vector<uint32_t> hashes;
  for (std::string_view rest = listed.get_ref<const std::string&>(); !rest.empty();
       rest.remove_prefix(kHashDigits)) {
    const std::string_view digits = rest.substr(0, kHashDigits);
    const char* const end =
        std::from_chars(digits.begin(), digits.end(), hashes.emplace_back(), 16).ptr;
    if (digits.size() < kHashDigits || end != digits.end() || hashes.back() == 0)
      refuse("{} is damaged: entry {} is no hash", name, hashes.size());
  }
  return hashes;
}

}  // namespace

Tokenizer Tokenizer::of_characters(const std::vector<std::string>& characters) {
  Tokenizer tokenizer;
  for (TokenId byte = 0; byte < 256; ++byte) {
    tokenizer.byte_ids_[byte] = byte;
    tokenizer.pieces_.emplace_back(1, static_cast<char>(byte));
  }
  tokenizer.end_of_document_ = 256;
  tokenizer.pieces_.emplace_back();
  for (const std::string& character : characters) {
    tokenizer.known_[character] = static_cast<TokenId>(tokenizer.size());
    tokenizer.pieces_.push_back(character);
  }
  const nlohmann::json stored = {
      {"format", kCharactersFormat}, {"version", kListVersion}, {"characters", characters}};
  tokenizer.stored_ = stored.dump() + "\n";
  return tokenizer;
}

Tokenizer Tokenizer::of_words(std::vector<std::string> tokens) {
  Tokenizer tokenizer;
  tokenizer.whole_words_ = true;
  tokenizer.pieces_ = std::move(tokens);
  nlohmann::json stored = {{"format", kWordsFormat}, {"version", kListVersion}};
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    const std::string& token = tokenizer.piece(id);
    if (token.size() == 1) {
      tokenizer.byte_ids_[static_cast<uint8_t>(token[0])] = id;
      stored["tokens"].push_back(static_cast<uint8_t>(token[0]));
      continue;
    }
    if (token.empty()) tokenizer.end_of_document_ = id;
    tokenizer.known_[token] = id;
    stored["tokens"].push_back(token);
  }
  tokenizer.stored_ = stored.dump() + "\n";
  return tokenizer;
}

Tokenizer Tokenizer::of_ngrams(std::span<const uint32_t> hashes) {
  Tokenizer tokenizer;
  tokenizer.pieces_.resize(hashes.size() + 1);
  HashIndex ids(hashes.size());
  std::string digits;
  for (size_t i = 0; i < hashes.size(); ++i) {
    ids[hashes[i]] = static_cast<TokenId>(i + 1);
    fmt::format_to(std::back_inserter(digits), "{:08x}", hashes[i]);
  }
  tokenizer.ngrams_ = std::make_shared<const HashIndex>(std::move(ids));
  tokenizer.stored_ = fmt::format(R"({{"format":"{}","version":{},"hashes":"{}"}})", kNgramsFormat,
                                  kListVersion, digits) +
                      "\n";
  return tokenizer;
}

Tokenizer Tokenizer::of_imported(Vocabulary vocabulary, const std::string& name,
                                 std::string stored) {
  Tokenizer tokenizer;
  try {
    tokenizer.imported_ = std::make_shared<ImportedTokenizer>(std::move(vocabulary));
  } catch (const InputError& error) {
    refuse("{} is damaged: {}", name, error.what());
  }
  tokenizer.pieces_ = tokenizer.imported_->pieces();
  tokenizer.end_of_document_ = tokenizer.imported_->vocabulary().end;
  tokenizer.stored_ =
      stored.empty() ? to_json(tokenizer.imported_->vocabulary()) : std::move(stored);
  return tokenizer;
}

Tokenizer Tokenizer::parse(std::string contents, const std::string& name) {
  const auto json = nlohmann::json::parse(contents, nullptr, false);
  if (!json.is_object()) {
    Tokenizer tokenizer;
    tokenizer.stored_ = std::move(contents);
    tokenizer.load_subwords(name);
    return tokenizer;
  }
  if (measure_json(contents).depth > 32) refuse("{} is damaged: it is nested too deeply", name);
  const auto format = json.value("format", nlohmann::json());
  if (format != kCharactersFormat && format != kWordsFormat && format != kImportedFormat &&
      format != kNgramsFormat) {
    refuse(
        "{} is not a tokenizer that Headway reads; give a SentencePiece model, or the tokenizer "
        "file of a Headway model",
        name);
  }
  const int latest = format == kImportedFormat ? kImportedVersion : kListVersion;
  if (const auto version = json.value("version", nlohmann::json());
      version != 1 && version != latest) {
    refuse("{} has format version {}, and this Headway reads up to version {}", name,
           version.dump(), latest);
  }
  if (format == kImportedFormat)
    return of_imported(parse_vocabulary(json, name), name, std::move(contents));
  if (format == kNgramsFormat)
    return of_ngrams(parse_hashes(json.value("hashes", nlohmann::json()), name));
  if (format == kWordsFormat)
    return of_words(parse_words(json.value("tokens", nlohmann::json()), name));
  const auto listed = json.value("characters", nlohmann::json());
  if (!listed.is_array()) refuse("{} is damaged: it has no list of characters", name);
  std::vector<std::string> characters;
  for (const auto& item : listed) {
    characters.push_back(item.is_string() ? item.get<std::string>() : "");
    if (characters.back().size() < 2 ||
        character_length(characters.back()) != characters.back().size()) {
      refuse("{} is damaged: entry {} is not one character of several bytes", name,
             characters.size());
    }
  }
  return of_characters(characters);
}

Tokenizer Tokenizer::load(const fs::path& path) {
  return parse(read_file(path, kLargestFile), path.string());
}

void Tokenizer::load_subwords(const std::string& name) {
  subwords_ = std::make_shared<sentencepiece::SentencePieceProcessor>();
  if (!subwords_->LoadFromSerializedProto(stored_ + std::string(kNoNormalisation)).ok()) {
    refuse(
        "{} is not a tokenizer: it is neither a SentencePiece model nor Headway's tokenizer.json",
        name);
  }
  for (TokenId id = 0; id < subwords_->GetPieceSize(); ++id) {
    const bool special =
        subwords_->IsControl(id) || subwords_->IsUnknown(id) || subwords_->IsUnused(id);
    pieces_.push_back(special ? "" : with_spaces(subwords_->IdToPiece(id)));
  }
  // A model that lacks byte tokens, or an end token, gets them after its own.
  const auto own_or_new = [&](TokenId id, bool usable) {
    if (usable) return id;
    pieces_.emplace_back();
    return static_cast<TokenId>(size() - 1);
  };
  for (int byte = 0; byte < 256; ++byte) {
    const TokenId id = subwords_->PieceToId(fmt::format("<0x{:02X}>", byte));
    byte_ids_[byte] = own_or_new(id, subwords_->IsByte(id));
    pieces_[byte_ids_[byte]] = std::string(1, static_cast<char>(byte));
  }
  end_of_document_ = own_or_new(subwords_->eos_id(), subwords_->eos_id() >= 0);
}

std::string Tokenizer::kind() const {
  if (imported_) return imported_->vocabulary().method;
  if (subwords_) return "bpe";
  if (ngrams_) return "ngrams";
  if (whole_words_) return "words";
  return size() == kByteVocabulary ? "bytes" : "chars";
}

void Tokenizer::encode_bytes(std::string_view text, std::vector<TokenId>& ids) const {
  for (const char byte : text) ids.push_back(byte_ids_[static_cast<uint8_t>(byte)]);
}

// SentencePiece loses some input, such as a literal U+2581. So its answer is checked, and a word
// that does not come back is halved until the loss is down to one character, spelt in bytes.
void Tokenizer::encode_word(std::string_view word, std::vector<TokenId>& ids) const {
  std::vector<TokenId> found;
  if (subwords_->Encode({word.data(), word.size()}, &found).ok() && decode(found) == word) {
    std::ranges::copy_if(found, std::back_inserter(ids),
                         [&](TokenId id) { return !piece(id).empty(); });
    return;
  }
  const size_t half = std::max(character_boundary(word, word.size() / 2), character_length(word));
  if (half == 0 || half == word.size()) return encode_bytes(word, ids);
  encode_word(word.substr(0, half), ids);
  encode_word(word.substr(half), ids);
}

void Tokenizer::encode(std::string_view text, std::vector<TokenId>& ids, WordMemory* memory) const {
  if (imported_)
    return imported_->encode(text, [&](TokenId id, Extent /*of*/) { ids.push_back(id); });
  if (ngrams_) {
    const std::vector<uint32_t> hashes = ngrams_of(text);
    ids.reserve(ids.size() + hashes.size() + 1);
    for (const uint32_t hash : hashes) {
      if (const TokenId id = ngrams_->find(hash); id > 0) ids.push_back(id);
    }
    return;
  }
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = subwords_      ? spaced_length(text)
             : whole_words_ ? word_length(text)
                            : std::max<size_t>(character_length(text), 1);
    const std::string_view unit = text.substr(0, length);
    if (subwords_ && memory != nullptr) {
      memory->append(unit, ids, [&] { encode_word(unit, ids); });
    } else if (subwords_) {
      encode_word(unit, ids);
    } else if (const auto known = length == 1 ? known_.end() : known_.find(std::string(unit));
               known != known_.end()) {
      ids.push_back(known->second);
    } else {
      encode_bytes(unit, ids);
    }
  }
}

std::vector<TokenId> Tokenizer::encode(std::string_view text) const {
  std::vector<TokenId> ids;
  encode(text, ids);
  return ids;
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, std::vector<Extent>& extents,
                                       const EncodeOptions& options) const {
  std::vector<TokenId> ids;
  extents.clear();
  if (imported_) {
    imported_->encode(
        text,
        [&](TokenId id, Extent extent) {
          ids.push_back(id);
          extents.push_back(extent);
        },
        options);
    return ids;
  }
  encode(text, ids);
  size_t at = 0;
  for (const TokenId id : ids) {
    extents.push_back({at, at + piece(id).size()});
    at = extents.back().end;
  }
  return ids;
}

std::vector<TokenId> Tokenizer::encode_with(std::string_view text,
                                            const EncodeOptions& options) const {
  if (!imported_) return encode(text);
  std::vector<TokenId> ids;
  imported_->encode(
      text, [&](TokenId id, Extent /*of*/) { ids.push_back(id); }, options);
  return ids;
}

std::string Tokenizer::decode(std::span<const TokenId> ids) const {
  std::string text;
  for (const TokenId id : ids) text += piece(id);
  if (imported_ && imported_->vocabulary().tidies_spaces) return with_tidy_spaces(std::move(text));
  return text;
}

}  // namespace headway
