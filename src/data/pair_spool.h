// Pairs of texts that are written once and read several times. Beyond a few megabytes they are kept
// in a file that has no name.
#pragma once

#include <optional>

#include "data/pairs.h"

namespace headway {

class PairSpool {
 public:
  explicit PairSpool(fs::path scratch_folder) : folder_(std::move(scratch_folder)) {}

  void add(const TextPair& pair);
  [[nodiscard]] int64_t size() const { return size_; }
  void for_each(const TakePair& take) const;

  class Cursor {
   public:
    // Keeps a reference.
    explicit Cursor(const PairSpool& spool) : spool_(spool) {}
    // False at the end.
    bool next(TextPair& pair);

   private:
    std::string_view take(size_t count);

    const PairSpool& spool_;
    int64_t pairs_ = 0;
    uint64_t offset_ = 0;  // of what is not yet in the buffer
    std::string buffer_;
    size_t used_ = 0;
  };

 private:
  fs::path folder_;
  std::optional<File> file_;
  uint64_t written_ = 0;
  std::string pending_;  // follows what is written
  int64_t size_ = 0;
};

}  // namespace headway
