#include "base/cache.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "base/hash.h"

namespace headway {
namespace {

constexpr const char* kEntryExtension = ".headway-cache";

bool is_usable(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return !error && ::access(folder.c_str(), W_OK) == 0;
}

fs::path default_folder() {
  for (const auto& [variable, inside] :
       {std::pair("XDG_CACHE_HOME", "headway"), std::pair("HOME", ".cache/headway")}) {
    const char* const base = std::getenv(variable);
    if (base != nullptr && *base == '/' && is_usable(fs::path(base) / inside))
      return fs::path(base) / inside;
  }
  return fs::temp_directory_path() / fmt::format("headway-cache-{}", ::getuid());
}

}  // namespace

Cache::Cache(const fs::path& folder, uint64_t limit)
    : folder_(folder.empty() ? default_folder() : folder), limit_(limit) {
  if (!is_usable(folder_))
    refuse("cannot write to the cache folder {}; choose another with --cache-dir",
           folder_.string());
  remove_abandoned_files(folder_);
}

fs::path Cache::entry(const std::string& key, const std::string& kind) const {
  const fs::path& path =
      in_use_.emplace_back(folder_ / fmt::format("{}.{}{}", hash_hex(key), kind, kEntryExtension));
  std::error_code absent;
  fs::last_write_time(path, fs::file_time_type::clock::now(), absent);
  return path;
}

std::optional<std::string> Cache::read(const std::string& key, const std::string& kind) const {
  const fs::path path = entry(key, kind);
  if (!fs::exists(path)) return std::nullopt;
  std::string contents = read_file(path);
  const std::string checksum = contents.substr(0, hash_hex("").size());
  contents.erase(0, checksum.size());
  return hash_hex(contents) == checksum ? std::optional(contents) : std::nullopt;
}

void Cache::write(const std::string& key, const std::string& kind,
                  const std::string& contents) const {
  write_file(entry(key, kind), hash_hex(contents) + contents);
}

void Cache::trim() const {
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
  uint64_t total = 0;
  std::error_code gone;  // another run may be trimming too
  for (const auto& file : fs::directory_iterator(folder_, gone)) {
    if (file.path().extension() != kEntryExtension) continue;
    const uint64_t size = file.file_size(gone);
    if (gone) continue;
    total += size;
    if (std::ranges::count(in_use_, file.path()) == 0)
      entries.emplace_back(file.last_write_time(gone), size, file.path());
  }
  std::ranges::sort(entries);
  for (const auto& [time, size, path] : entries) {
    if (total <= limit_) break;
    fs::remove(path, gone);
    total -= size;
  }
}

}  // namespace headway
