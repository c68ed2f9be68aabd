#include "model/formats/tokenizer_files.h"

#include <charconv>
#include <map>

#include "base/fail.h"
#include "base/unicode.h"
#include "data/reader.h"
#include "model/formats/tokenizer_steps.h"
#include "tokenize/imported/base64.h"

namespace headway::formats {
namespace {

using nlohmann::json;

constexpr size_t kMostTokens = 1U << 22U;

constexpr std::array kRoles = {"bos_token", "eos_token", "unk_token", "sep_token",
                               "pad_token", "cls_token", "mask_token"};

// It is a string or an object.
std::string token_named(const Config& file, const std::string& key) {
  return file.at(key).is_object() ? file.part(key).text("content", "") : file.text(key, "");
}

// One that is special is not normalized, unless it says so.
constexpr Keys kAddedToken = {.honoured = "id content lstrip rstrip single_word normalized special",
                              .inert = "__type"};

// The older files, in the form of a tokenizer.json's model.
json from_plain_files(const fs::path& folder, const std::string& method, const Config& settings) {
  json model;
  // The others cut words by a pattern that these files do not give.
  const std::string type = settings.text("tokenizer_class", "GPT2");
  const bool is_gpt2 = type.starts_with("GPT2") || type.starts_with("Roberta");
  if (method == "word-pieces" && fs::exists(folder / "vocab.txt")) {
    const Lines listed = read_lines(folder / "vocab.txt");
    for (size_t id = 0; id < listed.lines.size(); ++id) model["vocab"][listed.lines[id]] = id;
  } else if (method == "byte-pairs" && is_gpt2 && fs::exists(folder / "vocab.json")) {
    std::vector<std::string> merges = read_lines(folder / "merges.txt").lines;
    std::erase_if(merges, [](const std::string& line) {
      return line.empty() || line.starts_with("#version");
    });
    model = {{"vocab", read_object(folder / "vocab.json")}, {"merges", merges}};
  } else if (method == "two-sided") {
    model = {{"vocab", read_object(folder / "vocab.json")}};
  } else {
    refuse("{} has no tokenizer.json; save the model's tokenizer into the same folder",
           folder.string());
  }
  return model;
}

void read_tokens(const json& model, Vocabulary& vocabulary) {
  const json& listed = model.at("vocab");
  if (listed.is_array() != (vocabulary.method == "unigram"))
    refuse("it is not a tokenizer of {}", vocabulary.method);
  std::vector<std::string>& tokens = vocabulary.tokens;
  for (const auto& [token, entry] : listed.items()) {
    if (!listed.is_object()) {
      tokens.push_back(entry.at(0));
      vocabulary.scores.push_back(entry.at(1));
      continue;
    }
    if (!entry.is_number_unsigned() || entry >= kMostTokens)
      refuse("the id of '{}' is {}", token, entry.dump());
    tokens.resize(std::max(tokens.size(), entry.get<size_t>() + 1));
    tokens[entry.get<size_t>()] = token;
  }
}

void read_merges(const json& model, Vocabulary& vocabulary) {
  const TokenIndex index(vocabulary.tokens);
  for (const json& merge : model.at("merges")) {
    const std::string both = merge.is_array() ? "" : merge.get<std::string>();
    const size_t space = std::min(both.find(' '), both.size());
    const std::string left =
        merge.is_array() ? merge.at(0).get<std::string>() : both.substr(0, space);
    const std::string right = merge.is_array() ? merge.at(1).get<std::string>()
                                               : both.substr(std::min(space + 1, both.size()));
    const auto& ids = vocabulary.merges.emplace_back(index.find(left), index.find(right));
    if (left.empty() || right.empty() || std::min(ids.first, ids.second) < 0)
      refuse("the merge '{} {}' is not of two of its tokens", left, right);
  }
}

// The tokens that are cut out of a text whole. Four files may list them, and the first to say how
// one is found decides.
class AddedTokenReader {
 public:
  explicit AddedTokenReader(Vocabulary& vocabulary)
      : vocabulary_(vocabulary), own_(vocabulary.tokens.size()) {
    for (size_t id = 0; id < own_; ++id) ids_.emplace(vocabulary.tokens[id], id);
  }

