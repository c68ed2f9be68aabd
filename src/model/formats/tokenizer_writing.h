// A tokenizer as the files of a Hugging Face folder.
#pragma once

#include <nlohmann/json.hpp>

#include "model/model.h"

namespace headway::formats {

// tokenizer.json
nlohmann::json describe_tokenizer(const Vocabulary& vocabulary);
// tokenizer_config.json, for a model of that `model_type`.
nlohmann::json describe_tokenizer_settings(const Vocabulary& vocabulary, const Model& model,
                                           std::string_view type);

// As vocab.json has them.
nlohmann::json numbered_tokens(const Vocabulary& vocabulary);

}  // namespace headway::formats
