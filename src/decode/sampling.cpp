#include "decode/sampling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/fail.h"

namespace headway {

TokenId sample(std::span<const float> logits, std::span<const TokenId> allowed,
               const Sampling& sampling, double draw) {
  if (!std::ranges::all_of(logits, [](float x) { return x < HUGE_VALF; })) {
    fail("the model's output is not finite; its weights or its architecture are unusable");
  }
  const auto likelier = [&](TokenId a, TokenId b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
  const TokenId best = *std::ranges::min_element(allowed, likelier);
  if (sampling.temperature == 0) return best;

  std::vector<TokenId> ids(allowed.begin(), allowed.end());
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(ids)) {
    std::ranges::partial_sort(ids, ids.begin() + sampling.top_k, likelier);
    ids.resize(sampling.top_k);
  } else if (sampling.top_p < 1) {
    std::ranges::sort(ids, likelier);
  }
  std::vector<double> running(ids.size());
  double total = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    running[i] = total += std::exp((logits[ids[i]] - logits[best]) / sampling.temperature);
  }
  if (!(total > 0)) return best;  // every allowed logit is -inf
  const auto last = std::ranges::lower_bound(running, sampling.top_p * total);
  return ids[std::upper_bound(running.begin(), last, draw * *last) - running.begin()];
}

double log_sum_exp(std::span<const float> values) {
  const float most = std::ranges::max(values);
  double total = 0;
  for (const float value : values) total += std::exp(value - most);
  return most + std::log(total);
}

}  // namespace headway
