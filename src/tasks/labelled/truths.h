// What a head's loss reads beside its targets (presets/heads.arch).
#pragma once

#include "tasks/labelled/items.h"

namespace headway::labelled {

class Truths {
 public:
  Truths() = default;
  // For the labels by the model's numbers. With `weighs`, a label counts for more the rarer it is.
  Truths(const Model& model, const LabelledData& data, bool weighs);

  // 0 if the loss reads none.
  [[nodiscard]] size_t width() const {
    return output_ == Output::labels ? weights_.size() : is_of_whole_text(output_) ? 1 : 0;
  }
  // The score, the weight of the item's class, or those of its labels among zeros.
  void write(size_t item, std::span<float> row) const;

  [[nodiscard]] const std::vector<int32_t>& labels_of(size_t item) const { return labels_[item]; }
  // For each label, the logarithm of its weight: about how far that raises its logit.
  [[nodiscard]] std::vector<float> leanings() const;

 private:
  Output output_ = Output::span;
  std::vector<float> scores_;
  std::vector<std::vector<int32_t>> labels_;
  std::vector<float> weights_;
};

Spread spread_of(const LabelledData& data);

}  // namespace headway::labelled
