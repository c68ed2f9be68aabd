// Reads a file's bytes, through gzip or zstd if its first bytes say so.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/files.h"

namespace headway {

// Given a file's first four bytes.
bool is_compressed(std::string_view start);

// Calls `take` with blocks of the contents, until it returns false. All but the last are tens of
// kilobytes long.
void read_decompressed(const File& file, const std::string& name,
                       const std::function<bool(std::string_view)>& take);

}  // namespace headway
