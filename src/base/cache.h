// A folder of files that can be made again, named by a hash of what they were made from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace headway {

class Cache {
 public:
  static constexpr uint64_t kDefaultLimit = 8'000'000'000;

  // An empty `folder` means headway/ in the XDG cache folder, or in the temporary folder if that
  // cannot be written.
  explicit Cache(const fs::path& folder, uint64_t limit = kDefaultLimit);

  [[nodiscard]] const fs::path& folder() const { return folder_; }

  // Where the entry is or would be. One that exists is marked as recently used.
  [[nodiscard]] fs::path entry(const std::string& key, const std::string& kind) const;

  // Small entries, with a checksum. A damaged one counts as absent.
  [[nodiscard]] std::optional<std::string> read(const std::string& key,
                                                const std::string& kind) const;
  void write(const std::string& key, const std::string& kind, const std::string& contents) const;

  // Deletes the least recently used entries beyond the limit, sparing those that this object has
  // handed out. It never touches a file that is not an entry.
  void trim() const;

 private:
  fs::path folder_;
  uint64_t limit_;
  mutable std::vector<fs::path> in_use_;
};

}  // namespace headway
