// For each family of public models: the preset that it is, and where each parameter comes from.
#pragma once

#include "model/formats/config.h"
#include "model/model.h"

namespace headway::importer {

// The kinds of model that a checkpoint can become, as Headway's config.json names them.
constexpr std::string_view kLanguageModel = "language-model";
constexpr std::string_view kEncoder = "encoder";
constexpr std::string_view kTranslator = "translator";
constexpr std::string_view kClassifier = "classifier";
constexpr std::string_view kChooser = "chooser";
constexpr std::string_view kAnswerer = "answerer";

struct Origin {
  std::string tensor;
  bool transposed = false;
  int64_t first_column = 0;  // of the tensor; below 0, the parameter starts with columns of zeros
  bool is_part = false;      // the tensor has other columns too
  bool by_token = false;     // rows beyond the tokenizer's are padding
  bool optional = false;
};

struct Conversion {
  std::string preset;
  std::string definitions;  // that replace the preset's
  std::string_view kind = kLanguageModel;
  int64_t context = 0;
  std::map<std::string, Origin> origins{};  // by parameter
};

struct Family {
  std::string_view type;  // config.json's model_type
  std::string_view prefix;
  std::string_view tokenizer;
  Conversion (*convert)(const Config&);
  Keys keys;  // of config.json, besides those that every family has
};

// Throws, with the model's type, if it is of none, or with a key that the family cannot have.
const Family& family_of(const Config& config);

// The kind of model that config.json's class makes of `base`. Throws if its head is not one of
// ours.
std::string_view kind_of(const Config& config, std::string_view base);

}  // namespace headway::importer
