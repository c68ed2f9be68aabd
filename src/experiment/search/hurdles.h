// Primer's halving hurdles, which stop poor candidates early.
#pragma once

#include "experiment/search/record.h"

namespace headway::search {

// The shares of the budget after which half of the candidates stop. Each stretch is twice as long
// as the last.
std::vector<double> hurdle_shares(int hurdles);

// Spearman's, between the scores at a hurdle and at the end, of the latest candidates that got
// there. NaN while they are too few.
double rank_correlation(const Search& search, size_t hurdle);

// For the next candidate of that space. A hurdle whose ranks do not predict the final ones stops
// only the hopeless, and none has a bar until that is known.
std::vector<Hurdle> hurdles_for(const Search& search, const std::string& space);

}  // namespace headway::search
