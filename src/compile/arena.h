// Places temporaries in one block of memory, as their lifetimes begin and end.
#pragma once

#include <cstdint>
#include <map>

namespace headway {

// Hands out ranges of the arena, best fit first.
class ArenaPlanner {
 public:
  explicit ArenaPlanner(int64_t alignment) : alignment_(alignment) {}

  int64_t take(int64_t bytes);
  void give_back(int64_t offset, int64_t bytes);
  [[nodiscard]] int64_t peak() const { return peak_; }

 private:
  int64_t alignment_;
  std::map<int64_t, int64_t> free_;  // offset to length
  int64_t top_ = 0;
  int64_t peak_ = 0;
};

}  // namespace headway