  // `file` has `id` under `key`, or as it.
  void place(const Config& file, const std::string& key, const json& id, const std::string& token) {
    std::vector<std::string>& tokens = vocabulary_.tokens;
    if (!id.is_number_unsigned() || id >= kMostTokens || token.empty()) file.refuse_setting(key);
    const auto at = id.get<size_t>();
    tokens.resize(std::max(tokens.size(), at + 1));
    if (!tokens[at].empty() && tokens[at] != token)
      file.refuse_setting(key, fmt::format("the id {} belongs to '{}'", at, tokens[at]));
    if (const size_t known = ids_.emplace(token, at).first->second; known != at)
      file.refuse_setting(key, fmt::format("'{}' has the id {}", token, known));
    tokens[at] = token;
  }

  void describe(const Config& entry, bool special) {
    entry.check({kAddedToken});
    const TokenId id = find(entry.text("content", ""));
    ways_.try_emplace(id, Way{entry.flag("normalized", !entry.flag("special", special)),
                              entry.flag("lstrip", false), entry.flag("rstrip", false),
                              entry.flag("single_word", false), !entry.flag("special", special)});
  }

  // Gives -1, and does nothing, if there is no such token.
  TokenId mark(const std::string& token, bool normalized = false) {
    const TokenId id = find(token);
    if (id >= 0) ways_.try_emplace(id, Way{.normalized = normalized});
    return id;
  }

  // A token that `file` names under `key`.
  TokenId mark_named(const Config& file, const std::string& key) {
    const std::string token = token_named(file, key);
    if (find(token) < 0) file.refuse_setting(key, "the tokenizer has no such token");
    if (file.at(key).is_object()) describe(file.part(key), true);
    return mark(token);
  }

  // Every token is written but the `silent`.
  void finish(const std::vector<TokenId>& silent, const std::string& name) {
    const std::vector<std::string>& tokens = vocabulary_.tokens;
    for (size_t id = own_; id < tokens.size(); ++id) {
      // transformers would close the gap, and so give other ids than the files do.
      if (tokens[id].empty())
        refuse("{} has no token with the id {}, but adds one with a higher", name, id);
    }
    if (tokens.size() > own_) vocabulary_.first_added = static_cast<TokenId>(own_);
    if (vocabulary_.method == "unigram") vocabulary_.scores.resize(tokens.size());
    for (const auto& [id, way] : ways_) {
      vocabulary_.special.push_back(id);
      if (std::ranges::count(silent, id) == 0) vocabulary_.written.push_back(id);
      if (way.normalized) vocabulary_.normalized.push_back(id);
      if (way.strips_left) vocabulary_.strips_left.push_back(id);
      if (way.strips_right) vocabulary_.strips_right.push_back(id);
      if (way.whole_word) vocabulary_.whole_word.push_back(id);
      if (way.ordinary) vocabulary_.ordinary.push_back(id);
    }
  }

 private:
  struct Way {
    bool normalized = false;
    bool strips_left = false;
    bool strips_right = false;
    bool whole_word = false;
    bool ordinary = false;
  };

  [[nodiscard]] TokenId find(const std::string& token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() || token.empty() ? -1 : static_cast<TokenId>(found->second);
  }

  Vocabulary& vocabulary_;
  size_t own_;
  std::unordered_map<std::string, size_t> ids_;
  std::map<TokenId, Way> ways_;
};

struct TokenizerFiles {
  Config whole;     // tokenizer.json
  Config settings;  // tokenizer_config.json
  Config roles;     // special_tokens_map.json
  Config added;     // added_tokens.json

