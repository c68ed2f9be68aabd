// Scoring a language model on a text, a window at a time.
#pragma once

#include "model/counts.h"
#include "tasks/text/token_dataset.h"

namespace headway {

class WindowScorer final : public TokenScorer {
 public:
  // A model with a memory reads one window at a time, in order.
  WindowScorer(const Model& model, Workspace& workspace, int64_t rows, const TokenFile& text = {},
               int64_t window = 0);

  // Every token is scored once; the first follows the model's start token.
  std::optional<Score> score(const ScoreOptions& options) override;
  std::optional<Score> score(std::span<const TokenId> text, const ScoreOptions& options);
  // Each text from a fresh start. Short ones of like length share a batch.
  std::vector<Score> score_each(std::span<const std::vector<TokenId>> texts);

  // The gate that mixes the model's counts in, on at most half of the text.
  void fit(const ScoreOptions& options) override;
  [[nodiscard]] double fit_checks() const override;

 private:
  template <typename Tokens>
  class Tally;

  void load_mixture();
  // Calls take(place in the text, the network's loss) in order. False if it was told to stop.
  template <typename Tokens, typename Take>
  bool for_each_loss(const Tokens& text, const ScoreOptions& options, Tally<Tokens>& tally,
                     const Take& take);
  template <typename Tokens>
  std::optional<Score> score_windows(const Tokens& text, const ScoreOptions& options);
  void score_rows(std::span<const std::vector<TokenId>> texts, std::span<const size_t> chosen,
                  std::span<Score> scores);
  // Itself, unless the sample would not fill half a batch.
  WindowScorer& sized_for(const ScoreOptions& options);
  WindowScorer& with_shape(int64_t rows, int64_t window);

  TokenFile text_;
  std::optional<Mixture> mixture_;
  States states_{plans().back()->graph};
  std::map<std::pair<int64_t, int64_t>, std::unique_ptr<WindowScorer>> others_;  // by shape
};

}  // namespace headway
