// A folder that appears whole, or not at all.
#pragma once

#include <optional>

#include "base/files.h"

namespace headway {

// It is filled under a hidden name beside its own. What a killed process left there is cleared.
class AtomicFolder {
 public:
  explicit AtomicFolder(const fs::path& path);
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder();

  [[nodiscard]] fs::path path() const { return staging_ / "new"; }
  // Deletes whatever had its name.
  void commit();

 private:
  fs::path target_;
  fs::path staging_;
  std::optional<File> lock_;
};

}  // namespace headway
