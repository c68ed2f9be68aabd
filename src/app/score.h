// BLEU, chrF and bracket F1 of a system's output.
#pragma once

#include "base/logger.h"
#include "headway/headway.h"

namespace headway::app {

// One of the files may be "-", for standard input.
OutputScore score(const ScoreSettings& settings, Logger& logger);

}  // namespace headway::app
