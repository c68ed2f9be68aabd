// Checks by experiment what the compiler has proved or derived about an architecture.
#pragma once

#include <memory>

#include "arch/lower.h"
#include "backend/workspace.h"

namespace headway {

// Each is a largest change in a logit, relative to the largest logit. The weights are random, and
// none is zero.
struct Probe {
  double from_later_tokens = 0;  // when later tokens change; must be 0
  double from_other_rows = 0;    // when another row of the batch changes; must be 0
  double from_caching = 0;       // between the cached decoder and a full pass; rounding only
  double from_padding = 0;       // when the padding of an encoder's input changes; must be 0
};

// For a graph of two rows, with sources as long as the targets, whose weights are in `workspace`.
// Leaves `from_caching` at 0.
Probe probe_causality(const Graph& graph, Workspace& workspace);

Probe probe_architecture(const Architecture& architecture, int64_t vocab, int64_t context,
                         const std::shared_ptr<Backend>& backend);

}  // namespace headway
