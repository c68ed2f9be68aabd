#include "data/batches.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/numbers.h"

namespace headway {
namespace {

// A permutation of [0, count) that needs no table: a Feistel network on the next even power of
// two, applied again until it lands in range.
uint64_t permute(uint64_t index, uint64_t count, uint64_t key) {
  const unsigned half_bits = (std::bit_width(count) + 1) / 2;
  const uint64_t half_mask = (uint64_t{1} << half_bits) - 1;
  do {
    uint64_t left = index >> half_bits;
    uint64_t right = index & half_mask;
    for (uint64_t round = 0; round < 4; ++round) {
      left = std::exchange(right, left ^ (fold_in(fold_in(key, round), right) & half_mask));
    }
    index = left << half_bits | right;
  } while (index >= count);
  return index;
}

}  // namespace

int64_t sequence_start(int64_t tokens, int64_t context, uint64_t seed, int64_t sequence) {
  const int64_t windows = ceil_div(tokens, context);
  const uint64_t key = fold_in(fold_in(seed, 1), sequence / windows);
  return static_cast<int64_t>((permute(sequence % windows, windows, key) * context + key % tokens) %
                              tokens);
}

void fill_batch(const TokenFile& text, const DataOrder& order, int64_t first, Batch& batch) {
  const int64_t context = order.context;
  const int64_t share = ceil_div(text.size(), order.lanes * context);
  const int64_t passage = order.passage == 0 ? share : std::min(order.passage, share);
  for (int64_t row = 0; row < std::ssize(batch.past); ++row) {
    const int64_t step = (first + row) / order.lanes;
    const int64_t lane = (first + row) % order.lanes;
    // The lanes jump at different steps, so that no step has only empty memories.
    const int64_t read = step + (order.passage == 0 ? 0 : lane * passage / order.lanes);
    const int64_t start = sequence_start(text.size(), passage * context, order.seed,
                                         read / passage * order.lanes + lane);
    int64_t at = (start + read % passage * context) % text.size();
    batch.past[row] = past_input(std::min(read % passage, step) * context);
    for (int64_t i = row * context; i < (row + 1) * context; ++i) {
      batch.tokens[i] = text[at];
      at = at + 1 == text.size() ? 0 : at + 1;
      batch.targets[i] = text[at];
    }
    if (row % 32 == 0) text.release();  // a row may map a huge page
  }
}

}  // namespace headway
