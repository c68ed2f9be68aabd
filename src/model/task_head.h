// Turning a language model or an encoder into a model for a task (presets/heads.arch).
#pragma once

#include "model/model.h"

namespace headway {

// Without a memory, as the examples of a task do not follow one another.
Architecture without_memory(Architecture architecture);

// Sets the kind and the labels, and defines `task_logits`. A chooser scores each choice on its own,
// as wrong or right.
void add_task_head(Model& model, ModelKind kind, std::vector<std::string> labels);

}  // namespace headway
