// For each family of public models: the preset that it is, and where each parameter comes from.
#pragma once

#include "model/formats/checkpoint.h"
#include "model/model.h"

namespace headway::importer {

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
  ModelKind kind = ModelKind::language;
  int64_t context = 0;
  std::map<std::string, Origin> origins{};  // by parameter
};

struct Family {
  std::string_view type;  // config.json's model_type
  std::string_view prefix;
  std::string_view tokenizer;
  Conversion (*convert)(const Config&);
};

// Throws, with the model's type, if it is of none.
const Family& family_of(const Config& config);

// The kind of model that config.json's class makes of `base`. Throws if its head is not one of
// ours.
ModelKind kind_of(const Config& config, ModelKind base);

}  // namespace headway::importer
