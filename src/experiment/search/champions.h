// Telling a gain from luck while a search goes on. Every candidate runs on one seed. One that leads
// the champion there is run on two more, and takes its place if it still leads. One far ahead
// takes it at once, lest workers go on with the old one, and is run on those seeds afterwards.
#pragma once

#include <set>

#include "experiment/search/record.h"

namespace headway::search {

constexpr size_t kRetests = 2;
constexpr double kLeastNoise = 1e-4;

// How many further seeds it has finished.
size_t retests_of(const Search& search, int candidate);

// The deviation of the logarithm of a score from seed to seed, for the latest models that are
// about as good as the champion.
double noise_of(const Search& search);

// How much lower the logarithm of its score is, over the seeds that both have finished.
double lead_of(const Search& search, int candidate, int other);
// The logarithm of its score at that hurdle, over that of the champion when it was proposed.
double relative_score(const Search& search, const Candidate& candidate, size_t hurdle);

// Crowns any candidate that has earned it.
void crown(Search& search);
// The one that most deserves another seed, apart from those that are `running`.
std::optional<int> next_challenger(const Search& search, const std::set<int>& running);

// What a space has cost and given.
struct Yield {
  int candidates = 0;
  double seconds = 0;  // of training
  double gain = 0;     // in the logarithm of the champion's score
  double promise = 0;  // of more gain: one great gain counts as a few small ones
};

// With a `half_life`, in seconds of the search, the past counts for less.
Yield yield_of(const Search& search, const std::string& space, double half_life = HUGE_VAL);

}  // namespace headway::search
