#include "model/sealed_json.h"

#include <nlohmann/json.hpp>

#include "support/fail.h"
#include "support/hash.h"

namespace headway {
namespace {

using nlohmann::json;

constexpr uint64_t kLargestFile = 64U << 20U;

// Paths are the one thing stored that may not be UTF-8.
std::string dump(const json& value, int indent = -1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

}  // namespace

void write_sealed(const fs::path& path, const SealedFormat& format, json contents) {
  contents["format"] = format.name;
  contents["format_version"] = format.version;
  contents["checksum"] = hash_hex(dump(contents));
  write_file(path, dump(contents, 2) + "\n");
}

json read_sealed(const fs::path& path, const SealedFormat& format) {
  // Copying and printing JSON recurse, so depth is bounded first.
  const auto limit_depth = [&](int depth, json::parse_event_t /*event*/, json& /*parsed*/) {
    if (depth > 32) refuse("{} is damaged: it is nested too deeply", path.string());
    return true;
  };
  json contents = json::parse(read_file(path, kLargestFile), limit_depth, false);
  if (!contents.is_object())
    refuse("{} is damaged: it is truncated, or is not JSON", path.string());
  if (contents["format"] != format.name)
    refuse("{} is not in the format {}", path.string(), format.name);
  if (contents["format_version"] != format.version) {
    refuse("{} has format version {}, and this Headway reads version {}; upgrade Headway",
           path.string(), dump(contents["format_version"]), format.version);
  }
  const json checksum = contents["checksum"];
  contents.erase("checksum");
  if (checksum != hash_hex(dump(contents))) {
    refuse(
        "{} has been edited: its checksum does not match. Restore it, and change settings with "
        "flags",
        path.string());
  }
  return contents;
}

}  // namespace headway
