#include "data/counts/counting.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

#include "base/numbers.h"

namespace headway {
namespace {

using Node = NgramTable::Node;

constexpr uint16_t kNoToken = 0xFFFF;  // beyond either end of the text
constexpr int64_t kPassageTokens = 1 << 14;

// A place in the text. Places are grouped by their own token, which is therefore left out.
struct [[gnu::packed]] Position {
  uint64_t following;  // the next four tokens, the first in the highest bits
  uint16_t previous;

  // Token number `i`, from 1.
  [[nodiscard]] uint16_t token(int i) const { return following >> (64U - 16U * i); }
};

struct Kept {
  uint16_t token = 0;
  uint32_t count = 0;  // adjusted: below the highest order, the different tokens before it
  uint32_t total = 0;  // of its children's counts, kept or not
  uint32_t children = 0;
};

// For each length from 1.
using Levels = std::array<std::vector<Kept>, kHighestOrder>;
// For each length from 1, how many n-grams have a count of 1 to 4.
using Rarities = std::array<std::array<int64_t, 5>, kHighestOrder>;

struct Counted {
  std::vector<Levels> by_token{};  // the n-grams that start with each
  uint32_t total = 0;              // of the single tokens' counts
  Rarities rarities{};
};

template <typename Work>
void on_threads(int threads, const Work& work) {
  std::vector<std::future<void>> others;
  for (int part = 1; part < threads; ++part)
    others.push_back(std::async(std::launch::async, work, part));
  work(0);
  for (std::future<void>& other : others) other.get();
}

// Calls visit(token, place) for the places in one of several `parts` of what is counted.
template <typename Visit>
void for_each_place(const TokenFile& text, TokenId start, int64_t most, int part, int parts,
                    const Visit& visit) {
  const int64_t size = text.size() + 1;
  const auto at = [&](int64_t i) -> uint16_t {
    return i < 0 || i >= size ? kNoToken : i == 0 ? start : text[i - 1];
  };
  const int64_t all = ceil_div(size, kPassageTokens);
  const int64_t chosen = std::min(ceil_div(most + 1, kPassageTokens), all);
  for (int64_t passage = chosen * part / parts; passage < chosen * (part + 1) / parts; ++passage) {
    if (passage % 256 == 0) text.release();
    const int64_t first = passage * all / chosen * kPassageTokens;
    Position place{0, at(first - 1)};
    for (int i = 0; i < 4; ++i) place.following = place.following << 16U | at(first + i);
    for (int64_t i = first; i < std::min(first + kPassageTokens, size); ++i) {
      const uint16_t token = place.token(1);
      place.following = place.following << 16U | at(i + 4);
      visit(token, place);
      place.previous = token;
    }
  }
}

struct Groups {
  std::unique_ptr<Position[]> places;  // NOLINT(modernize-avoid-c-arrays): a vector would be zeroed
  std::vector<int64_t> starts;         // for each token, and then the end
};

Groups group_by_token(const TokenFile& text, int64_t vocab, TokenId start, int64_t most,
                      int threads) {
  std::vector next(threads, std::vector<int64_t>(vocab));
  on_threads(threads, [&](int part) {
    for_each_place(text, start, most, part, threads,
                   [&own = next[part]](uint16_t token, Position /*place*/) { ++own[token]; });
  });
  Groups groups;
  int64_t size = 0;
  for (int64_t token = 0; token < vocab; ++token) {
    groups.starts.push_back(size);
    for (std::vector<int64_t>& own : next) size += std::exchange(own[token], size);
  }
  groups.starts.push_back(size);
  groups.places = std::make_unique_for_overwrite<Position[]>(size);  // NOLINT(*-c-arrays)
  on_threads(threads, [&](int part) {
    for_each_place(text, start, most, part, threads,
                   [&own = next[part], places = groups.places.get()](
                       uint16_t token, Position place) { places[own[token]++] = place; });
  });
  return groups;
}

// One thread's walk down the n-grams of some tokens.
class Counter {
 public:
  explicit Counter(const CountSettings& settings) : settings_(settings) {}

  // Of the n-gram of that `length` which is at all these places. Gives its adjusted count.
  uint32_t count(std::span<Position> places, uint16_t token, int length, Levels& kept) {
    const uint32_t own = length == settings_.order ? places.size() : count_previous(places);
    if (own <= 4) ++rarities.at(length - 1).at(own);
    const bool keeps = std::ssize(places) >= settings_.least;
    if (!keeps && places.size() <= 1 && length > 1) {
      for (int longer = length; longer < settings_.order && places[0].token(longer) != kNoToken;)
        ++rarities.at(longer++)[1];
      return own;
    }
    Kept node{token, keeps ? own : 0};
    if (length < settings_.order) {
      const size_t before = kept.at(length).size();
      sort_by_token(places, length);
      for (size_t first = 0, last = 0; first < places.size(); first = last) {
        const uint16_t next = places[first].token(length);
        while (last < places.size() && places[last].token(length) == next) ++last;
        if (next != kNoToken)
          node.total += count(places.subspan(first, last - first), next, length + 1, kept);
      }
      node.children = kept.at(length).size() - before;
    }
    if (keeps || length == 1) kept.at(length - 1).push_back(node);
    return own;
  }

  Rarities rarities{};

