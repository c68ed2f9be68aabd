// A text as the set of its n-grams, for a linear classifier: words and pairs of words, and runs of
// two to five characters between spaces. Case plays no part. Each is known only by its hash.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headway {

// A number for each hash, by open addressing. No hash is 0.
class HashIndex {
 public:
  struct Entry {
    uint32_t hash = 0;
    int32_t value = 0;
  };

  // It needs no more memory until it has so many.
  explicit HashIndex(size_t expected);

  // 0 if it has none.
  [[nodiscard]] int32_t find(uint32_t hash) const { return entries_[place_of(hash)].value; }
  int32_t& operator[](uint32_t hash);
  // With empty ones among them.
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }

 private:
  [[nodiscard]] size_t place_of(uint32_t hash) const {
    const size_t last = entries_.size() - 1;
    size_t at = hash & last;
    while (entries_[at].hash != hash && entries_[at].hash != 0) at = (at + 1) & last;
    return at;
  }

  std::vector<Entry> entries_;
  size_t count_ = 0;
};

// In order of what a rare one is worth. It is the top two bits of a hash.
enum class NgramKind : uint8_t { word, characters, pair };
inline NgramKind kind_of_ngram(uint32_t hash) { return static_cast<NgramKind>(hash >> 30U); }

// Each once, in the order in which the text first has them.
std::vector<uint32_t> ngrams_of(std::string_view text);

// Up to `most`, from those that are in the most texts to those that are in the fewest.
std::vector<uint32_t> common_ngrams(std::span<const std::string> texts, int64_t most);

}  // namespace headway
