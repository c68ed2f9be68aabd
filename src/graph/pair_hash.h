// The meaning of the `hash_pairs` primitive: N-Grammer's hash of a bigram, one for each head.
#pragma once

#include <cstdint>
#include <vector>

namespace headway {

// The smallest primes above `rows`, one for each head. Throws if they do not all lie below twice
// it.
std::vector<int64_t> hash_primes(int64_t rows, int64_t heads);

struct PairHash {
  int64_t ids = 0;   // every id is below this
  int64_t rows = 0;  // of each head's table
  std::vector<int64_t> primes;

  // A row of the heads' tables laid end to end, or -1 if an id is out of range.
  [[nodiscard]] int64_t row(int64_t head, int64_t id, int64_t previous) const {
    if (id < 0 || id >= ids || previous < 0 || previous >= ids) return -1;
    const int64_t pair = id + ids * previous;
    return head * rows + (head + 1) * ((pair + 1) % primes[head]) % primes[head] % rows;
  }
};

}  // namespace headway
