// Scoring a model on chats, outside a run.
#pragma once

#include "tasks/records.h"

namespace headway {

// The replies in the request's `files`. Null unless those are chats, and the model a language
// model.
std::shared_ptr<const Dataset> read_chats_to_score(const Model& model, const DataRequest& request,
                                                   Logger& logger);

}  // namespace headway
