#include "data/counts/state_cache.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace headway {
namespace {

constexpr int32_t kUnitLength = 1 << 14;
constexpr int32_t kUnitProduct = kUnitLength * kUnitLength;
constexpr int32_t kMargin = kUnitProduct / 2;  // below the best, where the weight has fallen to 0
constexpr size_t kLanes = 32;                  // a state is padded to a multiple of this

// Integers may be added in any order, so this is vectorised and is the same on every processor.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void multiply_states(const int16_t* own, const int16_t* states, size_t blocks,
                     std::span<int32_t> products) {
  const size_t width = blocks * kLanes;
  for (int32_t& product : products) {
    int32_t sum = 0;
    for (size_t i = 0; i < width; ++i) sum += own[i] * states[i];
    product = sum;
    states += width;
  }
}

}  // namespace

void StateCache::add(int64_t place, std::span<const float> state) {
  const size_t slot = slot_of(place);
  width_ = (state.size() + kLanes - 1) / kLanes * kLanes;
  if (slot >= places_.size()) places_.resize(slot + 1);
  states_.resize(std::max(states_.size(), places_.size() * width_));
  const float length =
      std::sqrt(std::transform_reduce(state.begin(), state.end(), state.begin(), 0.0F));
  if (places_[slot] >= place || !std::isnormal(length)) return;
  places_[slot] = place;
  for (size_t i = 0; i < state.size(); ++i)
    states_[slot * width_ + i] = static_cast<int16_t>(state[i] / length * kUnitLength);
}

float StateCache::find(int64_t place, int64_t ignored, std::vector<Match>& found) {
  found.clear();
  const size_t own = slot_of(place);
  if (own >= places_.size() || places_[own] != place) return 0;
  products_.resize(places_.size());
  multiply_states(&states_[own * width_], states_.data(), width_ / kLanes, products_);
  constexpr int32_t kNone = -2 * kUnitProduct;
  const int64_t first = std::max<int64_t>(place - reach_, 1);
  const int64_t end = place - ignored;
  int32_t best = kNone;
  for (size_t slot = 0; slot < products_.size(); ++slot) {
    if (places_[slot] < first || places_[slot] >= end) products_[slot] = kNone;
    best = std::max(best, products_[slot]);
  }
  if (best == kNone) return 0;
  // Without a branch, which would often be mispredicted.
  found.resize(products_.size());
  size_t count = 0;
  for (size_t slot = 0; slot < products_.size(); ++slot) {
    const int32_t above = products_[slot] - (best - kMargin);
    found[count] = {static_cast<int32_t>(place - places_[slot]),
                    static_cast<float>(above) / kMargin};
    count += above > 0 ? 1 : 0;
  }
  found.resize(count);
  for (Match& one : found) one.weight *= one.weight * one.weight * one.weight;
  return static_cast<float>(best) / kUnitProduct;
}

}  // namespace headway
