// LoRA adapters as PEFT stores them, in and out.
#pragma once

#include "model/formats/public_tensors.h"

namespace headway::formats {

constexpr const char* kPeftConfig = "adapter_config.json";
constexpr const char* kPeftWeights = "adapter_model.safetensors";

// The model must have an adapter.
void write_peft_folder(const Exported& exported, const fs::path& folder);

// The name or the path of the model that an adapter says it is for. Throws if it is not plain LoRA.
std::string peft_base(const fs::path& folder);
// Gives `model`, which has none, the adapter. Its values go into `workspace`.
void read_peft_folder(const fs::path& folder, const Adopt& adopt, Model& model,
                      Workspace& workspace);

}  // namespace headway::formats
