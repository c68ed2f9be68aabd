#include "graph/pair_hash.h"

#include "base/fail.h"

namespace headway {
namespace {

bool is_prime(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return true;
}

}  // namespace

std::vector<int64_t> hash_primes(int64_t rows, int64_t heads) {
  std::vector<int64_t> primes;
  for (int64_t number = rows + 1; number < 2 * rows && std::ssize(primes) < heads; ++number) {
    if (is_prime(number)) primes.push_back(number);
  }
  if (std::ssize(primes) < heads) {
    refuse("each of {} heads needs a prime between {} and {}, and there are {}; use more rows",
           heads, rows, 2 * rows, primes.size());
  }
  return primes;
}

}  // namespace headway
