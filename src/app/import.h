// From a Hugging Face folder to an ordinary model folder.
#pragma once

#include "app/device.h"
#include "headway/headway.h"

namespace headway::app {

// Nothing in `out` changes until all of the folder has been read.
ImportSummary import_folder(const ImportSettings& settings, const DeviceOptions& device,
                            Logger& logger);

}  // namespace headway::app