  [[nodiscard]] const Config& naming(const char* role) const {
    return roles.has(role) ? roles : settings;
  }
};

TokenizerFiles read_tokenizer_files(const fs::path& folder, bool with_tokens = true) {
  TokenizerFiles files{Config(with_tokens ? folder / "tokenizer.json" : fs::path()),
                       Config(folder / "tokenizer_config.json"),
                       Config(folder / "special_tokens_map.json"),
                       Config(folder / "added_tokens.json")};
  // transformers then reads neither of the older files.
  if (files.settings.has("added_tokens_decoder")) {
    for (Config* older : {&files.roles, &files.added})
      older->keep([](const std::string& /*key*/, const json& /*value*/) { return false; });
  }
  return files;
}

void place_added_tokens(const TokenizerFiles& files, AddedTokenReader& reader) {
  const Config by_id = files.settings.part("added_tokens_decoder");
  for (const auto& [key, entry] : by_id.all().items()) {
    size_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) by_id.refuse_setting(key);
    reader.place(by_id, key, id, by_id.part(key).text("content", ""));
    reader.describe(by_id.part(key), false);
  }
  for (const Config& entry : files.whole.parts("added_tokens")) {
    reader.place(entry, "id", entry.at("id"), entry.text("content", ""));
    reader.describe(entry, true);
  }
  for (const auto& [token, id] : files.added.all().items())
    reader.place(files.added, token, id, token);
}

// Gives the tokens that stand for no text.
std::vector<TokenId> find_roles(const TokenizerFiles& files, AddedTokenReader& reader,
                                bool of_encoder, Vocabulary& vocabulary) {
  const auto role = [&](const char* key, const char* usual = "") {
    const Config& file = files.naming(key);
    return file.has(key) ? reader.mark_named(file, key) : reader.mark(usual);
  };
  const auto needed = [&](const char* key, const char* usual) {
    const TokenId id = role(key, usual);
    if (id < 0) files.settings.refuse_setting(key, fmt::format("the tokenizer has no {}", usual));
    return id;
  };
  for (const char* key : kRoles) role(key);
  if (of_encoder && vocabulary.method != "word-pieces") {
    vocabulary.end = needed("sep_token", "</s>");
    vocabulary.start = needed("cls_token", "<s>");
    vocabulary.mask = needed("mask_token", "<mask>");
    const TokenId unknown = needed("unk_token", "<unk>");
    if (vocabulary.method == "unigram") vocabulary.unknown = unknown;
    return {vocabulary.end, vocabulary.start, vocabulary.mask, unknown,
            needed("pad_token", "<pad>")};
  }
  if (vocabulary.method == "byte-pairs") {
    for (const char* key : {"bos_token", "unk_token"}) role(key, "<|endoftext|>");
    vocabulary.end = needed("eos_token", "<|endoftext|>");
    return {vocabulary.end};
  }
  if (vocabulary.method == "character-pairs") {
    vocabulary.end = needed("eos_token", "</s>");
    return {vocabulary.end};
  }
  if (vocabulary.method == "unigram" || vocabulary.method == "two-sided") {
    vocabulary.end = needed("eos_token", "</s>");
    vocabulary.unknown = needed("unk_token", "<unk>");
    return {vocabulary.end, vocabulary.unknown, needed("pad_token", "<pad>")};
  }
  vocabulary.end = needed("sep_token", "[SEP]");
  vocabulary.start = needed("cls_token", "[CLS]");
  vocabulary.mask = needed("mask_token", "[MASK]");
  vocabulary.unknown = needed("unk_token", "[UNK]");
  return {vocabulary.end, vocabulary.start, vocabulary.mask, vocabulary.unknown,
          needed("pad_token", "[PAD]")};
}

void mark_other_tokens(const TokenizerFiles& files, AddedTokenReader& reader) {
  for (const Config* file : {&files.roles, &files.settings}) {
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      const Config listed = file->at(key).is_object() ? file->part(key) : file->list(key);
      for (const auto& item : listed.all().items()) reader.mark_named(listed, item.key());
    }
  }
  const Config& settings = files.settings;
  const int64_t sentinels = settings.has("extra_ids") && settings.at("extra_ids") != 0
                                ? settings.count("extra_ids", 1)
                                : 0;
  for (int64_t i = 0; i < sentinels; ++i) {
    if (const std::string token = fmt::format("<extra_id_{}>", i); reader.mark(token) < 0)
      settings.refuse_setting("extra_ids", "the tokenizer has no " + token);
  }
  for (const auto& item : files.added.all().items()) reader.mark(item.key(), true);
}

}  // namespace

