#include "data/counts/mixture.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace headway {
namespace {
// Where each kind of expert starts, after the network.
constexpr size_t kTables = 1;
constexpr size_t kLongestNgram = kTables + kMostTables;  // without its shorter contexts
constexpr size_t kWindows = kLongestNgram + 1;
constexpr size_t kVotes = kWindows + 2;
// Among the votes, after one for each of the cache's lengths.
constexpr size_t kMatchVote = DocumentCache::kLengths.size();
constexpr size_t kStateVotes = kMatchVote + 1;  // a broad one and a sharp one
static_assert(kVotes + kStateVotes + 2 == kExperts);

constexpr std::array<int64_t, 2> kWindowLengths = {256, 4096};
constexpr size_t kMostOccurrences = 24;  // of a context, that get a vote
constexpr int kLongestMatch = 32;
constexpr float kLeastProbability = 1e-30F;

float log_of(size_t count) { return std::log(static_cast<float>(count + 1)); }

// Falls as the distance to the power 3/4.
float recency(int32_t distance) {
  const float root = std::sqrt(static_cast<float>(20 + distance));
  return 1 / (root * std::sqrt(root));
}

// Null if it is the empty one, or if what its children keep is too little to divide by.
const NgramTable::Node* longest_of(const NgramTable::Context& context) {
  if (context.size <= 1) return nullptr;
  const NgramTable::Node* const node = context.nodes.at(context.size - 1);
  return 1 - node->backoff >= 1e-4F ? node : nullptr;
}

}  // namespace

Mixture::Mixture(Counts counts, int64_t vocab, TokenId end_of_document)
    : counts_(std::move(counts)),
      end_(end_of_document),
      cache_(counts_.cache_tokens),
      states_(std::min(counts_.cache_tokens, kMostStates)),
      rarity_(vocab, 1),
      windows_{{{std::min(counts_.cache_tokens, kWindowLengths[0]), std::vector<int32_t>(vocab)},
                {std::min(counts_.cache_tokens, kWindowLengths[1]), std::vector<int32_t>(vocab)}}} {
  if (counts_.tables.empty()) return;
  const NgramTable& table = *counts_.tables[0];
  const NgramTable::Context none = table.context_after({});
  for (TokenId token = 0; token < vocab; ++token)
    rarity_[token] += static_cast<int32_t>(1000 / (1 + 2000 * table.probability(none, token)));
}

void Mixture::reset() {
  const std::span<const TokenId> text = cache_.text();
  for (Window& window : windows_) {
    for (const TokenId token : text.last(std::min(window.length, std::ssize(text))))
      window.counts[token] = 0;
    window.total = 0;
  }
  length_ = 0;
  cache_.clear();
  states_.clear();
  record_ = {};
}

void Mixture::add(TokenId token) {
  if (token == end_) reset();
  cache_.find(1, 1, found_);
  const float is_right = !found_.empty() && found_[0].next == token ? 1 : 0;
  record_[0] += 0.3F * (is_right - record_[0]);
  record_[1] += 0.03F * (is_right - record_[1]);
  if (!found_.empty()) record_[2] += 0.05F * (is_right - record_[2]);
  record_[3] += 0.01F * ((windows_[0].counts[token] > 0 ? 1.0F : 0.0F) - record_[3]);

  const std::span<const TokenId> text = cache_.text();
  for (Window& window : windows_) {
    if (window.length == 0) continue;
    if (std::ssize(text) >= window.length) {
      const TokenId oldest = text[text.size() - window.length];
      --window.counts[oldest];
      window.total -= rarity_[oldest];
    }
    ++window.counts[token];
    window.total += rarity_[token];
  }
  cache_.add(token);
  ++length_;
}

void Mixture::observe(std::span<const float> state, int64_t behind) {
  if (!state.empty() && behind < length_) states_.add(length_ - behind, state);
}

// To the first table, in units that suit the gate.
float Mixture::surprise(TokenId token) const {
  if (counts_.tables.empty()) return 0;
  return -std::log(counts_.tables[0]->probability(contexts_[0], token) + kLeastProbability) / 4 - 1;
}

