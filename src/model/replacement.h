// Replacing the model in a folder so that one of the two, whole, is always there to load.
//
// The new model is made in a hidden folder inside. Once it is finished, a mark says so, and from
// then on readers take it from there until each of its files is linked into the folder itself.
#pragma once

#include <array>

#include "base/files.h"

namespace headway {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kArchitectureFile = "model.arch";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kAdapterFile = "adapter.safetensors";
constexpr const char* kMetricsFile = "metrics.jsonl";
constexpr const char* kCheckpointFile = "checkpoint/state.safetensors";
// Of the model's own text, and of its parent's.
inline constexpr std::array kCountsFiles = {"counts.ngrams", "inherited.ngrams"};
// All that a model may have. A folder with the last is a model.
inline constexpr std::array kModelFiles = {
    kWeightsFile,    kArchitectureFile, "tokenizer.model", "tokenizer.json", kMetricsFile,
    kCheckpointFile, kCountsFiles[0],   kCountsFiles[1],   kAdapterFile,     kConfigFile};

inline fs::path replacement_in(const fs::path& folder) { return folder / ".headway-next"; }

// Where the folder's model is to be read from.
fs::path folder_in_use(const fs::path& folder);

// Whether Headway wrote a model there, however damaged it may be now.
bool holds_own_model(const fs::path& folder);
// Whether that file, of `kModelFiles`, is there and is no part of such a model.
bool is_foreign_file(const fs::path& folder, const std::string& name);

// These two need the folder's lock. The second also ends what a killed process began.
void mark_replacement_finished(const fs::path& folder);
void install_finished_replacement(const fs::path& folder);

}  // namespace headway
