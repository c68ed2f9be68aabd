#include "experiment/search/spaces/evolution.h"

#include <algorithm>
#include <span>

#include "base/fail.h"
#include "experiment/search/champions.h"
#include "experiment/search/spaces/mutation.h"

namespace headway::search {
namespace {

constexpr int kMostRandomMutations = 6;
constexpr int kMostAttempts = 2000;

// The champion, which never ages, and the latest mutants with its parts and settings that did not
// fail. Copies of it fill any room that is left.
std::vector<int> population_of(const Search& search) {
  const int champion = search.champions.back();
  const auto size = static_cast<size_t>(search.settings.population);
  const bool takes_part = champion > 0 || !search.settings.random_start;
  std::vector<int> members(takes_part ? 1 : 0, champion);
  for (size_t i = search.candidates.size(); i-- > 1 && members.size() < size;) {
    const Candidate& one = search.candidates[i];
    if (one.space == kPrimitivesSpace && one.outcome.failure.empty() &&
        one.design == search.candidates[champion].design)
      members.push_back(static_cast<int>(i));
  }
  if (takes_part) members.resize(size, champion);
  return members;
}

// The champion has been tested on more seeds, so it beats one that was only lucky.
int tournament(const Search& search, std::vector<int> members, RandomGenerator& random) {
  const int champion = search.champions.back();
  const int size = std::min(search.settings.tournament, static_cast<int>(members.size()));
  for (int i = 0; i < size; ++i)
    std::swap(members[i], members[i + random.below(members.size() - i)]);
  members.resize(size);
  if (std::ranges::count(members, champion) > 0) return champion;
  return std::ranges::min(members, is_fitter,
                          [&](int i) -> const Candidate& { return search.candidates[i]; });
}

std::optional<Child> random_neighbour(const Space& space, RandomGenerator& random) {
  std::optional<Child> child = make_child(space, space.seed, random);
  for (int more = random.below(kMostRandomMutations); more > 0 && child; --more) {
    const std::optional<Child> further = make_child(space, child->genome, random);
    if (further)
      child =
          Child{further->genome, further->phenotype, child->mutation + "; " + further->mutation};
  }
  return child;
}

// Mutants that beat a champion, while another candidate was taking its place. Their edits are made
// to the new one.
bool offer_overtaken(const Search& search, Designs& designs, const Accept& accept) {
  const int champion = search.champions.back();
  const auto genome_of = [&](const Candidate& one) {
    return designs.variant_of(one).genome.value_or(designs.space_of(one.design).seed);
  };
  const size_t latest = std::min<size_t>(search.settings.population, search.candidates.size() - 1);
  for (const Candidate& one : std::span(search.candidates).last(latest)) {
    if (one.space != kPrimitivesSpace || one.champion == champion || !has_finished(search, one) ||
        &one == &search.candidates[champion] ||
        relative_score(search, one, search.settings.hurdles) > -noise_of(search))
      continue;
    const Candidate& now = search.candidates[champion];
    const Genome merged =
        carry_over(genome_of(search.candidates[one.champion]), genome_of(one), genome_of(now));
    if (accept({{now.design, merged}, champion, one.mutation})) return true;
  }
  return false;
}

}  // namespace

bool offer_mutant(const Search& search, Designs& designs, RandomGenerator& random,
                  const Accept& accept, int64_t& refused) {
  const SearchConfig& settings = search.settings;
  const std::vector<int> members = population_of(search);
  const bool evolves = settings.method == "evolution" && std::ssize(members) == settings.population;
  const int parent = evolves ? tournament(search, members, random) : settings.random_start ? -1 : 0;
  const Variant from = designs.variant_of(search.candidates[std::max(parent, 0)]);
  Space space;
  try {
    space = designs.space_of(from.design);
    if (evolves && !settings.random_start && offer_overtaken(search, designs, accept)) return true;
  } catch (const InputError&) {
    return false;  // a part has left nothing that can be taken apart
  }
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const std::optional<Child> child =
        evolves                 ? make_child(space, from.genome.value_or(space.seed), random)
        : settings.random_start ? make_random(space, random)
                                : random_neighbour(space, random);
    if (!child) ++refused;
    if (child && accept({{from.design, child->genome}, parent, child->mutation})) return true;
  }
  return false;
}

}  // namespace headway::search