// The gate's inputs are 1, then 11 from the tables, 36 from the cache and 4 from the states. They
// are part of the stored format, and are scaled to lie around -1 to 1.
void Mixture::consult_tables(GateInput& input) {
  for (size_t i = 0; i < counts_.tables.size(); ++i) {
    contexts_.at(i) = counts_.tables[i]->context_after(cache_.text());
    input.prior.at(kTables + i) = -0.7F;
  }
  const std::span features = std::span(input.features).subspan(1);
  if (counts_.tables.size() > 1) {
    features[0] = static_cast<float>(contexts_[1].size) / 2 - 1;
    features[1] = 1 - contexts_[1].nodes.at(contexts_[1].size - 1)->backoff;
  }
  if (counts_.tables.empty()) return;
  const NgramTable::Context& own = contexts_[0];
  for (size_t length = 1; std::cmp_less(length, own.size); ++length) {
    const NgramTable::Node& node = *own.nodes.at(length);
    features[2 * length] = -std::log(node.backoff) / 2;
    features[2 * length + 1] = log_of(counts_.tables[0]->children(node).size()) / 4;
  }
  if (longest_of(own) != nullptr) input.prior[kLongestNgram] = -4;
  if (!cache_.text().empty())
    features[10] = static_cast<float>(rarity_[cache_.text().back()]) / 500 - 1;
}

void Mixture::consult_cache(GateInput& input, int64_t ignored) {
  std::span<float> features = std::span(input.features).subspan(12);
  const auto note = [&](std::initializer_list<float> values) {
    std::ranges::copy(values, features.begin());
    features = features.subspan(values.size());
  };
  note({2 * record_[0], 2 * record_[1], 2 * record_[2], 2 * record_[3] - 1,
        std::min(log_of(cache_.text().size()) / 4, 2.0F) - 2});
  for (size_t i = 0; i < windows_.size(); ++i) {
    if (windows_.at(i).total > 0) input.prior.at(kWindows + i) = -4;
  }
  DocumentCache::Occurrence longest;
  int longest_length = 0;
  for (size_t i = 0; i < DocumentCache::kLengths.size(); ++i) {
    cache_.find(i, kMostOccurrences, found_, ignored);
    if (found_.empty()) break;
    std::vector<Vote>& votes = votes_.at(i);
    float total = 0;
    float agreeing = 0;
    for (const DocumentCache::Occurrence& one : found_) {
      const Vote& vote = votes.emplace_back(Vote{one.next, recency(one.distance)});
      total += vote.weight;
      agreeing += one.next == found_[0].next ? vote.weight : 0;
      if (i + 1 < DocumentCache::kLengths.size()) continue;
      if (const int length = cache_.match_length(one, kLongestMatch); length > longest_length) {
        longest = one;
        longest_length = length;
      }
    }
    if (i + 1 < DocumentCache::kLengths.size()) {
      longest = found_[0];
      longest_length = DocumentCache::kLengths.at(i);
    }
    for (Vote& vote : votes) vote.weight /= total;
    input.prior.at(kVotes + i) = 0.5F * static_cast<float>(i) - 3;
    note({1, log_of(found_.size() - 1) / 2, 2 * agreeing / total - 1,
          log_of(found_[0].distance) / 3 - 2, surprise(found_[0].next),
          windows_[0].counts[found_[0].next] > 0 ? 0.5F : -0.5F});
  }
  if (longest_length == 0) return;
  votes_[kMatchVote].push_back({longest.next, 1});
  input.prior[kVotes + kMatchVote] = -3;
  features = std::span(input.features).subspan(44);
  note({log_of(longest_length) - 1.5F, surprise(longest.next), log_of(longest.distance) / 3 - 2,
        static_cast<float>(rarity_[longest.next]) / 500 - 1});
}

