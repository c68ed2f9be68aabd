// Beam search for one sequence, apart from any model. It follows Tensor2Tensor's: as many finished
// hypotheses are kept as live ones, and it stops when no live one can enter the best.
#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "tokenize/tokenizer.h"

namespace headway {

struct BeamOptions {
  int width = 4;       // 1 is greedy
  double alpha = 0.6;  // a score is log P / ((5 + length) / 6) ^ alpha
  int best = 1;        // how many results are wanted; at most `width`

  bool operator==(const BeamOptions&) const = default;
};

// What one output may be.
struct Constraint {
  TokenId end = 0;
  int64_t limit = 0;  // on its tokens, with the end
  // Given the tokens so far, changes the next one's log-probabilities; -inf rules a token out.
  std::function<void(std::span<const TokenId>, std::span<float>)> restrict {};
  // An output's score pays so many nats for each token that it has fewer than `usual_length`.
  double usual_length = 0;
  double shortness_cost = 0;
};

struct Hypothesis {
  std::vector<TokenId> tokens{};  // without the end
  double log_probability = -HUGE_VAL;
  double score = -HUGE_VAL;
  bool ended = false;  // or else it was cut at the limit
};

// A slot now holds a descendant of another's hypothesis, and needs its caches from `position` on.
struct CacheCopy {
  int from = 0;
  int to = 0;
  int64_t position = 0;
};

class Beam {
 public:
  Beam(Constraint constraint, const BeamOptions& options);

  [[nodiscard]] bool done() const { return done_; }
  // The token to give the model next, for a slot.
  [[nodiscard]] TokenId last_token(int slot) const;
  // Takes the model's [width, vocab] answer. No slot is both inherited from and overwritten.
  std::vector<CacheCopy> advance(std::span<float> log_probabilities);
  // The best first. None if the constraint and the model left no way.
  [[nodiscard]] std::vector<Hypothesis> results() const;

 private:
  struct Extension {
    double log_probability = 0;
    int slot = 0;
    TokenId token = 0;
  };

  std::vector<Extension> best_extensions(std::span<float> log_probabilities) const;
  std::vector<CacheCopy> assign_slots(const std::vector<Extension>& extensions);
  [[nodiscard]] double penalty(int64_t length) const;

  Constraint constraint_;
  BeamOptions options_;
  std::vector<Hypothesis> slots_;  // an empty one has a log-probability of -inf
  std::vector<Hypothesis> finished_;
  int64_t length_ = 0;
  bool done_ = false;
};

}  // namespace headway
