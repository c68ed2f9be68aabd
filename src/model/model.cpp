#include "model/model.h"

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/hash.h"
#include "base/words.h"
#include "model/counts.h"
#include "model/sealed_json.h"
#include "model/stored_weights.h"

namespace headway {
namespace {

using nlohmann::json;

constexpr SealedFormat kFormat{"headway-model", 2};

// Every other key of config.json is a field of the model's task.
constexpr std::array kOwnKeys = {
    "format",   "format_version", "kind",        "architecture", "tokenizer", "vocab",
    "context",  "ends_documents", "text_fields", "normalize",    "symbols",   "bidirectional",
    "training", "generation",     "counts",      "chat",         "adapter"};

Model::Field field_of(const json& value) {
  if (value.is_number()) return value.get<int64_t>();
  if (value.is_string()) return value.get<std::string>();
  return value.get<std::vector<std::string>>();
}

// Each is stored only if it is set.
template <typename Stored, typename Visit>
void for_each_default(Stored& defaults, const Visit& visit) {
  visit("ends", defaults.ends);
  visit("start", defaults.start);
  visit("tokens", defaults.tokens);
  visit("total_tokens", defaults.total_tokens);
  visit("temperature", defaults.temperature);
  visit("top_k", defaults.top_k);
  visit("top_p", defaults.top_p);
  visit("min_p", defaults.min_p);
  visit("repetition_penalty", defaults.repetition_penalty);
  visit("stops", defaults.stops);
  visit("beam", defaults.beam);
}

void store_defaults(const GenerationDefaults& defaults, json& config) {
  for_each_default(defaults, [&](const char* key, const auto& field) {
    if constexpr (requires { field.has_value(); }) {
      if (field) config["generation"][key] = *field;
    } else {
      if (!field.empty()) config["generation"][key] = field;
    }
  });
}

void read_defaults(const json& stored, const fs::path& path, Model& model) {
  for_each_default(model.generation, [&](const char* key, auto& field) {
    if (!stored.contains(key)) return;
    if constexpr (requires { field.has_value(); }) {
      stored.at(key).get_to(field.emplace());
    } else {
      stored.at(key).get_to(field);
    }
  });
  const auto is_token = [&](TokenId id) { return id >= 0 && id < model.tokenizer.size(); };
  if (!std::ranges::all_of(model.generation.ends, is_token) ||
      !is_token(model.generation.start.value_or(0)))
    refuse("{} is damaged: its generation names a token that the model lacks", path.string());
}

json read_config(const fs::path& folder) {
  const fs::path path = folder / kConfigFile;
  if (!fs::is_directory(folder)) {
    refuse("{} is not a folder; a model is the folder that 'headway train --out' writes",
           folder.string());
  }
  if (!fs::exists(path)) refuse("{} is not a model: it has no {}", folder.string(), kConfigFile);
  if (!fs::exists(folder / kArchitectureFile) &&
      read_file(path).find("\"model_type\"") != std::string::npos)
    refuse("{0} is a Hugging Face folder; convert it first with: headway import {1} --out DIR",
           folder.string(), shell_path(folder));
  return read_sealed(path, kFormat);
}

std::string read_checked(const fs::path& folder, const json& entry) {
  const fs::path path = folder / fs::path(entry.at("file").get<std::string>()).filename();
  std::string contents = read_file(path);
  if (entry.at("checksum") != hash_hex(contents)) {
    refuse(
        "{} has been edited or truncated since the model was trained: its checksum does not "
        "match. Restore it from a copy",
        path.string());
  }
  return contents;
}

Adapter read_adapter(const json& stored, const fs::path& path) {
  Adapter adapter{stored.at("rank"), stored.at("alpha"), stored.at("matrices"), stored.at("base")};
  if (adapter.rank < 1) refuse("{} is damaged: its adapter has no rank", path.string());
  return adapter;
}

std::shared_ptr<const TensorFile> open_weights(const fs::path& folder) {
  return std::make_shared<const TensorFile>(folder / kWeightsFile);
}

json write_checked(const fs::path& folder, const std::string& name, const std::string& contents) {
  write_file(folder / name, contents);
  return {{"file", name}, {"checksum", hash_hex(contents)}};
}

}  // namespace

std::optional<int64_t> GenerationDefaults::tokens_after(int64_t prompt) const {
  if (tokens || !total_tokens) return tokens;
  if (prompt >= *total_tokens) {
    refuse(
        "the prompt has {}, which leaves no room in this model's max_length of {}; say how many "
        "tokens to generate",
        plural(prompt, "token"), *total_tokens);
  }
  return *total_tokens - std::max<int64_t>(prompt, 1);
}

Sizes Model::sizes(int64_t batch) const {
  return {vocab(), context, batch,
          ends_documents || bidirectional ? tokenizer.end_of_document() : -1};
}

Sizes Model::sizes(const PairShape& shape) const {
  return {vocab(), shape.target, shape.rows, tokenizer.end_of_document(), 1, shape.source, context};
}

std::vector<Input> Model::parameters(Mode mode) const {
  std::vector<Input> all = parameters_of(lower(architecture, sizes(1), mode));
  if (mixes_counts(*this)) all.push_back(gate_parameter());
  return all;
}

TokenId Model::start_token() const {
  const Vocabulary* const imported = tokenizer.imported();
  if (bidirectional)
    return symbols.empty() && imported != nullptr ? imported->start
                                                  : static_cast<TokenId>(tokenizer.size());
  if (tokenizer.start_of_text() >= 0) return tokenizer.start_of_text();
  // A chat model's end token ends a turn, and a new text never follows it.
  if (const std::vector<TokenId> between =
          chat ? tokenizer.encode("<|endoftext|>") : std::vector<TokenId>();
      between.size() == 1)
    return between[0];
  return ends_documents || imported != nullptr ? tokenizer.end_of_document()
                                               : tokenizer.encode("\n").back();
}

std::vector<TokenId> Model::with_start(std::vector<TokenId> prompt) const {
  if (tokenizer.imported() == nullptr || tokenizer.start_of_text() >= 0) {
    prompt.insert(prompt.begin(), start_token());
  } else if (prompt.empty()) {
    prompt.push_back(generation.start.value_or(start_token()));
  }
  return prompt;
}

bool Model::ends_text(TokenId token) const {
  return token == tokenizer.end_of_document() || std::ranges::count(generation.ends, token) > 0;
}

Workspace StoredModel::load_for_inference(std::shared_ptr<Backend> backend) const {
  const StoredWeights stored(*this);
  Workspace workspace(std::move(backend));
  stored.load_steady(lower(model.architecture, model.sizes(1), Mode::inference), model.vocab(),
                     workspace, [](const std::string& /*name*/) { return true; });
  if (const Input gate = gate_parameter(); mixes_counts(model))
    stored.file_of(gate.name).load(workspace, gate);
  return workspace;
}

void save_description(const fs::path& folder, const Model& model, const std::string& training) {
  json config = {
      {"kind", model.kind},
      {"architecture", write_checked(folder, kArchitectureFile, to_string(model.architecture))},
      {"tokenizer", write_checked(folder, model.tokenizer.file_name(), model.tokenizer.stored())},
      {"vocab", model.tokenizer.size()},
      {"context", model.context},
      {"ends_documents", model.ends_documents},
      {"text_fields", model.text_fields},
      {"normalize", model.composes ? "nfc" : "none"},
      {"symbols", model.symbols},
      {"bidirectional", model.bidirectional},
      {"training", json::parse(training)}};
  for (const auto& field : model.fields)
    std::visit([&](const auto& value) { config[field.first] = value; }, field.second);
  store_defaults(model.generation, config);
  if (model.chat)
    config["chat"] = {{"template", model.chat->source}, {"tokens", model.chat->tokens}};
  const Adapter& adapter = model.architecture.adapter;
  if (adapter)
    config["adapter"] = {{"file", kAdapterFile},
                         {"rank", adapter.rank},
                         {"alpha", adapter.alpha},
                         {"matrices", adapter.matrices},
                         {"base", adapter.base}};
  for (size_t i = 0; i < model.tables.size(); ++i)
    config["counts"].push_back(
        write_checked(folder, kCountsFiles.at(i), model.tables[i]->stored()));
  config["architecture"]["name"] = model.architecture.name;
  const Settings settings = settings_of(model.architecture, model.sizes(1));
  config["architecture"]["settings"] = settings.numbers;
  config["architecture"]["settings"].update(json(settings.texts));
  config["tokenizer"]["kind"] = model.tokenizer.kind();
  // A model that uses nothing of version 2 can be read by an older Headway too.
  const int version = mixes_counts(model) || config.contains("generation") || model.chat ||
                              adapter || model.architecture.find(kTaskLoss) != nullptr
                          ? kFormat.version
                          : 1;
  write_sealed(folder / kConfigFile, {kFormat.name, version}, std::move(config));
}

StoredModel open_model(const fs::path& named) {
  const fs::path folder = folder_in_use(named);
  const json config = read_config(folder);
  try {
    Model model{parse_architecture(read_checked(folder, config.at("architecture")),
                                   (folder / kArchitectureFile).string()),
                Tokenizer::parse(read_checked(folder, config.at("tokenizer")), folder.string()),
                config.at("context"), config.at("ends_documents"), config.at("text_fields")};
    model.kind = config.at("kind");
    model.composes = config.value("normalize", "none") == "nfc";
    model.symbols = config.value("symbols", model.symbols);
    model.bidirectional = config.value("bidirectional", false);
    read_defaults(config.value("generation", json::object()), folder / kConfigFile, model);
    if (config.contains("chat")) {
      config.at("chat").at("template").get_to(model.chat.emplace().source);
      config.at("chat").at("tokens").get_to(model.chat->tokens);
    }
    for (const json& entry : config.value("counts", json::array())) {
      if (model.tables.size() == kMostTables) refuse("{} has too many counts", folder.string());
      model.tables.push_back(
          std::make_shared<const NgramTable>(read_checked(folder, entry), model.vocab(),
                                             folder / kCountsFiles.at(model.tables.size())));
    }
    for (const auto& [key, value] : config.items()) {
      if (std::ranges::count(kOwnKeys, key) == 0) model.fields[key] = field_of(value);
    }
    model.architecture.name = config.at("architecture").at("name");
    if (config.contains("adapter"))
      model.architecture.adapter = read_adapter(config.at("adapter"), folder / kConfigFile);
    return {std::move(model), folder, config.at("training").dump(),
            std::async(std::launch::deferred, open_weights, folder)};
  } catch (const json::exception& error) {
    refuse("{} is damaged: {}", (folder / kConfigFile).string(), error.what());
  }
}

StoredModel open_for_inference(const fs::path& named) {
  const auto weights = std::async(std::launch::async, open_weights, folder_in_use(named)).share();
  StoredModel stored = open_model(named);
  stored.weights = weights;
  weights.wait();  // a child of fork would not have its thread
  return stored;
}

}  // namespace headway
