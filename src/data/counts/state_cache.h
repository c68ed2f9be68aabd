// The network's states at a document's latest places, to find the places that are like the present
// one (Grave, Joulin and Usunier, 2017).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace headway {

class StateCache {
 public:
  struct Match {
    int32_t distance = 0;
    float weight = 0;  // 1 for the best, and falling about as exp(8 cosine) does
  };

  // It looks so many places back. Its memory grows with what it is given.
  explicit StateCache(int64_t reach) : reach_(reach) {}

  void clear() { places_.clear(); }
  // A place counts from 1, and keeps the first state that it is given. Some may get none.
  void add(int64_t place, std::span<const float> state);
  // The places like `place` that are more than `ignored` before it; none if it has no state. Gives
  // the best one's cosine.
  float find(int64_t place, int64_t ignored, std::vector<Match>& found);

 private:
  [[nodiscard]] size_t slot_of(int64_t place) const { return place % (reach_ + 1); }

  int64_t reach_;
  size_t width_ = 0;
  std::vector<int64_t> places_;    // for each slot
  std::vector<int16_t> states_;    // [slots, width], as unit vectors in fixed point
  std::vector<int32_t> products_;  // for each slot, in the latest `find`
};

}  // namespace headway
