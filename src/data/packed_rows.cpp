#include "data/packed_rows.h"

#include <algorithm>
#include <numeric>

#include "base/numbers.h"

namespace headway {
namespace {

// How many of the next pieces are tried, to fill a row.
constexpr size_t kLookahead = 64;

int64_t shared_tokens(std::span<const TokenId> a, std::span<const TokenId> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

std::span<const TokenId> prompt_of(const TokenPair& example) {
  const auto first = std::ranges::find_if(example.target, [](TokenId id) { return id >= 0; });
  return std::span(example.source).first(first - example.target.begin());
}

PrefixGroups group_by_prefix(std::span<const std::span<const TokenId>> prompts) {
  constexpr int64_t kFewestShared = 16;
  std::vector<int64_t> order(prompts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(prompts[a], prompts[b]);
  });
  PrefixGroups found{shared_tokens(prompts[order.front()], prompts[order.back()])};
  std::span<const TokenId> previous;
  for (const int64_t i : order) {
    const int64_t own = std::ssize(prompts[i]) - found.common;
    if (shared_tokens(previous, prompts[i]) - found.common < std::max(kFewestShared, own / 4))
      found.groups.emplace_back();
    found.groups.back().push_back(i);
    previous = prompts[i];
  }
  return found;
}

int64_t RowSize::padded(int64_t tokens) const {
  return std::min(round_up(padded_length(tokens), 16), most);
}

int64_t RowSize::room(int64_t first) const { return padded(std::max(usual, first + usual / 4)); }

RowPacker::RowPacker(const std::vector<TokenPair>& examples, RowSize size)
    : examples_(examples), size_(size), prompts_(examples.size()), places_(examples.size()) {
  std::ranges::transform(examples, prompts_.begin(), prompt_of);
  grouped_ = group_by_prefix(prompts_);
  int64_t place = 0;
  for (const std::vector<int64_t>& group : grouped_.groups) {
    for (const int64_t example : group) places_[example] = place++;
  }
}

int64_t RowPacker::added_tokens(const PackedRow& row, int64_t example) const {
  const auto next = std::ranges::lower_bound(row.members, places_[example], {},
                                             [&](int64_t i) { return places_[i]; });
  const auto shared = [&](int64_t other) {
    return shared_tokens(prompts_[example], prompts_[other]);
  };
  return length_of(example) - std::max(next == row.members.begin() ? 0 : shared(*(next - 1)),
                                       next == row.members.end() ? 0 : shared(*next));
}

void RowPacker::add(PackedRow& row, int64_t example) const {
  row.tokens += added_tokens(row, example);
  row.members.insert(std::ranges::lower_bound(row.members, places_[example], {},
                                              [&](int64_t i) { return places_[i]; }),
                     example);
}

// Into pieces that each fit a row, shuffled.
std::vector<PackedRow> RowPacker::cut_groups(uint64_t key) const {
  std::vector<PackedRow> pieces;
  for (std::vector<int64_t> group : grouped_.groups) {
    std::ranges::sort(group, {}, [&](int64_t example) { return fold_in(key, example); });
    int64_t room = 0;
    for (const int64_t example : group) {
      if (room == 0 || pieces.back().tokens + added_tokens(pieces.back(), example) > room) {
        pieces.emplace_back();
        room = size_.usual > 0 ? size_.room(length_of(example)) : 0;
      }
      add(pieces.back(), example);
    }
  }
  std::ranges::sort(pieces, {},
                    [&](const PackedRow& piece) { return fold_in(~key, piece.members[0]); });
  return pieces;
}

std::vector<PackedRow> RowPacker::deal(uint64_t key) const {
  std::vector<PackedRow> waiting = cut_groups(key);
  if (size_.usual == 0) return waiting;
  std::vector<PackedRow> rows;
  while (!waiting.empty()) {
    PackedRow& row = rows.emplace_back(std::move(waiting.back()));
    waiting.pop_back();
    const int64_t room = std::max(size_.room(length_of(row.members[0])), size_.padded(row.tokens));
    // The largest piece that still fits, again and again.
    const auto merit = [&](const PackedRow& piece) {
      return row.tokens + piece.tokens - grouped_.common <= room ? piece.tokens : 0;
    };
    while (!waiting.empty()) {
      const auto near =
          waiting.end() - static_cast<ptrdiff_t>(std::min(kLookahead, waiting.size()));
      const auto best = std::ranges::max_element(near, waiting.end(), {}, merit);
      if (merit(*best) == 0) break;
      for (const int64_t example : best->members) add(row, example);
      waiting.erase(best);
    }
  }
  std::ranges::sort(rows, {},
                    [&](const PackedRow& row) { return fold_in(key + 1, row.members[0]); });
  return rows;
}

void RowPacker::fill(std::span<const PackedRow> rows, Batch& batch) const {
  const size_t count = batch.source_lengths.size();
  const size_t width = batch.tokens.size() / count;
  std::ranges::fill(batch.tokens, 0);
  std::ranges::fill(batch.targets, -1);
  batch.positions.assign(batch.tokens.size(), 0);
  batch.roots.resize(batch.tokens.size());
  for (size_t i = 0; i < batch.roots.size(); ++i) batch.roots[i] = static_cast<float>(i % width);
  batch.last_descendants = batch.roots;  // padding sees only itself
  for (size_t row = 0; row < std::min(count, rows.size()); ++row) {
    const size_t start = row * width;
    size_t next = 0;
    std::vector<size_t> path;  // the places of the latest example's tokens
    std::span<const TokenId> previous;
    for (const int64_t member : rows[row].members) {
      const auto& [source, target] = examples_[member];
      path.resize(shared_tokens(previous, prompts_[member]));
      for (size_t position = path.size(); position < source.size(); ++position, ++next) {
        path.push_back(next);
        batch.tokens[start + next] = source[position];
        batch.targets[start + next] = target[position];
        batch.positions[start + next] = static_cast<float>(position);
        batch.roots[start + next] = static_cast<float>(path[0]);
      }
      for (const size_t place : path)
        batch.last_descendants[start + place] = static_cast<float>(next - 1);
      previous = prompts_[member];
    }
  }
}

}  // namespace headway
