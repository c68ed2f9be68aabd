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

// Calls visit(hash, bytes) for each line and each record of one line. Short lines are passed over,
// as they recur in any text.
template <typename Visit>
void for_each_line(const TokenFile& tokens, const Tokenizer& tokenizer, const Visit& visit) {
  constexpr int64_t kShortestLine = 16;
  uint64_t hash = 0;
  int64_t bytes = 0;
  const auto end_line = [&](int64_t shortest) {
    if (bytes >= shortest) visit(hash, bytes);
    hash = bytes = 0;
  };
  for (int64_t i = 0; i < tokens.size(); ++i) {
    if (i % (1 << 22) == 0) tokens.release();
    if (tokens[i] == tokenizer.end_of_document()) end_line(1);
    for (const char byte : tokenizer.piece(tokens[i])) {
      hash = (hash + static_cast<uint8_t>(byte) + 1U) * kBase;
      ++bytes;
      if (byte == '\n') end_line(kShortestLine);
    }
  }
}

// The weights of things in the validation text, until they are found in the training text.
class Unseen {
 public:
  void add(uint64_t hash, int64_t weight) {
    weights_[hash] += weight;
    filter_[hash >> (64 - kFilterBits)] = true;
  }
  int64_t take(uint64_t hash) {
    if (!filter_[hash >> (64 - kFilterBits)]) return 0;
    const auto found = weights_.find(hash);
    return found == weights_.end() ? 0 : std::exchange(found->second, 0);
  }

 private:
  std::unordered_map<uint64_t, int64_t> weights_;
  std::vector<bool> filter_ = std::vector<bool>(size_t{1} << kFilterBits);  // spares look-ups
};

}  // namespace

double measure_overlap(const TokenFile& train, const TokenFile& valid, const Tokenizer& tokenizer) {
  size_t bytes = 0;
  for (int64_t i = 0; i < valid.size(); ++i) bytes += tokenizer.piece(valid[i]).size();
  if (bytes == 0) return 0;
  const size_t length = std::min(bytes, kOverlapRunBytes);
  const size_t spacing = std::max(length, bytes / kMostRuns);

  Unseen unseen_runs;
  int64_t runs = 0;
  int64_t found_runs = 0;
  roll_over(valid, tokenizer, length, [&](uint64_t hash, size_t count) {
    if (count % spacing != 0) return;
    unseen_runs.add(hash, 1);
    ++runs;
  });
  roll_over(train, tokenizer, length,
            [&](uint64_t hash, size_t /*count*/) { found_runs += unseen_runs.take(hash); });

  Unseen unseen_lines;
  int64_t found_bytes = 0;
  const uint64_t one_in = spacing / length;  // of a very long text, only some lines are looked for
  for_each_line(valid, tokenizer, [&](uint64_t hash, int64_t own) {
    if ((hash >> 32U) % one_in == 0) unseen_lines.add(hash, own * static_cast<int64_t>(one_in));
  });
  for_each_line(train, tokenizer,
                [&](uint64_t hash, int64_t /*own*/) { found_bytes += unseen_lines.take(hash); });
  return std::max(static_cast<double>(found_runs) / static_cast<double>(runs),
                  std::min(static_cast<double>(found_bytes) / static_cast<double>(bytes), 1.0));
}

}  // namespace headway
