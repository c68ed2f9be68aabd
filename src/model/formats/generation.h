// How a Hugging Face folder says that its model is to generate.
#pragma once

#include "model/formats/config.h"
#include "model/model.h"

namespace headway::formats {

// The keys of config.json that are for `read_generation` to judge.
Keys generation_keys();

// From generation_config.json, and what it leaves out from `config`, where older folders have it.
// Throws on a setting that Headway cannot follow for a language model or a translator,
// which `kind` is.
// `start_token` is as in Conversion.
GenerationDefaults read_generation(const fs::path& folder, const Config& config,
                                   std::string_view kind, const Tokenizer& tokenizer,
                                   std::optional<int64_t> start_token = {});

}  // namespace headway::formats
