// A network's prediction, mixed with those of n-gram tables and of the document so far. Each expert
// is a distribution, and the weights never see the next token, so the mixture adds up to 1.
#pragma once

#include <memory>

#include "data/counts/document_cache.h"
#include "data/counts/gate.h"
#include "data/counts/ngram_table.h"
#include "data/counts/state_cache.h"

namespace headway {

struct Counts {
  // Of the model's own text, and then of its parent's.
  std::vector<std::shared_ptr<const NgramTable>> tables{};
  int64_t cache_tokens = 0;
};

constexpr size_t kMostTables = 2;
constexpr int64_t kMostStates = 2048;

class Mixture {
 public:
  // After the token `end_of_document` it remembers nothing else.
  Mixture(Counts counts, int64_t vocab, TokenId end_of_document);

  void reset();
  void add(TokenId token);
  void add(std::span<const TokenId> tokens) {
    for (const TokenId token : tokens) add(token);
  }

  // The network's `final` state, if it has one, once it had read all but the last `behind` tokens.
  void observe(std::span<const float> state, int64_t behind = 0);

  // If `next` comes, to which the network gave `probability`.
  GateExample example(TokenId next, float probability);
  // Turns the network's logits into the mixture's log-probabilities. Nothing is copied from the
  // last `ignored` tokens.
  void mix(std::span<float> logits, int64_t ignored = 0);

  std::vector<float> gate = std::vector<float>(kGateSize);

 private:
  struct Vote {
    TokenId token = 0;
    float weight = 0;
  };

  // The tokens in the last `length`, each weighed by its rarity.
  struct Window {
    int64_t length = 0;
    std::vector<int32_t> counts{};
    int64_t total = 0;
  };

  GateInput consult(int64_t ignored);
  void consult_tables(GateInput& input);
  void consult_cache(GateInput& input, int64_t ignored);
  void consult_states(GateInput& input, int64_t ignored);
  [[nodiscard]] float surprise(TokenId token) const;

  Counts counts_;
  TokenId end_;
  int64_t length_ = 0;  // of the document so far
  DocumentCache cache_;
  StateCache states_;
  std::vector<int32_t> rarity_;  // of each token in the first table, from 1 to 1,000
  std::array<Window, 2> windows_;
  std::array<float, 4> record_{};  // how often the cache has lately been right

  // Of the latest `consult`.
  std::array<NgramTable::Context, kMostTables> contexts_{};
  std::array<std::vector<Vote>, DocumentCache::kLengths.size() + 3> votes_;
  std::vector<DocumentCache::Occurrence> found_;
  std::vector<StateCache::Match> alike_;
};

// In nats.
double mixed_loss(std::span<const float> gate, const GateExample& example);

}  // namespace headway
