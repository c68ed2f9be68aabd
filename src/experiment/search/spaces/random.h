// A stream of random choices that follows from its key.
#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include "base/numbers.h"

namespace headway::search {

class RandomGenerator {
 public:
  explicit RandomGenerator(uint64_t key) : key_(key) {}

  int below(size_t count) { return static_cast<int>(next() % count); }
  bool chance(double probability) { return unit_interval(next()) < probability; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - unit_interval(next())));
    return radius * std::cos(2 * std::numbers::pi * unit_interval(next()));
  }

  template <typename Items>
  auto pick(const Items& items) {
    return items[below(items.size())];
  }

 private:
  uint64_t next() { return fold_in(key_, draws_++); }

  uint64_t key_;
  uint64_t draws_ = 0;
};

}  // namespace headway::search
