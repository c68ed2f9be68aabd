#include "tokenize/imported/pair_merger.h"

#include <queue>

#include "base/fail.h"

namespace headway {
namespace {

uint64_t key_of_merge(TokenId left, TokenId right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32U | static_cast<uint32_t>(right);
}

}  // namespace

PairMerger::PairMerger(const Vocabulary& vocabulary, const TokenIndex& index) {
  merges_.reserve(vocabulary.merges.size());
  const std::span<const std::string> tokens = vocabulary.own_tokens();
  std::string both;
  TokenId id = -1;
  for (const auto& [left, right] : vocabulary.merges) {
    both.assign(vocabulary.tokens[left]).append(vocabulary.tokens[right]);
    // Tokens mostly stand in the order of their merges, and to look there first saves much time.
    id = id + 1 < std::ssize(tokens) && tokens[id + 1] == both ? id + 1 : index.find(both);
    if (id < 0) refuse("it merges two tokens into '{}', which is none", both);
    merges_.emplace(key_of_merge(left, right), Merged{merges_.size(), id});
  }
}

// A heap keeps a word of a million bytes from taking quadratic time.
void PairMerger::merge(std::vector<Part>& word, const TakeToken& take) const {
  for (size_t i = 0; i < word.size(); ++i) {
    word[i].previous = i - 1;
    word[i].next = i + 1;
  }
  const auto merge_at = [&](size_t at) {
    return at >= word.size() || word[at].next == word.size()
               ? merges_.end()
               : merges_.find(key_of_merge(word[at].id, word[word[at].next].id));
  };
  using Candidate = std::pair<size_t, size_t>;  // a rank and a place
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](size_t at) {
    if (const auto found = merge_at(at); found != merges_.end())
      candidates.emplace(found->second.rank, at);
  };
  for (size_t i = 0; i < word.size(); ++i) consider(i);
  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    const auto found = merge_at(at);
    if (found == merges_.end() || found->second.rank != rank) continue;
    Part& right = word[word[at].next];
    right.id = -1;
    word[at].id = found->second.id;
    word[at].extent.end = right.extent.end;
    word[at].next = right.next;
    if (right.next < word.size()) word[right.next].previous = at;
    consider(word[at].previous);
    consider(at);
  }
  for (size_t i = 0; i < word.size(); i = word[i].next) take(word[i].id, word[i].extent);
  word.clear();
}

}  // namespace headway
