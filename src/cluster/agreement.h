// How ranks come to one decision. Whatever takes `ranks` is a meeting (see Cluster).
#pragma once

#include <string_view>

#include "cluster/cluster.h"

namespace headway {

double first_of(const Cluster& ranks, double value);  // rank 0's
double least_of(const Cluster& ranks, double value);
double sum_of(const Cluster& ranks, double value);
bool on_any(const Cluster& ranks, bool condition);

struct Fact {
  std::string name;  // such as "the batch"
  std::string value;
};

// For contents that are too long to show.
Fact checksum_fact(std::string_view name, std::string_view contents);

// Throws on every rank unless all have the same facts, and names those that differ.
void check_agreement(const Cluster& ranks, const std::vector<Fact>& facts);

// One rank of each machine does the work first, so that the others find its results in the cache.
template <typename Work>
auto lead_then_follow(const Cluster& ranks, const Work& work) {
  const bool leads = ranks.rank_on_this_machine() == 0;
  if (!leads) ranks.meet();
  auto result = work();
  if (leads) ranks.meet();
  return result;
}

}  // namespace headway
