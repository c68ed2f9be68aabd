#include "model/sealed_json.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/words.h"

namespace headway {
namespace {

using nlohmann::json;

constexpr uint64_t kLargestFile = 64U << 20U;

// The checksum is of the file's own bytes, with its value empty, and so does not depend on how a
// JSON library prints numbers.
std::string checksum_line(const std::string& value) {
  return "\n  \"checksum\": \"" + value + "\"";
}

}  // namespace

void write_sealed(const fs::path& path, const SealedFormat& format, json contents) {
  contents["format"] = format.name;
  contents["format_version"] = format.version;
  contents["checksum"] = "";
  const std::string text = json_text(contents, 2) + "\n";
  write_file(path, replace_all(text, checksum_line(""), checksum_line(hash_hex(text))));
}

json read_sealed(const fs::path& path, const SealedFormat& format) {
  const std::string text = read_file(path, kLargestFile);
  if (measure_json(text).depth > 32)
    refuse("{} is damaged: it is nested too deeply", path.string());
  json contents = json::parse(text, nullptr, false);
  if (!contents.is_object())
    refuse("{} is damaged: it is truncated, or is not JSON", path.string());
  if (contents["format"] != format.name)
    refuse("{} is not in the format {}", path.string(), format.name);
  if (const json& version = contents["format_version"];
      !version.is_number_integer() || version < 1 || version > format.version) {
    refuse("{} has format version {}, and this Headway reads up to version {}; upgrade Headway",
           path.string(), json_text(contents["format_version"]), format.version);
  }
  const json checksum = contents["checksum"];
  contents.erase("checksum");
  if (!checksum.is_string() ||
      checksum != hash_hex(replace_all(text, checksum_line(checksum.get<std::string>()),
                                       checksum_line("")))) {
    refuse(
        "{} has been edited: its checksum does not match. Restore it, and change settings with "
        "flags",
        path.string());
  }
  return contents;
}

}  // namespace headway
