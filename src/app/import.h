// From a Hugging Face folder to an ordinary model folder.
#pragma once

#include "app/device.h"
#include "headway/headway.h"
#include "model/model.h"

namespace headway::app {

// Nothing in `out` changes until all of the folder has been read.
// What the formats need of the tasks, which are above them.
void adopt_kind(Model& model, std::string_view kind, const std::vector<std::string>& labels);

ImportSummary import_folder(const ImportSettings& settings, const DeviceOptions& device,
                            Logger& logger);

}  // namespace headway::app
