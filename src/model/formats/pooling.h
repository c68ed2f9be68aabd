// How a folder of sentence-transformers makes one vector of a text.
#pragma once

#include "base/files.h"

namespace headway::formats {

// The definition of `pooled`, or an empty text if the folder has no modules.json.
std::string read_pooling(const fs::path& folder, bool lowers_case);

}  // namespace headway::formats
