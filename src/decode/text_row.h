// One text in a language model's engine: which of its tokens the context holds, and the counts that
// are mixed into the model's answers.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "decode/engine.h"
#include "model/counts.h"

namespace headway {

class TextRow {
 public:
  // The engine has a batch of 1.
  explicit TextRow(std::shared_ptr<Engine> engine);

  // From now on its logits are log-probabilities, with the model's counts mixed in if it has any.
  // The weights have to be there.
  void use_counts(const Model& model);

  [[nodiscard]] const Graph& graph() const { return row_.engine().graph(); }

  // Takes one or more tokens, and gives the logits for the token after them. When the context is
  // full, it goes into the memory if the model has one; otherwise the row starts again from its
  // later half.
  std::span<const float> feed(std::span<const TokenId> tokens);

  // `feed` in parts, so that several rows can share each reading of the weights: `take` the
  // tokens, and `advance` until it `has_logits`.
  void take(std::span<const TokenId> tokens);
  // Each reads a chunk of what it has taken, and its last token if only that is then left. They
  // must be of one engine.
  static void advance(std::span<TextRow* const> all);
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

  // The log-probability of each continuation, from a fresh start. The prompt is read only once, and
  // together with all but the last token of any continuation it must fit the context.
  std::vector<float> likelihoods(std::span<const TokenId> prompt,
                                 const std::vector<std::vector<TokenId>>& continuations);

 private:
  [[nodiscard]] int64_t unread() const { return std::ssize(window_) - cached_; }
  [[nodiscard]] Pass next_pass() const;
  // They follow those that are cached.
  void give(Pass pass, std::span<const TokenId> tokens);
  void run(Pass pass, std::span<const TokenId> tokens);
  // Each of the `rows` reads as many of its tokens as that pass takes. A chunk leaves the last.
  static void read_together(Pass pass, std::span<TextRow* const> rows);
  // Shows the mixture the states that `pass` gave for the `tokens` that it last read.
  void observe(Pass pass, int64_t tokens);
  void drop(int64_t tokens);
  // Moves one segment into the memory if the window is too long. False if it still is.
  bool get_ready();

  Rows row_;
  int64_t context_;
  int64_t chunk_;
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
