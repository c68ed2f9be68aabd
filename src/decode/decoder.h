// A language model that takes tokens one after another, and keeps in caches what it will need
// again.
#pragma once

#include <span>
#include <vector>

#include "arch/lower.h"
#include "backend/workspace.h"
#include "text/tokenizer.h"

namespace headway {

class Decoder {
 public:
  // Refuses a model that does not fit in memory. The caller fills in the weights of `graph()`.
  Decoder(const Architecture& architecture, int64_t vocab, int64_t context, Workspace& workspace);

  [[nodiscard]] const Graph& graph() const { return graph_; }

  // Takes one or more tokens, and gives the logits for the token after them. When the context is
  // full, the decoder starts again from its later half.
  std::span<const float> feed(std::span<const TokenId> tokens);

  void reset();

 private:
  void run(Program& program, std::span<const TokenId> tokens);

  Graph graph_;
  int64_t context_;
  int64_t chunk_;
  Program prefill_;  // `chunk_` tokens at once, and no logits
  Program step_;
  std::vector<TokenId> window_;  // the tokens in the context
  int64_t cached_ = 0;           // how many of them the caches hold
  std::vector<float> logits_;
};

}  // namespace headway
