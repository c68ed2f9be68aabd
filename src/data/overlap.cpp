#include "data/overlap.h"

#include <array>
#include <unordered_map>
#include <utility>
#include <vector>

namespace headway {
namespace {

constexpr uint64_t kBase = 0x9E3779B97F4A7C15ULL;
constexpr int64_t kMostRuns = 200'000;
constexpr unsigned kFilterBits = 22;

// Calls visit(hash of the last `length` bytes, count of bytes so far) at every byte.
template <typename Visit>
void roll_over(const TokenFile& tokens, const Tokenizer& tokenizer, size_t length,
               const Visit& visit) {
  uint64_t oldest_weight = kBase;
  for (size_t i = 1; i < length; ++i) oldest_weight *= kBase;
  std::array<uint64_t, 64> recent{};
  static_assert(kOverlapRunBytes <= recent.size());
  uint64_t hash = 0;
  size_t count = 0;
  for (int64_t i = 0; i < tokens.size(); ++i) {
    if (i % (1 << 22) == 0) tokens.release();
    for (const char byte : tokenizer.piece(tokens[i])) {
      const uint64_t value = static_cast<uint8_t>(byte) + 1U;
      hash = (hash + value - recent[(count - length) % recent.size()] * oldest_weight) * kBase;
      recent[count++ % recent.size()] = value;
      visit(hash, count);
    }
  }
}

}  // namespace

double measure_overlap(const TokenFile& train, const TokenFile& valid, const Tokenizer& tokenizer) {
  size_t bytes = 0;
  for (int64_t i = 0; i < valid.size(); ++i) bytes += tokenizer.piece(valid[i]).size();
  if (bytes == 0) return 0;
  const size_t length = std::min(bytes, kOverlapRunBytes);
  const size_t spacing = std::max(length, bytes / kMostRuns);

  std::unordered_map<uint64_t, int64_t> unseen;        // how often each run occurs in `valid`
  std::vector<bool> filter(size_t{1} << kFilterBits);  // spares most look-ups in the map
  int64_t runs = 0;
  roll_over(valid, tokenizer, length, [&](uint64_t hash, size_t count) {
    if (count % spacing != 0) return;
    ++unseen[hash];
    ++runs;
    filter[hash >> (64 - kFilterBits)] = true;
  });
  int64_t found = 0;
  roll_over(train, tokenizer, length, [&](uint64_t hash, size_t /*count*/) {
    if (!filter[hash >> (64 - kFilterBits)]) return;
    if (const auto run = unseen.find(hash); run != unseen.end())
      found += std::exchange(run->second, 0);
  });
  return static_cast<double>(found) / static_cast<double>(runs);
}

}  // namespace headway
