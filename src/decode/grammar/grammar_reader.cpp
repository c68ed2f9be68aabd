#include "decode/grammar/grammar_reader.h"

#include <set>

#include "base/fail.h"

namespace headway {
namespace {

constexpr size_t kMostWays = 50'000;
// A place's table of steps takes the room of so many ways.
constexpr size_t kWaysInATable = 64;
// Beyond the first, what is kept is forgotten between tokens. The second is reached within one.
constexpr size_t kUsualKeptWays = 1U << 18U;
constexpr size_t kMostKeptWays = 1U << 22U;

}  // namespace

GrammarReader::GrammarReader(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)) {
  place_ = place_of({{grammar_->start, 0}});
  if (place_ == kRefused) refuse("no JSON fits the schema");
}

int GrammarReader::place_of(std::vector<Way> ways) {
  std::set<Way> seen;
  std::set<Way> reached;
  while (!ways.empty()) {
    const Way way = ways.back();
    ways.pop_back();
    if (!seen.insert(way).second) continue;
    if (seen.size() > kMostWays || kept_ways_ > kMostKeptWays)
      refuse("the schema has too many choices at one place, or refers to itself without nesting");
    const auto [number, stack] = way;
    const Grammar::State& state = (*grammar_)[number];
    if (way == kFinished || state.after_byte != Grammar::kNone) {
      reached.insert(way);
    } else if (number == Grammar::kEnd) {
      ways.push_back(stacks_[stack]);
    } else if (state.rule != Grammar::kNone) {
      const auto [deeper, is_new] =
          stack_numbers_.emplace(Way{state.after_rule, stack}, static_cast<int>(stacks_.size()));
      if (is_new) stacks_.push_back(deeper->first);
      ways.emplace_back(state.rule, deeper->second);
    }
    for (const int choice : state.choices) ways.emplace_back(choice, stack);
  }
  if (reached.empty()) return kRefused;
  ways.assign(reached.begin(), reached.end());
  const auto [known, is_new] = place_numbers_.emplace(ways, static_cast<int>(places_.size()));
  if (is_new) {
    kept_ways_ += ways.size() + kWaysInATable;
    places_.emplace_back().ways = std::move(ways);
    places_.back().next.fill(kUnknown);
  }
  return known->second;
}

int GrammarReader::step(int place, uint8_t byte) {
  std::vector<Way> moved;
  for (const auto& [number, stack] : places_[place].ways) {
    const Grammar::State& state = (*grammar_)[number];
    if (state.after_byte != Grammar::kNone && byte >= state.lowest && byte <= state.highest)
      moved.emplace_back(state.after_byte, stack);
  }
  const int next = place_of(std::move(moved));
  places_[place].next[byte] = next;
  return next;
}

int GrammarReader::after(std::string_view bytes) {
  int place = place_;
  for (size_t i = 0; i < bytes.size() && place != kRefused; ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    const int known = places_[place].next[byte];
    place = known == kUnknown ? step(place, byte) : known;
  }
  return place;
}

void GrammarReader::read(std::string_view bytes) {
  place_ = after(bytes);
  if (kept_ways_ < kUsualKeptWays) return;
  std::vector<Way> ways = std::move(places_[place_].ways);
  places_.clear();
  place_numbers_.clear();
  kept_ways_ = 0;
  place_ = place_of(std::move(ways));
}

}  // namespace headway
