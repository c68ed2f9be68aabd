// Reads a file's bytes, through gzip or zstd if its first bytes say so.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace headway {

// Calls `take` with blocks of the contents. All but the last are tens of kilobytes long.
void read_decompressed(const File& file, const std::string& name,
                       const std::function<void(std::string_view)>& take);

}  // namespace headway
