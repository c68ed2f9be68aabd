#include "compile/arena.h"

#include <algorithm>

#include "base/numbers.h"

namespace headway {

int64_t ArenaPlanner::take(int64_t bytes) {
  bytes = round_up(bytes, alignment_);
  auto best = free_.end();
  for (auto hole = free_.begin(); hole != free_.end(); ++hole) {
    if (hole->second >= bytes && (best == free_.end() || hole->second < best->second)) best = hole;
  }
  if (best == free_.end()) {
    const int64_t offset = top_;
    top_ += bytes;
    peak_ = std::max(peak_, top_);
    return offset;
  }
  const auto [offset, length] = *best;
  free_.erase(best);
  if (length > bytes) free_[offset + bytes] = length - bytes;
  return offset;
}

void ArenaPlanner::give_back(int64_t offset, int64_t bytes) {
  int64_t end = offset + round_up(bytes, alignment_);
  if (const auto after = free_.find(end); after != free_.end()) {
    end += after->second;
    free_.erase(after);
  }
  if (auto before = free_.lower_bound(offset); before != free_.begin()) {
    --before;
    if (before->first + before->second == offset) {
      offset = before->first;
      free_.erase(before);
    }
  }
  if (end == top_) {
    top_ = offset;
  } else {
    free_[offset] = end - offset;
  }
}

}  // namespace headway
