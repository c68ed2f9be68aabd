// A family of public models is a preset, the definitions that its config.json gives, and a table
// that says where each parameter comes from.
#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <span>

#include "model/formats/config.h"

namespace headway::formats {

// The kinds of model that a checkpoint can become, as Headway's config.json names them.
constexpr std::string_view kLanguageModel = "language-model";
constexpr std::string_view kEncoder = "encoder";
constexpr std::string_view kTranslator = "translator";
constexpr std::string_view kClassifier = "classifier";
constexpr std::string_view kChooser = "chooser";
constexpr std::string_view kAnswerer = "answerer";
constexpr std::string_view kRegressor = "regressor";
constexpr std::string_view kMultiLabel = "multi-label-classifier";

struct Origin {
  std::string tensor;
  bool transposed = false;
  int64_t first_column = 0;  // of the tensor; below 0, the parameter starts with columns of zeros
  bool is_part = false;      // the tensor has other columns too
  bool by_token = false;     // rows beyond the tokenizer's are padding
  bool optional = false;
  std::vector<std::string> aliases{};  // of tied copies, any of which may be the one that is stored
};

struct Conversion {
  std::string preset;
  std::string definitions;  // that replace the preset's
  std::string_view kind = kLanguageModel;
  int64_t context = 0;
  int64_t longest = 0;                      // context that it allows, if that is more
  std::map<std::string, Origin> origins{};  // by parameter
  std::optional<int64_t> start_token{};     // of a translator's decoder, if that is not 0
  std::vector<std::string> habits{};  // of a translator (tasks/pairs/habits.h), if they are known
};

// What `describe` needs to know of a model.
struct ModelFacts {
  std::string_view type;  // of the family
  std::string_view kind;
  std::map<std::string, double> numbers{};  // its definitions
  int64_t context = 0;
  int64_t positions = 0;     // that it has learned
  double epsilon = 0;        // of its first norm
  std::string activation{};  // a guess, by transformers' name

  [[nodiscard]] double number(const std::string& name, double usual = 0) const {
    return numbers.contains(name) ? numbers.at(name) : usual;
  }
  [[nodiscard]] int64_t count(const std::string& name) const { return std::llround(number(name)); }
  [[nodiscard]] bool flag(const std::string& name) const { return number(name) != 0; }
};

struct Family {
  std::string_view type;  // config.json's model_type
  std::string_view prefix;
  std::string_view tokenizer;
  Conversion (*convert)(const Config&);
  // The reverse: the config.json that a model would have, if it were of this family.
  nlohmann::json (*describe)(const ModelFacts&);
  Keys keys;  // of config.json, besides those that every family has
};

// Each is in the file of its name.
std::vector<Family> gpt2_families();
std::vector<Family> bert_families();
std::vector<Family> t5_families();
std::vector<Family> marian_families();
std::vector<Family> llama_families();

// How a checkpoint holds it. The last three are layers, whose names lack the ".weight" or ".bias".
enum class Held : uint8_t {
  as_is,
  transposed,
  by_token,
  linear,  // PyTorch's, with its weight as [out, in]
  conv1d,  // GPT-2's, with [in, out]
  norm,
};

// In `theirs`, {n} is the number of a layer. In `ours`, {s}, {c} and {f} are those of its first,
// second and last block.
struct TensorName {
  std::string_view ours;
  std::string_view theirs;
  Held held = Held::as_is;
  bool optional = false;
};

// For so many layers of so many blocks. A name that the model does not have does no harm.
void add_names(std::span<const TensorName> names, int64_t depth, int64_t blocks, Conversion& to);

int64_t layers_of(const Config& config, const std::string& key, int64_t usual);
// The definition of `activate` for transformers' `name`, which `key` gave.
std::string activation(const Config& config, const std::string& key, const std::string& name);

// The kind of model that config.json's class makes of `base`. Throws if its head is not one of
// ours.
std::string_view kind_of(const Config& config, std::string_view base);

// Whether transformers has it as ...ForSequenceClassification.
inline bool classifies(std::string_view kind) {
  return kind == kClassifier || kind == kRegressor || kind == kMultiLabel;
}

// The reverse, such as "BertForMaskedLM", given "Bert" and "ForMaskedLM".
nlohmann::json classes_for(std::string_view kind, const std::string& stem,
                           const std::string& plain);

}  // namespace headway::formats