Tokenizer read_tokenizer(const fs::path& folder, const std::string& usual_method,
                         TokenizerUse use) {
  constexpr uint64_t kLargestSide = 16U << 20U;
  const bool is_two_sided = usual_method == "two-sided";
  const TokenizerFiles files = read_tokenizer_files(folder, !is_two_sided);
  const std::string method = method_of(files.whole, usual_method);
  check_tokenizer_class(files.settings, method);
  files.roles.check({kNamedTokens});
  if (use.cuts_texts) files.settings.require("truncation_side", "right");
  const json model = !is_two_sided && fs::exists(folder / "tokenizer.json")
                         ? files.whole.at("model")
                         : from_plain_files(folder, method, files.settings);
  const std::string name = "the tokenizer of " + folder.string();
  Vocabulary vocabulary{method};
  if (is_two_sided) {
    vocabulary.source_model = to_base64(read_file(folder / "source.spm", kLargestSide));
    vocabulary.target_model = to_base64(read_file(folder / "target.spm", kLargestSide));
  }
  try {
    read_tokens(model, vocabulary);
    if (method.ends_with("-pairs")) read_merges(model, vocabulary);
  } catch (const json::exception& error) {
    refuse("{} is damaged: {}", name, error.what());
  } catch (const InputError& error) {
    refuse("{} cannot be imported: {}", name, error.what());
  }
  AddedTokenReader reader(vocabulary);
  place_added_tokens(files, reader);
  const std::vector<TokenId> silent = find_roles(files, reader, use.of_encoder, vocabulary);
  mark_other_tokens(files, reader);
  reader.finish(silent, name);
  read_steps(files.whole, files.settings, vocabulary);
  return Tokenizer::of_imported(std::move(vocabulary), name);
}

std::optional<ChatTemplate> read_chat_template(const fs::path& folder) {
  const TokenizerFiles files = read_tokenizer_files(folder, false);
  const Config& settings = files.settings;
  ChatTemplate chat;
  if (const fs::path own = folder / "chat_template.jinja"; fs::exists(own)) {
    chat.source = to_utf8(read_file(own, kLongestChatTemplate), own.string());
  } else if (settings.at("chat_template").is_array()) {
    for (const Config& named : settings.parts("chat_template")) {
      if (named.text("name", "") == "default") chat.source = named.text("template", "");
    }
  } else {
    chat.source = settings.text("chat_template", "");
  }
  if (chat.source.empty()) return std::nullopt;
  if (chat.source.size() > kLongestChatTemplate)
    settings.refuse_setting("chat_template", "it is too long");
  for (const char* key : kRoles) {
    if (const Config& file = files.naming(key); file.has(key))
      chat.tokens[key] = token_named(file, key);
  }
  // What the tokenizer's class takes for a role that no file mentions.
  const std::string type = settings.text("tokenizer_class", "");
  for (const auto& [key, of_llama] :
       {std::pair{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}}) {
    if (settings.all().contains(key)) continue;
    if (type.starts_with("Llama")) chat.tokens.emplace(key, of_llama);
    if (type.starts_with("GPT2") ||
        (type.starts_with("Qwen2") && std::string_view(key) != "bos_token"))
      chat.tokens.emplace(key, "<|endoftext|>");
  }
  return chat;
}

}  // namespace headway::formats
