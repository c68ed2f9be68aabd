// The part of a fine-tuned model's page that shows where it goes wrong.
#pragma once

#include "tasks/labelled/breakdown.h"

namespace headway {

// As HTML. The texts of the mistakes come from the run's own files, if those still have them.
std::string label_section(const labelled::Breakdown& breakdown, const Model& model,
                          const Provenance& provenance);

}  // namespace headway
