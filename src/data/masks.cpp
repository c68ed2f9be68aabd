#include "data/masks.h"

#include <numeric>

#include "base/numbers.h"

namespace headway {

int64_t count_masked(int64_t window) { return std::max<int64_t>((15 * window + 50) / 100, 1); }

TokenPair mask_tokens(std::span<const TokenId> window, const MaskTokens& tokens, uint64_t key) {
  TokenPair pair{{tokens.start}, std::vector<TokenId>(window.size() + 2, -1)};
  pair.source.insert(pair.source.end(), window.begin(), window.end());
  pair.source.push_back(tokens.end);

  std::vector<size_t> places(window.size());
  std::iota(places.begin(), places.end(), 1);
  for (int64_t i = 0; i < count_masked(std::ssize(window)); ++i) {
    const uint64_t own = fold_in(key, i);
    std::swap(places[i], places[i + fold_in(own, 0) % (places.size() - i)]);
    TokenId& token = pair.source[places[i]];
    pair.target[places[i]] = token;
    const uint64_t tenth = fold_in(own, 1) % 10;
    if (tenth < 9)
      token = tenth < 8 ? tokens.mask : static_cast<TokenId>(fold_in(own, 2) % tokens.text);
  }
  return pair;
}

}  // namespace headway