 private:
  uint32_t count_previous(std::span<const Position> places) {
    if (places.size() == 1) return places[0].previous != kNoToken ? 1 : 0;
    seen_[kNoToken] = ++stamp_;
    uint32_t different = 0;
    for (const Position& place : places)
      different += std::exchange(seen_[place.previous], stamp_) != stamp_ ? 1 : 0;
    return different;
  }

  // By two passes of a radix sort, unless there are few.
  void sort_by_token(std::span<Position> places, int number) {
    constexpr size_t kFew = 48;
    if (places.size() <= kFew) {
      std::ranges::sort(places, {}, [&](const Position& place) { return place.token(number); });
      return;
    }
    spare_.resize(std::max(spare_.size(), places.size()));
    std::span<Position> from = places;
    std::span<Position> to = std::span(spare_).first(places.size());
    for (const unsigned shift : {0U, 8U}) {
      std::array<uint32_t, 256> next{};
      for (const Position& place : from) ++next[(place.token(number) >> shift) & 0xFFU];
      std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
      for (const Position& place : from) to[next[(place.token(number) >> shift) & 0xFFU]++] = place;
      std::swap(from, to);
    }
  }

  CountSettings settings_;
  std::vector<uint32_t> seen_ = std::vector<uint32_t>(kNoToken + 1);
  uint32_t stamp_ = 0;
  std::vector<Position> spare_;
};

// For counts of 0, 1, 2 and more. A text too small or too regular for the estimate gets KenLM's.
std::array<float, 4> discounts_for(const std::array<int64_t, 5>& rarity) {
  const auto with = [&](int count) { return static_cast<double>(rarity.at(count)); };
  std::array<float, 4> discounts{};
  for (int k = 1; k <= 3; ++k) {
    const double own = k - (k + 1) * with(1) / (with(1) + 2 * with(2)) * with(k + 1) / with(k);
    if (!(own > 0 && own < k)) return {0, 0.5, 1, 1.5};
    // In a text that is there twice, the estimates come within a rounding of 0 and of the count.
    discounts.at(k) = static_cast<float>(std::clamp(own, 0.01 * k, 0.99 * k));
  }
  return discounts;
}

// In order of length. What is rounded off or was not kept goes to the shorter context.
std::vector<Node> trie_of(const Counted& counted) {
  const auto& [by_token, total, rarities] = counted;
  const Kept root{.total = total, .children = static_cast<uint32_t>(by_token.size())};
  std::vector<const Kept*> all = {&root};
  std::vector<size_t> ends;  // of each length
  for (int level = 0; level < kHighestOrder; ++level) {
    ends.push_back(all.size());
    for (const Levels& levels : by_token) {
      for (const Kept& kept : levels.at(level)) all.push_back(&kept);
    }
  }
  std::vector<Node> nodes(all.size() + 1, {.first_child = static_cast<uint32_t>(all.size())});
  size_t parent = 0;
  uint32_t child = 1;
  for (int level = 0; level < kHighestOrder; ++level) {
    const std::array<float, 4> discounts = discounts_for(rarities.at(level));
    for (; parent < ends[level]; ++parent) {
      nodes[parent].first_child = child;
      double left = 1;
      for (const uint32_t end = child + all[parent]->children; child < end; ++child) {
        const uint32_t count = all[child]->count;
        const float own = (static_cast<float>(count) - discounts.at(std::min(count, 3U))) /
                          static_cast<float>(std::max(all[parent]->total, 1U));
        nodes[child].token = all[child]->token;
        nodes[child].own = std::bit_cast<uint32_t>(own) >> 16U;
        left -= nodes[child].probability();
      }
      nodes[parent].backoff = static_cast<float>(std::max(left, 1e-9));
    }
  }
  return nodes;
}

// False if too many n-grams would be kept.
bool count_groups(const Groups& groups, const CountSettings& settings, int threads, Counted& all) {
  const int64_t vocab = std::ssize(groups.starts) - 1;
  all = {std::vector<Levels>(vocab)};
  std::vector counters(threads, Counter(settings));
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> kept = 0;
  std::atomic<uint32_t> total = 0;
  on_threads(threads, [&](int part) {
    for (int64_t token = next++; token < vocab && kept <= settings.most_ngrams; token = next++) {
      const std::span places(groups.places.get() + groups.starts[token],
                             groups.places.get() + groups.starts[token + 1]);
      total += counters[part].count(places, token, 1, all.by_token[token]);
      for (const std::vector<Kept>& level : std::span(all.by_token[token]).subspan(1))
        kept += std::ssize(level);
    }
  });
  all.total = total;
  for (const Counter& counter : counters) {
    for (int level = 0; level < kHighestOrder; ++level) {
      std::ranges::transform(all.rarities.at(level), counter.rarities.at(level),
                             all.rarities.at(level).begin(), std::plus());
    }
  }
  return kept <= settings.most_ngrams;
}

}  // namespace

NgramTable count_ngrams(const TokenFile& text, int64_t vocab, TokenId start, CountSettings settings,
                        int threads) {
  Groups groups = group_by_token(text, vocab, start, settings.tokens, threads);
  Counted counted;
  while (!count_groups(groups, settings, threads, counted)) settings.least *= 2;
  groups = {};
  const std::vector<Node> nodes = trie_of(counted);
  counted = {};
  return {nodes, vocab, settings.order};
}

}  // namespace headway
