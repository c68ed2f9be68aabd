// Primer's branching, with the branches along the head axis, and its repair of mismatched shapes.
#pragma once

#include "graph/graph.h"

namespace headway {

constexpr int64_t kMostBranches = 64;

inline bool is_activation(Tensor x) { return x.shape().roles[kBatch] == Role::batch; }

// [B, T, H, C] to [B, T, H * count, C], with each head repeated.
Tensor fan_out(Tensor x, int64_t count);

// Joins neighbouring heads along channels until `heads` are left.
Tensor join_heads(Tensor x, int64_t heads);

// `x` with its heads regrouped, and its channels cut or padded with zeros, until it broadcasts with
// `like`, or `exactly` has its heads and channels.
Tensor fit(Tensor x, const Shape& like, bool exactly);

}  // namespace headway
