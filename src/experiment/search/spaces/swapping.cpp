#include "experiment/search/spaces/swapping.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/words.h"
#include "experiment/search/champions.h"

namespace headway::search {
namespace {

constexpr int kMostTries = 3;

// Of one part, at its latest try.
struct PartRecord {
  int tries = 0;
  int champion = 0;
  double loss = 0;  // the logarithm of its last score over the champion's there
};

std::vector<PartRecord> part_records(const Search& search, size_t parts) {
  std::vector<PartRecord> records(parts);
  for (const Candidate& one : search.candidates) {
    if (one.space != kPartsSpace || one.design.parts.empty()) continue;
    PartRecord& record = records.at(one.design.parts.back());
    const std::vector<double>& scores = one.outcome.scores;
    record = {
        record.tries + 1, one.champion,
        one.outcome.failure.empty() ? relative_score(search, one, scores.size() - 1) : HUGE_VAL};
  }
  return records;
}

}  // namespace

bool Swapper::offer_parts(const std::vector<size_t>& parts, int parent, const Accept& accept) {
  const Variant from = designs_.variant_of(search_.candidates[parent]);
  Design design = from.design;
  std::vector<std::string> names;
  for (const size_t part : parts) {
    std::erase(design.parts, part);
    design.parts.push_back(part);
    names.push_back(designs_.choices().parts[part].name);
  }
  try {
    return accept({designs_.moved(from, design), parent, join(names, "; ")});
  } catch (const InputError&) {
    return false;
  }
}

bool Swapper::offer(RandomGenerator& random, const Accept& accept) {
  const size_t count = designs_.choices().parts.size();
  if (search_.settings.method == "random") {
    for (size_t attempt = 0; attempt < count; ++attempt) {
      std::vector<size_t> parts(1 + random.below(3));
      for (size_t& part : parts) part = random.below(count);
      if (offer_parts(parts, 0, accept)) return true;
    }
    return false;
  }

  const std::vector<PartRecord> records = part_records(search_, count);
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const int champion = search_.champions.back();
  const double noise = noise_of(search_);
  // One that beat an earlier champion may have lost only to a gain that came in meanwhile.
  const auto has_won = [&](size_t part) { return records[part].loss < -noise; };
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(has_won(i) ? -1 : records[i].tries, records[i].loss);
  });
  for (const size_t part : order) {
    const auto [tries, earlier, loss] = records[part];
    const bool is_due = tries == 0 || has_won(part) ||
                        (tries < kMostTries && lead_of(search_, champion, earlier) > 6 * noise);
    const auto offered = offered_to_.find(part);
    if (!is_due || (offered != offered_to_.end() && offered->second == champion)) continue;
    offered_to_[part] = champion;
    if (offer_parts({part}, champion, accept)) return true;
  }
  return false;
}

}  // namespace headway::search
