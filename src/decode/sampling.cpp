#include "decode/sampling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/fail.h"

namespace headway {
namespace {

auto likelier_by(std::span<const float> logits) {
  return [logits](TokenId a, TokenId b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
}

}  // namespace

void check_logits(std::span<const float> logits) {
  int faults = 0;  // counted, so that the loop vectorises
  for (const float logit : logits) faults += logit < HUGE_VALF ? 0 : 1;
  if (faults > 0)
    fail("the model's output is not finite; its weights or its architecture are unusable");
}

std::vector<TokenId> likeliest(std::span<const float> logits, std::span<const TokenId> allowed,
                               int64_t count) {
  std::vector<TokenId> ids(std::min(count, std::ssize(allowed)));
  std::ranges::partial_sort_copy(allowed, ids, likelier_by(logits));
  return ids;
}

TokenId sample(std::span<const float> logits, std::span<const TokenId> allowed,
               const Sampling& sampling, double draw) {
  check_logits(logits);
  TokenId best = allowed[0];
  for (float top = logits[best]; const TokenId id : allowed) {
    if (logits[id] < top) [[likely]]
      continue;
    best = std::min(best, id, likelier_by(logits));
    top = logits[best];
  }
  if (sampling.temperature == 0) return best;

  const auto weight = [&](TokenId id) {
    return std::exp((logits[id] - logits[best]) / sampling.temperature);
  };
  std::vector<TokenId> ids = sampling.top_k > 0 && sampling.top_k < std::ssize(allowed)
                                 ? likeliest(logits, allowed, sampling.top_k)
                                 : std::vector(allowed.begin(), allowed.end());
  std::vector<double> running(ids.size());
  const auto sum_weights = [&] {
    double total = 0;
    for (size_t i = 0; i < ids.size(); ++i) running[i] = total += weight(ids[i]);
    return total;
  };
  const double total = sum_weights();
  if (!(total > 0)) return best;  // every allowed logit is -inf
  if (sampling.top_p < 1) {
    // All those below this weight together hold less than the share that is left out.
    const double least = (1 - sampling.top_p) * total / static_cast<double>(ids.size());
    const double lowest = logits[best] + sampling.temperature * std::min(std::log(least), 0.0);
    std::erase_if(ids, [&](TokenId id) { return logits[id] < lowest; });
    std::ranges::sort(ids, likelier_by(logits));
    running.resize(ids.size());
    sum_weights();
  }
  auto last = std::lower_bound(running.begin(), running.end() - 1, sampling.top_p * total);
  if (sampling.min_p > 0) {
    ids.resize(last - running.begin() + 1);
    std::erase_if(ids, [&](TokenId id) { return weight(id) < sampling.min_p; });
    sum_weights();
    last = running.begin() + std::ssize(ids) - 1;
  }
  return ids[std::upper_bound(running.begin(), last, draw * *last) - running.begin()];
}

double log_sum_exp(std::span<const float> values) {
  const float most = std::ranges::max(values);
  double total = 0;
  for (const float value : values) total += std::exp(value - most);
  return most + std::log(total);
}

}  // namespace headway