void Mixture::consult_states(GateInput& input, int64_t ignored) {
  const float cosine = states_.find(length_, ignored, alike_);
  if (alike_.empty()) return;
  float total = 0;
  float squares = 0;
  for (const auto& [distance, weight] : alike_) {
    total += weight;
    squares += weight * weight;
  }
  const auto next_of = [text = cache_.text()](const StateCache::Match& match) {
    return text[text.size() - match.distance];
  };
  const TokenId likeliest = next_of(std::ranges::max(alike_, {}, &StateCache::Match::weight));
  std::vector<Vote>& broad = votes_[kStateVotes];
  std::vector<Vote>& sharp = votes_[kStateVotes + 1];
  broad.resize(alike_.size());
  sharp.resize(alike_.size());
  float agreeing = 0;
  for (size_t i = 0; i < alike_.size(); ++i) {
    const float weight = alike_[i].weight;
    broad[i] = {next_of(alike_[i]), weight * (1 / total)};
    sharp[i] = {broad[i].token, weight * weight * (1 / squares)};
    if (sharp[i].token == likeliest) agreeing += sharp[i].weight;
  }
  input.prior[kVotes + kStateVotes] = input.prior[kVotes + kStateVotes + 1] = -3;
  std::ranges::copy(std::array{4 * std::max(cosine, 0.0F) - 3, 2 * agreeing - 1,
                               std::log(total) / 2 - 1, surprise(likeliest)},
                    input.features.end() - 4);
}

GateInput Mixture::consult(int64_t ignored) {
  GateInput input{.features = {1}};
  std::ranges::fill(std::span(input.prior).subspan(1), -HUGE_VALF);
  for (std::vector<Vote>& votes : votes_) votes.clear();
  consult_tables(input);
  if (counts_.cache_tokens > 0) consult_cache(input, ignored);
  consult_states(input, ignored);
  return input;
}

GateExample Mixture::example(TokenId next, float probability) {
  GateExample example{consult(0), {probability}};
  PerExpert& own = example.probabilities;
  for (size_t i = 0; i < counts_.tables.size(); ++i)
    own.at(kTables + i) = counts_.tables[i]->probability(contexts_.at(i), next);
  if (const NgramTable::Node* const context = longest_of(contexts_[0])) {
    if (const NgramTable::Node* const found = counts_.tables[0]->child(*context, next))
      own[kLongestNgram] = found->probability() / (1 - context->backoff);
  }
  for (size_t i = 0; i < windows_.size(); ++i) {
    const Window& window = windows_.at(i);
    own.at(kWindows + i) = static_cast<float>(window.counts[next] * rarity_[next]) /
                           static_cast<float>(std::max<int64_t>(window.total, 1));
  }
  for (size_t i = 0; i < votes_.size(); ++i) {
    float sum = 0;
    for (const Vote& vote : votes_.at(i)) {
      if (vote.token == next) sum += vote.weight;
    }
    own.at(kVotes + i) = sum;
  }
  return example;
}

void Mixture::mix(std::span<float> logits, int64_t ignored) {
  const PerExpert weights = weigh_experts(gate, consult(ignored));
  const float most = std::ranges::max(logits);
  double total = 0;
  for (float& entry : logits) total += entry = std::exp(entry - most);
  for (float& entry : logits) entry *= weights[0] / static_cast<float>(total);

  for (size_t i = 0; i < counts_.tables.size(); ++i)
    counts_.tables[i]->add_probabilities(contexts_.at(i), weights.at(kTables + i), logits);
  if (const NgramTable::Node* const context = longest_of(contexts_[0])) {
    for (const NgramTable::Node& next : counts_.tables[0]->children(*context))
      logits[next.token] += weights[kLongestNgram] * next.probability() / (1 - context->backoff);
  }
  for (size_t i = 0; i < windows_.size(); ++i) {
    const Window& window = windows_.at(i);
    const float unit =
        weights.at(kWindows + i) / static_cast<float>(std::max<int64_t>(window.total, 1));
    for (size_t token = 0; token < logits.size(); ++token)
      logits[token] += unit * static_cast<float>(window.counts[token] * rarity_[token]);
  }
  for (size_t i = 0; i < votes_.size(); ++i) {
    for (const Vote& vote : votes_.at(i))
      logits[vote.token] += weights.at(kVotes + i) * vote.weight;
  }
  for (float& entry : logits) entry = std::log(entry + kLeastProbability);
}

double mixed_loss(std::span<const float> gate, const GateExample& example) {
  const PerExpert weights = weigh_experts(gate, example.input);
  return -std::log(std::inner_product(weights.begin(), weights.end(), example.probabilities.begin(),
                                      kLeastProbability));
}

}  // namespace headway
