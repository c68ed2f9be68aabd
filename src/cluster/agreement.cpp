#include "cluster/agreement.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/hash.h"
#include "base/words.h"

namespace headway {

double first_of(const Cluster& ranks, double value) { return ranks.gather(value).front(); }

double least_of(const Cluster& ranks, double value) {
  return std::ranges::min(ranks.gather(value));
}

double sum_of(const Cluster& ranks, double value) {
  const std::vector<double> values = ranks.gather(value);
  return std::accumulate(values.begin(), values.end(), 0.0);
}

bool on_any(const Cluster& ranks, bool condition) { return sum_of(ranks, condition ? 1 : 0) > 0; }

Fact checksum_fact(std::string_view name, std::string_view contents) {
  return {fmt::format("the checksum of {}", name), hash_hex(contents).substr(0, 12)};
}

void check_agreement(const Cluster& ranks, const std::vector<Fact>& facts) {
  constexpr size_t kMostNamed = 3;  // the first to differ is often the cause of the others
  std::vector<std::string> differences;
  for (const auto& [name, value] : facts) {
    const std::vector<std::string> values = ranks.gather(value);
    const auto other = std::ranges::find_if(values, [&](const auto& x) { return x != values[0]; });
    if (other == values.end() || differences.size() == kMostNamed) continue;
    differences.push_back(fmt::format("{} is {} on rank 0 and {} on rank {}", name, values[0],
                                      *other, other - values.begin()));
  }
  if (!differences.empty())
    refuse("the ranks differ, so nothing was started: {}", join(differences, "; "));
}

}  // namespace headway
