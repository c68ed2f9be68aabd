// What a run takes from the model that it starts from: its weights, to train or to freeze under an
// adapter.
#pragma once

#include "train/plan.h"

namespace headway {

// The rank that a run has before its data has a say; 0 to train every weight. Throws if the one
// that is asked for cannot be had. Gives `chosen` the rank if that is the parent's own.
int64_t choose_rank(const TrainRequest& request, const StoredModel* parent, const Model& model,
                    TrainSettings& chosen);

// The Hugging Face folder that a model came from, unless it has been trained since.
std::string imported_from(const StoredModel& stored);

// Gives the model the adapter that the recipe asks for, and the recipe what suits that.
void add_adapter(const StoredModel& parent, bool rate_is_given, Model& model, Recipe& recipe);

// If the plan has an adapter, maps all the other weights from `source`: the parent, or the run's
// own folder.
void load_frozen(const RunPlan& plan, const fs::path& source, Workspace& workspace);

// Of the model in `parent`. Not a link, which would change if something wrote into the parent's
// file.
void copy_weights(const fs::path& parent, const fs::path& to);

// Takes the parent's values wherever it has them. Its adapter is merged, unless the run has one
// too.
void inherit_weights(const RunPlan& plan, Workspace& workspace,
                     const std::vector<Input>& parameters, Logger& logger);

}  // namespace headway
