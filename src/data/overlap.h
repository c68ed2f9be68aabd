// How much of the validation text a model could simply have memorised.
#pragma once

#include "data/token_file.h"

namespace headway {

constexpr size_t kOverlapRunBytes = 48;

// Cuts `valid` into runs of kOverlapRunBytes, and gives the share that occur anywhere in `train`.
// Runs would straddle short records or lines, so if more of it is in equal ones, it gives that.
double measure_overlap(const TokenFile& train, const TokenFile& valid, const Tokenizer& tokenizer);

}  // namespace headway
