#include "model/formats/import.h"

#include <fmt/ranges.h>

#include <set>

#include "base/fail.h"
#include "base/words.h"
#include "model/formats/checkpoint.h"
#include "model/formats/families.h"
#include "model/formats/generation.h"
#include "model/formats/pooling.h"
#include "model/formats/tokenizer_files.h"
#include "model/formats/tokenizer_steps.h"
#include "model/weights.h"

namespace headway::formats {
namespace {

// What suits a model that has already learned.
constexpr const char* kGentleTraining = "train.optimizer = \"adamw\"\ntrain.lr = 0.04 / width\n";

Config read_model_config(const fs::path& folder) {
  if (!fs::is_directory(folder))
    refuse("{} is not a folder; download the model, and name its folder", folder.string());
  if (!fs::exists(folder / "config.json"))
    refuse("{} is not a Hugging Face model: it has no config.json", folder.string());
  return Config(folder / "config.json");
}

std::vector<std::string> labels_of(const Config& config) {
  const nlohmann::json named = config.all().value("id2label", nlohmann::json());
  constexpr int64_t kMostLabels = 10000;
  const int64_t count = config.count("num_labels", named.empty() ? 2 : std::ssize(named));
  if (named.empty() ? count > kMostLabels : count != std::ssize(named))
    config.refuse_setting("num_labels");
  std::vector<std::string> labels;
  for (int64_t i = 0; named.empty() && i < count; ++i) labels.push_back(std::to_string(i));
  for (size_t i = 0; i < named.size(); ++i) {
    const std::string number = std::to_string(i);
    if (!named.contains(number) || !named[number].is_string()) config.refuse_setting("id2label");
    labels.push_back(named[number] == "LABEL_" + number ? number
                                                        : named[number].get<std::string>());
  }

  return labels;
}

// Before anything is allocated, as config.json may claim any size.
void check_shape(const Checkpoint& checkpoint, const Input& parameter, const Origin& origin) {
  std::vector<int64_t> found = checkpoint.dims(origin.tensor);
  std::vector<int64_t> wanted(parameter.shape.dims.end() - parameter.rank,
                              parameter.shape.dims.end());
  wanted.back() = origin.is_part ? 3 * wanted.back() : wanted.back() + origin.first_column;
  if (origin.transposed) std::ranges::reverse(wanted);
  constexpr int64_t kMostPadding = 1024;  // rows of a table that no token has
  if (origin.by_token && !found.empty() && found[0] <= wanted[0] + kMostPadding)
    found[0] = std::min(found[0], wanted[0]);
  if (found != wanted) {
    refuse("the tensor {} has the shape {}, but config.json and the tokenizer call for {}",
           origin.tensor, checkpoint.dims(origin.tensor), wanted);
  }
}

std::vector<float> converted(const Checkpoint& checkpoint, const Input& parameter,
                             const Origin& origin) {
  const auto [dims, values] = checkpoint.read(origin.tensor);
  const int64_t width = parameter.shape.width();
  std::vector<float> own(parameter.shape.size());
  for (int64_t row = 0; row < parameter.shape.rows(); ++row) {
    for (int64_t column = std::max<int64_t>(-origin.first_column, 0); column < width; ++column) {
      const int64_t theirs = column + origin.first_column;
      own[row * width + column] =
          values[origin.transposed ? theirs * dims.back() + row : row * dims.back() + theirs];
    }
  }
  return own;
}

// Masks, counters, copies of the embedding, and what no result depends on.
bool is_redundant(const std::string& name) {
  return std::ranges::any_of(
      std::array{".attn.bias", ".masked_bias", "position_ids", "embed_tokens.weight",
                 "lm_head.weight", "decoder.weight", "decoder.bias", "vocab_projector.weight",
                 "qa_outputs.bias", "rotary_emb.inv_freq", "embed_positions.weight",
                 "EncDecAttention.relative_attention_bias.weight"},
      [&](const char* ending) { return name.ends_with(ending); });
}

void note_names(std::vector<std::string> names, std::string_view fate, Logger& logger) {
  constexpr size_t kMostNamed = 4;
  const size_t count = names.size();
  if (count == 0) return;
  names.resize(std::min(count, kMostNamed));
  logger.note(
      "note",
      fmt::format("{}: {}{}", fate, join(names),
                  count > kMostNamed ? fmt::format(", and {} more", count - kMostNamed) : ""));
}

// A model whose template is beyond Headway can still do all else.
void note_if_no_chat(const ChatTemplate& chat, Logger& logger) {
  try {
    render_chat(chat, std::array{ChatMessage{"user", "Hello"}});
  } catch (const InputError& error) {
    logger.note("warning", fmt::format("it cannot chat: {}", error.what()));
  }
}

}  // namespace

std::vector<Input> parameters_to_store(const Model& model, bool with_pooler, const Adopt& adopt) {
  std::vector<Input> parameters = model.parameters(Mode::training);
  if (!with_pooler) return parameters;
  Model with_head = model;
  adopt(with_head, kChooser, {});
  for (const Input& parameter : with_head.parameters(Mode::training)) {
    if (parameter.name.starts_with("pooled.")) parameters.push_back(parameter);
  }
  return parameters;
}

Imported read_model(const fs::path& folder, const Adopt& adopt, Workspace& workspace,
                    Logger& logger) {
  const Config config = read_model_config(folder);
  const Family family = family_of(config);
  Conversion conversion = family.convert(config);
  const std::string_view kind = kind_of(config, conversion.kind);
  const bool generates = kind == kLanguageModel || kind == kTranslator;
  Tokenizer tokenizer = read_tokenizer(folder, std::string(family.tokenizer),
                                       {!generates, conversion.kind == kEncoder});
  const Vocabulary& vocabulary = *tokenizer.imported();
  check_tokenizer_class(config, vocabulary.method);
  if (kind == kEncoder) conversion.definitions += read_pooling(folder, vocabulary.lowers_case);
  // Such a tokenizer gives both texts of a pair the first segment.
  if (family.type == "bert" && vocabulary.doubles_separator())
    conversion.definitions += "fn segment(ids) = ids * 0\n";
  Model model{with_definitions(load_architecture(conversion.preset),
                               conversion.definitions + kGentleTraining),
              std::move(tokenizer), conversion.context, true};
  if (!conversion.habits.empty()) model.fields["habits"] = conversion.habits;
  if (conversion.start_token >= model.vocab()) config.refuse_setting("decoder_start_token_id");
  model.architecture.name = family.type;
  if (generates)
    model.generation =
        read_generation(folder, config, kind, model.tokenizer, conversion.start_token);
  if (kind == kLanguageModel) model.chat = read_chat_template(folder);
  if (model.chat) note_if_no_chat(*model.chat, logger);
  if (conversion.longest > model.context) {
    logger.note("context",
                fmt::format("{} tokens; when you use the model, --context allows up to {}",
                            model.context, conversion.longest));
  }
  adopt(model, conversion.kind, {});
  if (kind != conversion.kind)
    adopt(model, kind,
          kind == kClassifier || kind == kMultiLabel ? labels_of(config)
                                                     : std::vector<std::string>());

  const Checkpoint checkpoint(folder, std::string(family.prefix));
  for (auto& [name, origin] : conversion.origins) {
    for (const std::string& alias : origin.aliases) {
      if (!checkpoint.contains(origin.tensor) && checkpoint.contains(alias)) origin.tensor = alias;
    }
  }
  std::vector<Input> parameters = parameters_to_store(
      model, kind == kEncoder && checkpoint.contains(conversion.origins.at("pooled.weight").tensor),
      adopt);
  std::vector<std::string> fresh;
  std::set<std::string> used;
  for (const Input& parameter : parameters) {
    const Origin& origin = conversion.origins.at(parameter.name);
    if (origin.optional && !checkpoint.contains(origin.tensor)) continue;
    check_shape(checkpoint, parameter, origin);
    if (origin.by_token) config.require("vocab_size", checkpoint.dims(origin.tensor)[0]);
    used.insert(origin.tensor);
  }
  std::map<std::string, WeightMatrix> matrices =
      weight_matrices(lower(model.architecture, model.sizes(1), Mode::inference), model.vocab());
  for (Input& parameter : parameters) {
    if (const Origin& origin = conversion.origins.at(parameter.name);
        used.contains(origin.tensor)) {
      parameter.storage = checkpoint.storage(origin.tensor);
      if (const auto matrix = matrices.find(parameter.name); matrix != matrices.end()) {
        matrix->second.storage = parameter.storage;
        parameter.order = matrix->second.mappable_order();
      }
      workspace.buffer(parameter).write(converted(checkpoint, parameter, origin));
    } else {
      initialise(workspace, {parameter}, 1);
      if (kind == kEncoder) fresh.push_back(parameter.name);
    }
  }
  std::vector<std::string> unused = checkpoint.names();
  std::erase_if(unused,
                [&](const std::string& name) { return used.contains(name) || is_redundant(name); });
  note_names(fresh, "the folder has no head for masked tokens, so these start fresh", logger);
  note_names(unused, "left out, as this kind of model does not use them", logger);
  return {std::move(model), parameters};
}

}  // namespace headway::formats
