// Writing a model for other programs.
#pragma once

#include "base/logger.h"
#include "headway/headway.h"

namespace headway::app {

// Whatever it writes appears whole, or not at all.
ExportSummary export_folder(const ExportSettings& settings, Logger& logger);

}  // namespace headway::app
