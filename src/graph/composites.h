// Operations defined in plain primitives. These definitions are their meaning: the reference back
// end runs them as they stand, and a tuned kernel is used only where a graph spells one out
// exactly.
#pragma once

#include "graph/graph.h"

namespace headway {

// The noise for one use of dropout. `key` may be absent when the rate is 0.
struct Dropout {
  double rate = 0;
  Tensor key{};
  int64_t stream = 0;
};

Tensor dropout(Tensor x, const Dropout& noise);

// Along the last axis. A row that is all -inf gives zeros.
Tensor softmax(Tensor x);

// The column of each row's first maximum.
Tensor argmax(Tensor x);

struct AttentionOperands {
  Tensor queries{};  // [B, T, H, d]
  Tensor keys{};     // [B, S, H, d], or with fewer heads, each for a run of the queries' heads
  Tensor values{};   // [B, S, H, e]
  Tensor first{};    // [B or 1, T or 1, 1, 1]: the first key that each query sees
  Tensor last{};     // and the last
  double scale = 1;
  Tensor bias{};  // optional; broadcasts to [B, T, H, S]
  Dropout dropout{};
  // Optional, for Transformer-XL's term: a key r steps before `last` also scores
  // distance_queries . distance_keys[S - 1 - r].
  Tensor distance_queries{};  // [B, T, H, d]
  Tensor distance_keys{};     // [B or 1, S, H, d]
};

Tensor attention(const AttentionOperands& operands);

// For each row: logsumexp(logits) - logits[target] + z_loss * logsumexp(logits)^2, or 0 if the
// target is negative.
Tensor cross_entropy(Tensor logits, Tensor targets, double z_loss = 0);

// `logits` with each row's target replaced by that row's `own`. In a sampled softmax a column
// stands for several tokens, and this puts the true one in its place.
Tensor replace_target(Tensor logits, Tensor targets, Tensor own);

// Row b of the result is row order[b] of `state`; `order` is [B, 1, 1, 1]. Beam search uses this
// to make caches follow their hypotheses.
Tensor reorder_rows(Tensor state, Tensor order);

}  // namespace headway
