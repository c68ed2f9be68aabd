#include "tasks/labelled/truths.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace headway::labelled {

Truths::Truths(const Model& model, const LabelledData& data, bool weighs)
    : output_(data.columns.output), weights_(names_in(model, kLabels).size(), 1) {
  const std::vector<int32_t> numbers =
      match_labels(data, names_in(model, kLabels), "that the model learned");
  std::map<std::string_view, int32_t> by_name;
  for (size_t i = 0; i < numbers.size(); ++i) by_name[data.labels[i]] = numbers[i];
  for (const Item& item : data.items) {
    scores_.push_back(static_cast<float>(item.score));
    std::vector<int32_t>& own = labels_.emplace_back();
    for (size_t i = 0; i < item.truths.size() && !by_name.empty(); ++i)
      own.push_back(by_name.at(item.truths[i]));
  }
  if (!weighs) return;

  // Half way to equal shares. All the way, a few examples would have most of the say.
  const std::vector<int64_t> counts = count_labels(data);
  const auto items = static_cast<double>(data.items.size());
  double roots = 0;
  for (const int64_t count : counts) roots += std::sqrt(count);
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    const auto count = static_cast<double>(counts[i]);
    weights_[numbers[i]] =
        static_cast<float>(output_ == Output::labels ? std::sqrt(std::max(items / count - 1, 1.0))
                                                     : items / roots / std::sqrt(count));
  }
}

void Truths::write(size_t item, std::span<float> row) const {
  std::ranges::fill(row, output_ == Output::score ? scores_[item] : 0);
  for (const int32_t label : labels_[item])
    row[output_ == Output::labels ? label : 0] = weights_[label];
}

std::vector<float> Truths::leanings() const {
  std::vector<float> logarithms(weights_.size());
  std::ranges::transform(weights_, logarithms.begin(),
                         [](float weight) { return std::log(weight); });
  return logarithms;
}

Spread spread_of(const LabelledData& data) {
  const auto count = static_cast<double>(data.items.size());
  double mean = 0;
  double squares = 0;
  for (const Item& item : data.items) mean += item.score / count;
  for (const Item& item : data.items) squares += (item.score - mean) * (item.score - mean);
  return {mean, squares > 0 ? std::sqrt(squares / count) : 1};
}

}  // namespace headway::labelled
