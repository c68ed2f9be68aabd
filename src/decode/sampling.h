// Choosing the next token.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tokenize/tokenizer.h"

namespace headway {

struct Sampling {
  double temperature = 0.8;  // 0 always takes the likeliest token
  int64_t top_k = 0;         // keep this many of the likeliest; 0 keeps all
  double top_p = 1;          // then keep the fewest that hold this share of what is left
  double min_p = 0;  // and of those, the ones with this share of the likeliest's probability
};

// Throws if one is NaN or +inf.
void check_logits(std::span<const float> logits);

// Up to `count` of `allowed`, the likeliest first.
std::vector<TokenId> likeliest(std::span<const float> logits, std::span<const TokenId> allowed,
                               int64_t count);

// One of `allowed`, which is not empty. `draw` is uniform in [0, 1).
TokenId sample(std::span<const float> logits, std::span<const TokenId> allowed,
               const Sampling& sampling, double draw);

double log_sum_exp(std::span<const float> values);

}  // namespace headway
