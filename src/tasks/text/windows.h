// Scoring a language model on a text, a window at a time.
#pragma once

#include "tasks/text/token_dataset.h"

namespace headway {

class WindowScorer final : public TokenScorer {
 public:
  // A model with a memory reads one window at a time, in order.
  WindowScorer(const Model& model, Workspace& workspace, int64_t rows, const TokenFile& text = {},
               int64_t window = 0)
      : TokenScorer(model, workspace, rows, text.size(), window), text_(text) {}

  // Every token is scored once; the first follows the model's start token.
  std::optional<Score> score(const ScoreOptions& options) override;
  std::optional<Score> score(std::span<const TokenId> text, const ScoreOptions& options);

 private:
  template <typename Tokens>
  std::optional<Score> score_windows(const Tokens& text, const ScoreOptions& options);

  TokenFile text_;
  std::unique_ptr<WindowScorer> small_;  // for a sample that would not fill half a batch
};

}  // namespace headway
