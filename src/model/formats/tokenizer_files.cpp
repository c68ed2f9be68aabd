#include "model/formats/tokenizer_files.h"

#include <set>

#include "base/fail.h"
#include "base/words.h"
#include "data/reader.h"
#include "model/formats/checkpoint.h"

namespace headway::importer {
namespace {

using nlohmann::json;

constexpr size_t kMostTokens = 1U << 22U;

json field_of(const json& object, const char* key) {
  return object.is_object() ? object.value(key, json()) : json();
}

// The older files, in the form of a tokenizer.json.
json from_plain_files(const fs::path& folder, const std::string& method) {
  json model;
  if (method == "word-pieces" && fs::exists(folder / "vocab.txt")) {
    const Lines listed = read_lines(folder / "vocab.txt");
    for (size_t id = 0; id < listed.lines.size(); ++id) model["vocab"][listed.lines[id]] = id;
  } else if (method == "byte-pairs" && fs::exists(folder / "vocab.json")) {
    std::vector<std::string> merges = read_lines(folder / "merges.txt").lines;
    std::erase_if(merges, [](const std::string& line) {
      return line.empty() || line.starts_with("#version");
    });
    model = {{"vocab", read_object(folder / "vocab.json")}, {"merges", merges}};
  } else {
    refuse("{} has no tokenizer.json; save the model's tokenizer into the same folder",
           folder.string());
  }
  json whole = {{"model", model}};
  if (fs::exists(folder / "added_tokens.json")) {
    const json added = read_object(folder / "added_tokens.json");
    for (const auto& [token, id] : added.items())
      whole["added_tokens"].push_back({{"id", id}, {"content", token}});
  }
  return whole;
}

void place_token(const json& id, const std::string& token, std::vector<std::string>& tokens) {
  if (!id.is_number_unsigned() || id >= kMostTokens)
    refuse("the id of '{}' is {}", token, id.dump());
  tokens.resize(std::max(tokens.size(), id.get<size_t>() + 1));
  tokens[id.get<size_t>()] = token;
}

void read_tokens(const json& whole, Vocabulary& vocabulary) {
  const json& listed = whole.at("model").at("vocab");
  if (listed.is_array() != (vocabulary.method == "unigram"))
    refuse("it is not a tokenizer of {}", vocabulary.method);
  for (const auto& [token, entry] : listed.items()) {
    if (listed.is_object()) {
      place_token(entry, token, vocabulary.tokens);
    } else {
      vocabulary.tokens.push_back(entry.at(0));
      vocabulary.scores.push_back(entry.at(1));
    }
  }
  for (const json& added : field_of(whole, "added_tokens")) {
    place_token(added.at("id"), added.at("content"), vocabulary.tokens);
    vocabulary.special.push_back(added.at("id"));
  }
  if (listed.is_array()) vocabulary.scores.resize(vocabulary.tokens.size());
}

void read_merges(const json& model, Vocabulary& vocabulary) {
  const TokenIndex index(vocabulary.tokens);
  for (const json& merge : model.at("merges")) {
    const std::string both =
        merge.is_array() ? merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>()
                         : merge.get<std::string>();
    const size_t space = both.find(' ');
    vocabulary.merges.emplace_back(index.find(both.substr(0, space)),
                                   index.find(both.substr(space + 1)));
    if (space == std::string::npos ||
        std::min(vocabulary.merges.back().first, vocabulary.merges.back().second) < 0)
      refuse("the merge '{}' is not of two of its tokens", both);
  }
}

// The steps before a text is cut into tokens, whether there is one or a sequence.
void add_steps(const json& step, std::vector<json>& steps) {
  if (field_of(step, "type") != "Sequence") {
    if (!step.is_null()) steps.push_back(step);
    return;
  }
  for (const char* key : {"normalizers", "pretokenizers"}) {
    for (const json& part : field_of(step, key)) add_steps(part, steps);
  }
}

// `settings` are those of tokenizer_config.json, which prevail.
void read_steps(const json& whole, const json& settings, Vocabulary& vocabulary) {
  static const std::map<std::string, std::string> methods = {{"ByteLevel", "byte-pairs"},
                                                             {"BertNormalizer", "word-pieces"},
                                                             {"BertPreTokenizer", "word-pieces"},
                                                             {"Precompiled", "unigram"},
                                                             {"WhitespaceSplit", "unigram"},
                                                             {"Metaspace", "unigram"},
                                                             {"Replace", "unigram"},
                                                             {"Strip", "unigram"}};
  std::vector<json> steps;
  for (const char* key : {"normalizer", "pre_tokenizer"}) add_steps(field_of(whole, key), steps);
  json bert;
  for (const json& step : steps) {
    const std::string type = step.at("type");
    const bool only_joins_spaces =
        type != "Replace" || field_of(step.at("pattern"), "Regex") == " {2,}";
    const bool adds_space = type == "ByteLevel" && field_of(step, "add_prefix_space") == true;
    if (!methods.contains(type) || methods.at(type) != vocabulary.method || !only_joins_spaces ||
        adds_space)
      refuse("it has a step '{}' that is not as its family of models has it", type);
    if (type == "BertNormalizer") bert = step;
    if (type == "Precompiled" && step.at("precompiled_charsmap").is_string())
      vocabulary.character_map = step.at("precompiled_charsmap");
  }
  if (vocabulary.method != "word-pieces") return;
  const auto setting = [&](const char* key, const char* in_step, bool usual) {
    const json found = settings.contains(key) ? settings.at(key) : field_of(bert, in_step);
    return found.is_null() ? usual : found.get<bool>();
  };
  vocabulary.lowers_case = setting("do_lower_case", "lowercase", true);
  vocabulary.strips_accents = setting("strip_accents", "strip_accents", vocabulary.lowers_case);
  vocabulary.splits_ideographs = setting("tokenize_chinese_chars", "handle_chinese_chars", true);
}

// Another class may run code of its own, which no file describes.
void check_class(const json& settings) {
  static const std::set<std::string> known = {"BertTokenizer",       "DistilBertTokenizer",
                                              "GPT2Tokenizer",       "T5Tokenizer",
                                              "PreTrainedTokenizer", "TokenizersBackend"};
  const json named = field_of(settings, "tokenizer_class");
  if (!named.is_null() && !known.contains(replace_all(named, "Fast", "")))
    refuse("its class is {}", named.dump());
  if (field_of(settings, "do_basic_tokenize") == false) refuse("its do_basic_tokenize is false");
}

void find_roles(const json& settings, Vocabulary& vocabulary) {
  const TokenIndex index(vocabulary.tokens);
  const auto role = [&](const char* key, const char* usual) {
    const json named = field_of(settings, key);
    const json token = named.is_object() ? named.at("content") : named;
    const TokenId id = index.find(token.is_null() ? usual : token.get<std::string>());
    if (id < 0) refuse("its {} is not one of its tokens", key);
    if (std::ranges::count(vocabulary.special, id) == 0) vocabulary.special.push_back(id);
    return id;
  };
  if (vocabulary.method == "byte-pairs") {
    vocabulary.end = role("eos_token", "<|endoftext|>");
  } else if (vocabulary.method == "unigram") {
    vocabulary.end = role("eos_token", "</s>");
    vocabulary.unknown = role("unk_token", "<unk>");
    role("pad_token", "<pad>");
  } else {
    vocabulary.end = role("sep_token", "[SEP]");
    vocabulary.start = role("cls_token", "[CLS]");
    vocabulary.mask = role("mask_token", "[MASK]");
    vocabulary.unknown = role("unk_token", "[UNK]");
    role("pad_token", "[PAD]");
  }
}

}  // namespace

Tokenizer read_tokenizer(const fs::path& folder, const std::string& method) {
  const json whole = fs::exists(folder / "tokenizer.json") ? read_object(folder / "tokenizer.json")
                                                           : from_plain_files(folder, method);
  const fs::path settings_file = folder / "tokenizer_config.json";
  const json settings = fs::exists(settings_file) ? read_object(settings_file) : json::object();
  const std::string name = "the tokenizer of " + folder.string();
  Vocabulary vocabulary{method};
  try {
    check_class(settings);
    read_tokens(whole, vocabulary);
    if (method == "byte-pairs") read_merges(whole.at("model"), vocabulary);
    read_steps(whole, settings, vocabulary);
    find_roles(settings, vocabulary);
  } catch (const json::exception& error) {
    refuse("{} is damaged: {}", name, error.what());
  } catch (const InputError& error) {
    refuse("{} cannot be imported: {}", name, error.what());
  }
  return Tokenizer::of_imported(std::move(vocabulary), name);
}

}  // namespace headway::importer
