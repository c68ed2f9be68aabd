// From an architecture to a graph.
#pragma once

#include <map>
#include <string>

#include "arch/architecture.h"
#include "graph/graph.h"

namespace headway {

struct Sizes {
  int64_t vocab = 0;
  int64_t context = 0;
  int64_t batch = 1;
};

enum class Mode : uint8_t { training, inference };

// A lowered graph's data. Tokens and targets are [B, T, 1, 1]; the key is graph/noise.h's.
// The names of parameters never start with '@', so these cannot clash with them.
constexpr const char* kTokensInput = "@tokens";
constexpr const char* kTargetsInput = "@targets";
constexpr const char* kNoiseKeyInput = "@noise";
// Its outputs: [B, T, 1, vocab] and [B, T, 1, 1].
constexpr const char* kLogitsOutput = "@logits";
constexpr const char* kLossOutput = "@loss";

// The graph is proved causal. For training, its loss is the architecture's `loss` if there is one;
// otherwise it is the plain cross-entropy.
Graph lower(const Architecture& architecture, const Sizes& sizes, Mode mode);

// The definitions that come out as plain numbers.
std::map<std::string, double> numeric_settings(const Architecture& architecture,
                                               const Sizes& sizes);

}  // namespace headway
