// A language model that takes tokens one after another, and keeps in caches what it will need
// again.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "arch/lower.h"
#include "backend/workspace.h"
#include "model/counts.h"

namespace headway {

// For a graph that runs many times on the same weights.
Plan inference_plan(Graph graph, const Workspace& workspace);

class Decoder {
 public:
  // `sizes` has a batch of 1. Refuses a model that does not fit in memory. The caller fills in the
  // weights of `graph()`. A prompt is read `chunk` tokens at a time. Keeps a reference to
  // `workspace`.
  Decoder(const Architecture& architecture, const Sizes& sizes, Workspace& workspace,
          int64_t chunk = 24);

  // From now on its logits are log-probabilities, with the model's counts mixed in if it has any.
  // The weights have to be there.
  void use_counts(const Model& model);

  [[nodiscard]] const Graph& graph() const { return graph_; }

  // Takes one or more tokens, and gives the logits for the token after them. When the context is
  // full, it goes into the memory if the model has one; otherwise the decoder starts again from its
  // later half.
  std::span<const float> feed(std::span<const TokenId> tokens);

  // `feed` in parts, so that several decoders can share each reading of the weights: `take` the
  // tokens, and `advance` until it `has_logits`.
  void take(std::span<const TokenId> tokens);
  // Each reads a chunk of what it has taken, and its last token if only that is then left. They
  // must be of one model and back end, with the same chunk and with caches of their own.
  static void advance(std::span<Decoder* const> all);
  [[nodiscard]] bool has_logits() const { return unread() == 0; }
  // They last until the next call. A model with a cache copies nothing from the last `ignored`
  // tokens.
  std::span<const float> logits(int64_t ignored = 0);

  void reset();
  // `reset` and `take`, except that it keeps what it has `known` of the prompt.
  void start(std::span<const TokenId> prompt);
  // How many of the first tokens its caches hold already. Only whole chunks count, read just as a
  // fresh start would read them, so that no bit depends on what came before.
  [[nodiscard]] int64_t known(std::span<const TokenId> prompt) const;
  // The most that it could know of any.
  [[nodiscard]] int64_t kept() const { return known(window_); }

  // Does now what would delay the first token, such as laying out the weights, once they are there.
  void warm_up();

  // The log-probability of each continuation, from a fresh start. The prompt is read only once, and
  // together with all but the last token of any continuation it must fit the context.
  std::vector<float> likelihoods(std::span<const TokenId> prompt,
                                 const std::vector<std::vector<TokenId>>& continuations);

 private:
  void write(Program& program, std::span<const TokenId> tokens) const;
  void run(Program& program, std::span<const TokenId> tokens) const;
  [[nodiscard]] int64_t unread() const { return std::ssize(window_) - cached_; }
  // Gives the program that will read them.
  Executable* queue(Program& program, int64_t tokens);
  // Shows the mixture the states that `program` gave for the `tokens` that it last read.
  void observe(const Program& program, int64_t rows, int64_t tokens);
  void drop(int64_t tokens);
  // Moves one segment into the memory if the window is too long. False if it still is.
  bool get_ready();

  Workspace& workspace_;
  Graph graph_;
  Graph per_token_;  // what `prepare_` leaves to do
  int64_t context_;
  int64_t chunk_;
  Program prepare_;  // what is the same for every token of a segment
  Program prefill_;  // `chunk_` tokens at once, and no logits
  Program step_;
  Program remember_;                // a full pass that only moves a segment into the memory
  std::optional<Program> scoring_;  // a few tokens at once, with their logits
  bool prepared_ = false;
  int64_t past_ = 0;             // tokens before the window that the memory has seen
  std::vector<TokenId> window_;  // the tokens in the context
  int64_t cached_ = 0;           // how many of them the caches hold
  int64_t chunked_ = 0;          // and how many of those were read in whole chunks, from the first
  std::vector<float> logits_;
  std::optional<Mixture> mixture_;
  States states_;
  std::vector<float> mixed_;
};

}  // namespace headway
