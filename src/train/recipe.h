// From what a user and an architecture ask for to a recipe, and its stored and printed forms.
#pragma once

#include "tasks/records.h"

namespace headway {

// What an architecture's `train.` definitions ask for.
TrainSettings settings_in(const Architecture& architecture, const Sizes& sizes);
// The table's defaults, then those of the optimiser, then what was chosen.
Recipe settle(const TrainSettings& chosen);
// For timing or checking an architecture, when there is no data.
inline Recipe recipe_of(const Architecture& architecture, const Sizes& sizes) {
  return settle(settings_in(architecture, sizes));
}

// The architecture is told of --optimizer, as its rates may depend on it.
Architecture with_optimizer(Architecture architecture, const std::optional<std::string>& name);
// Such as train.schedule=cosine, for `apply_setting`.
std::string assignment(const Setting& setting, const SettingValue& value);
// Whether an architecture's file may set it for a race or a search. Beside those that travel, these
// are the limits that suit a model to a small text.
inline bool belongs_to_file(const Setting& setting) {
  return setting.travels() || setting.name == "epochs" || setting.name == "patience";
}

Precision precision_of(const Recipe& recipe);
// The one that was asked for, which the device must have, or else the fastest that all ranks have.
std::string choose_precision(const std::optional<std::string>& wanted, const Backend& backend,
                             const Cluster& ranks = Cluster::alone());

// Stored with the model, so that a resumed run continues as it began.
struct Training {
  Recipe recipe;
  Provenance provenance;
};

std::string to_json(const Training& training);
Training parse_training(const std::string& json_text);

// Such as "30.0s" or "500 steps".
std::string describe_budget(const Recipe& recipe);
// Such as "8" or "of 1024 tokens in 2 parts".
std::string describe_batch(const Recipe& recipe);
// Every setting that bears on the run.
void describe_recipe(const Recipe& recipe, int64_t context, Logger& logger);

}  // namespace headway
