// Writing a model as a Hugging Face folder.
#pragma once

#include "model/formats/public_tensors.h"

namespace headway::formats {

inline constexpr std::array kHubFiles = {"config.json", "generation_config.json",
                                         "model.safetensors", "tokenizer.json",
                                         "tokenizer_config.json"};

// `storage` is f32 or bf16, in place of each tensor's own.
void write_hub_folder(const Exported& exported, const fs::path& folder,
                      std::optional<Storage> storage);

}  // namespace headway::formats
