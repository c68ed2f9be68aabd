// The rows of chats that a model can take, and the batches that a run makes of them.
#pragma once

#include "data/packed_rows.h"
#include "tasks/dataset.h"

namespace headway {

constexpr int64_t kUsualRowTokens = 512;  // enough for products to run at full speed

class RowShapes {
 public:
  // Keeps a reference to `model`.
  RowShapes(const Model& model, int64_t row_tokens);

  [[nodiscard]] bool packs() const { return size_.usual > 0; }
  [[nodiscard]] const RowSize& size() const { return size_; }
  [[nodiscard]] Sizes sizes(int64_t rows, int64_t tokens) const;

 private:
  const Model& model_;
  RowSize size_;
  bool shortens_ = true;  // or else some layer needs every row to fill the context
};

int64_t count_tokens(std::span<const PackedRow> rows);

// Keeps references to `examples` and `model`.
std::unique_ptr<Batches> make_chat_batches(const std::vector<TokenPair>& examples,
                                           const Model& model, const Recipe& recipe, int ranks);

}  // namespace headway
