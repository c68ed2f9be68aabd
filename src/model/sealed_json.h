// JSON files that name their format and version, and carry a checksum of themselves.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/files.h"

namespace headway {

struct SealedFormat {
  const char* name;
  int version;
};

void write_sealed(const fs::path& path, const SealedFormat& format, nlohmann::json contents);

// Throws if the file is of another format, has been edited, or comes from a newer Headway.
nlohmann::json read_sealed(const fs::path& path, const SealedFormat& format);

}  // namespace headway
