#include "tokenize/merges.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "base/unicode.h"

namespace headway {
namespace {

constexpr int32_t kNowhere = -1;
constexpr size_t kLongestSubwordBytes = 48;

class Merger {
 public:
  explicit Merger(std::span<const CountedText> words) {
    for (const CountedText& word : words) {
      int32_t previous = kNowhere;
      for (std::string_view rest = word.text; !rest.empty();) {
        const size_t length = std::max<size_t>(character_length(rest), 1);
        const auto at = static_cast<int32_t>(places_.size());
        places_.push_back(
            {symbol_of(std::string(rest.substr(0, length))), previous, kNowhere, word.count});
        if (previous != kNowhere) places_[previous].next = at;
        count_pair(previous, 1);
        previous = at;
        rest.remove_prefix(length);
      }
    }
  }

  std::vector<CountedText> run(int64_t most) {
    while (std::ssize(symbols_) < most) {
      for (const uint64_t key : grown_) {
        Pair& pair = pairs_[key];
        pair.grown = false;
        if (pair.count > 0) heap_.emplace(pair.count, ~key);
      }
      grown_.clear();
      if (heap_.empty()) break;
      const auto [count, flipped] = heap_.top();
      heap_.pop();
      // An entry goes stale when its pair loses occurrences to another merge.
      if (const int64_t now = pairs_[~flipped].count; now == count) {
        merge(~flipped);
      } else if (now > 0 && now < count) {
        heap_.emplace(now, flipped);
      }
    }
    for (const Place& place : places_) {
      if (place.symbol != kNowhere) symbols_[place.symbol].count += place.weight;
    }
    return std::move(symbols_);
  }

 private:
  // A symbol of a word, which occurs `weight` times.
  struct Place {
    int32_t symbol;
    int32_t previous;
    int32_t next;
    int64_t weight;
  };

  struct Pair {
    int64_t count = 0;
    std::vector<int32_t> places;  // where it has stood, by its first symbol
    bool grown = false;
  };

  int32_t symbol_of(const std::string& text) {
    const auto [known, added] = ids_.try_emplace(text, static_cast<int32_t>(symbols_.size()));
    if (added) symbols_.push_back({text});
    return known->second;
  }

  [[nodiscard]] uint64_t key_at(int32_t at) const {
    return static_cast<uint64_t>(places_[at].symbol) << 32U |
           static_cast<uint64_t>(places_[places_[at].next].symbol);
  }

  // Adds or, with a `sign` of -1, takes away the pair that starts at `at`, if one does.
  void count_pair(int32_t at, int sign) {
    if (at == kNowhere || places_[at].next == kNowhere) return;
    Pair& pair = pairs_[key_at(at)];
    pair.count += sign * places_[at].weight;
    if (sign < 0) return;
    pair.places.push_back(at);
    if (!pair.grown) grown_.push_back(key_at(at));
    pair.grown = true;
  }

  void merge(uint64_t key) {
    const std::string text = symbols_[key >> 32U].text + symbols_[static_cast<uint32_t>(key)].text;
    if (text.size() > kLongestSubwordBytes) return;
    const int32_t merged = symbol_of(text);
    for (const int32_t at : std::vector(std::move(pairs_[key].places))) {
      Place& first = places_[at];
      if (first.symbol == kNowhere || first.next == kNowhere || key_at(at) != key) continue;
      Place& second = places_[first.next];
      for (const int32_t start : {first.previous, at, first.next}) count_pair(start, -1);
      first.symbol = merged;
      second.symbol = kNowhere;
      first.next = second.next;
      if (first.next != kNowhere) places_[first.next].previous = at;
      for (const int32_t start : {first.previous, at}) count_pair(start, 1);
    }
  }

  std::vector<CountedText> symbols_;
  std::unordered_map<std::string, int32_t> ids_;
  std::vector<Place> places_;
  std::unordered_map<uint64_t, Pair> pairs_;
  std::vector<uint64_t> grown_;  // the pairs whose counts the heap does not have yet
  // Counts with flipped keys, so that the earlier symbols win a tie.
  std::priority_queue<std::pair<int64_t, uint64_t>> heap_;
};

}  // namespace

std::vector<CountedText> learn_merges(std::span<const CountedText> words, int64_t most) {
  return Merger(words).run(most);
}

}  // namespace headway
