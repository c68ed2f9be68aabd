#include "model/model.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/hash.h"
#include "data/spans.h"
#include "model/sealed_json.h"
#include "model/tensor_file.h"

namespace headway {
namespace {

using nlohmann::json;

constexpr SealedFormat kFormat{"headway-model", 1};

struct KindNames {
  std::string_view stored;
  std::string_view spoken;
  std::string_view use;
};

constexpr std::string_view kTaskUses = "'headway predict', or 'headway eval' on a labelled file";

constexpr std::array<KindNames, 8> kKinds = {
    {{"language-model", "a language model", "'headway generate' or 'headway eval'"},
     {"translator", "a translator", "'headway translate', and 'headway score' on its output"},
     {"parser", "a parser", "'headway parse', and 'headway score' on its output"},
     {"denoiser", "a denoiser of spans",
      "'headway eval', or 'headway train --from' with pairs or with --objective spans"},
     {"encoder", "an encoder", "'headway finetune', or 'headway eval' on plain text"},
     {"classifier", "a classifier", kTaskUses},
     {"chooser", "a model for multiple choice", kTaskUses},
     {"answerer", "a model that answers questions", kTaskUses}}};

constexpr int64_t kUsualSentinels = 100;

const KindNames& names_of(ModelKind kind) { return kKinds.at(static_cast<size_t>(kind)); }

json read_config(const fs::path& folder) {
  const fs::path path = folder / kConfigFile;
  if (!fs::is_directory(folder)) {
    refuse("{} is not a folder; a model is the folder that 'headway train --out' writes",
           folder.string());
  }
  if (!fs::exists(path)) refuse("{} is not a model: it has no {}", folder.string(), kConfigFile);
  if (!fs::exists(folder / kArchitectureFile) &&
      read_file(path).find("\"model_type\"") != std::string::npos)
    refuse("{0} is a Hugging Face folder; convert it first, with 'headway import {0} --out DIR'",
           folder.string());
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

json write_checked(const fs::path& folder, const std::string& name, const std::string& contents) {
  write_file(folder / name, contents);
  return {{"file", name}, {"checksum", hash_hex(contents)}};
}

}  // namespace

std::string to_string(ModelKind kind) { return std::string(names_of(kind).stored); }

std::optional<ModelKind> parse_kind(std::string_view name) {
  const auto* const kind = std::ranges::find(kKinds, name, &KindNames::stored);
  if (kind == kKinds.end()) return std::nullopt;
  return static_cast<ModelKind>(kind - kKinds.begin());
}

Sizes Model::sizes(int64_t batch) const {
  if (kind == ModelKind::encoder && context < 3) refuse("masking needs a --context of 3 or more");
  if (bidirectional) return {vocab(), context, batch, tokenizer.end_of_document()};
  if (kind != ModelKind::denoiser)
    return {vocab(), context, batch, ends_documents ? tokenizer.end_of_document() : -1};
  if (context < 2) refuse("hiding spans needs a --context of 2 or more");
  if (count_spans(context) > std::ssize(symbols)) {
    refuse("a context of {} has {} spans, and the model only {} sentinels; lower --context",
           context, count_spans(context), symbols.size());
  }
  return sizes(corrupted_shape(batch, context));
}

Sizes Model::sizes(const PairShape& shape) const {
  if (!does_task(kind))
    return {vocab(), shape.target, shape.rows, tokenizer.end_of_document(),
            1,       shape.source, context};
  Sizes shorter = sizes(shape.rows);
  shorter.longest = context;
  shorter.context = std::min(shape.source, context);
  try {
    lower(architecture, shorter, Mode::inference);
    return shorter;
  } catch (const InputError&) {
    return sizes(shape.rows);  // some layers, such as Transformer-XL's, need the whole context
  }
}

void set_kind(Model& model, ModelKind kind) {
  model.kind = kind;
  model.bidirectional = kind == ModelKind::encoder;
  const Vocabulary* const imported = model.tokenizer.imported();
  if (kind == ModelKind::encoder &&
      (imported == nullptr || imported->start < 0 || imported->mask < 0))
    model.symbols = {"<start>", "<mask>"};
  if (kind != ModelKind::denoiser) return;
  for (int64_t i = std::max(kUsualSentinels, count_spans(model.context)); i-- > 0;)
    model.symbols.push_back(fmt::format("<span {}>", i));
}

TokenId Model::start_token() const {
  const Vocabulary* const imported = tokenizer.imported();
  if (bidirectional)
    return symbols.empty() && imported != nullptr ? imported->start
                                                  : static_cast<TokenId>(tokenizer.size());
  return ends_documents || imported != nullptr ? tokenizer.end_of_document()
                                               : tokenizer.encode("\n").back();
}

TokenId Model::mask_token() const {
  const Vocabulary* const imported = tokenizer.imported();
  return symbols.empty() && imported != nullptr ? imported->mask
                                                : static_cast<TokenId>(tokenizer.size() + 1);
}

void StoredModel::load_weights(Workspace& workspace, const std::vector<Input>& parameters) const {
  const TensorFile weights(folder / kWeightsFile);
  for (const Input& parameter : parameters) weights.load(workspace, parameter);
}

Workspace StoredModel::load_for_inference(std::shared_ptr<Backend> backend) const {
  Workspace workspace(std::move(backend));
  load_weights(workspace,
               parameters_of(lower(model.architecture, model.sizes(1), Mode::inference)));
  return workspace;
}

void save_description(const fs::path& folder, const Model& model, const std::string& training) {
  json config = {
      {"kind", to_string(model.kind)},
      {"architecture", write_checked(folder, kArchitectureFile, to_string(model.architecture))},
      {"tokenizer", write_checked(folder, model.tokenizer.file_name(), model.tokenizer.stored())},
      {"vocab", model.tokenizer.size()},
      {"context", model.context},
      {"ends_documents", model.ends_documents},
      {"text_fields", model.text_fields},
      {"normalize", model.composes ? "nfc" : "none"},
      {"symbols", model.symbols},
      {"longest_source", model.longest_source},
      {"bidirectional", model.bidirectional},
      {"labels", model.labels},
      {"columns", model.columns},
      {"choice_columns", model.choice_columns},
      {"truth_column", model.truth_column},
      {"training", json::parse(training)}};
  config["architecture"]["name"] = model.architecture.name;
  const Settings settings = settings_of(model.architecture, model.sizes(1));
  config["architecture"]["settings"] = settings.numbers;
  config["architecture"]["settings"].update(json(settings.texts));
  config["tokenizer"]["kind"] = model.tokenizer.kind();
  write_sealed(folder / kConfigFile, kFormat, std::move(config));
}

StoredModel open_model(const fs::path& folder) {
  const json config = read_config(folder);
  try {
    const std::optional<ModelKind> kind = parse_kind(config.at("kind").get<std::string>());
    if (!kind)
      refuse("{} is a model of the kind {}, which needs a newer Headway", folder.string(),
             config.at("kind").dump());
    Model model{parse_architecture(read_checked(folder, config.at("architecture")),
                                   (folder / kArchitectureFile).string()),
                Tokenizer::parse(read_checked(folder, config.at("tokenizer")), folder.string()),
                config.at("context"), config.at("ends_documents"), config.at("text_fields")};
    model.kind = *kind;
    model.composes = config.value("normalize", "none") == "nfc";
    model.longest_source = config.value("longest_source", model.longest_source);
    model.symbols = config.value("symbols", model.symbols);
    model.bidirectional = config.value("bidirectional", false);
    model.labels = config.value("labels", model.labels);
    model.columns = config.value("columns", model.columns);
    model.choice_columns = config.value("choice_columns", model.choice_columns);
    model.truth_column = config.value("truth_column", model.truth_column);
    model.architecture.name = config.at("architecture").at("name");
    return {std::move(model), folder, config.at("training").dump()};
  } catch (const json::exception& error) {
    refuse("{} is damaged: {}", (folder / kConfigFile).string(), error.what());
  }
}

StoredModel open_model(const fs::path& folder, ModelKind wanted) {
  StoredModel stored = open_model(folder);
  check_kind(stored, wanted);
  return stored;
}

void check_kind(const StoredModel& stored, ModelKind wanted) {
  if (stored.model.kind != wanted) refuse_kind(stored, names_of(wanted).spoken);
}

void refuse_kind(const StoredModel& stored, std::string_view wanted) {
  const KindNames& own = names_of(stored.model.kind);
  refuse("{} is {}, not {}; use {}", stored.folder.string(), own.spoken, wanted, own.use);
}

void check_architecture_suits(const Architecture& architecture, const Sizes& sizes,
                              ModelKind kind) {
  const Graph graph = lower(architecture, sizes, Mode::training);
  if (kind != ModelKind::encoder && is_encoder(graph))
    refuse("{} is an encoder alone, so it learns from plain text, with --objective masked",
           architecture.name);
  if (kind == ModelKind::encoder && !is_encoder(graph)) {
    refuse(
        "the logits of {} do not run along source(), so it cannot restore masked tokens; use "
        "--arch bert, or extend that",
        architecture.name);
  }
  if (kind == ModelKind::language && reads_source(graph)) {
    refuse(
        "{} has an encoder, so it learns from pairs, with 'headway train --source FILE --target "
        "FILE', or from plain text with --objective spans",
        architecture.name);
  }
  if (kind != ModelKind::language && !reads_source(graph)) {
    refuse("{} never reads source(), so it cannot be {}; use --arch transformer, or extend that",
           architecture.name, names_of(kind).spoken);
  }
  if (kind != ModelKind::language && has_memory(graph))
    refuse("{} has a memory, but pairs do not follow one another", architecture.name);
}

}  // namespace headway
