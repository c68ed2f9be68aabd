// Where a model goes wrong: by label, between labels, and on which examples. It holds no text of
// the examples, as a model's folder keeps it.
#pragma once

#include "tasks/labelled/scores.h"

namespace headway::labelled {

struct LabelScore {
  std::string label;
  int64_t examples = 0;
  int64_t predicted = 0;
  int64_t right = 0;

  // Percentages. NaN if there is nothing to divide by.
  [[nodiscard]] double precision() const;
  [[nodiscard]] double recall() const;
};

struct Confusion {
  std::string truth;
  std::string prediction;
  int64_t count = 0;
};

struct Mistake {
  std::string place;
  uint32_t key = 0;  // see key_of_item
  std::string truth;
  std::string prediction;
  double probability = 0;  // NaN for a score
};

struct Breakdown {
  double majority = 0;  // its score by the metric that matters most
  std::vector<LabelScore> labels{};
  std::vector<Confusion> confusions{};  // of a classifier, the commonest first
  std::vector<Mistake> mistakes{};      // the few that it was surest of, or furthest out on
};

Breakdown break_down(const LabelledData& data, const std::vector<Prediction>& predictions,
                     const std::string& metric);

// By which its texts can be found again in their file.
uint32_t key_of_item(const Item& item);

// A table of the labels, and the commonest confusions. Empty if there are no labels.
std::string describe(const Breakdown& breakdown);

// As one object, whose keys are the fields' names.
std::string to_json(const Breakdown& breakdown);
Breakdown parse_breakdown(const std::string& json);

}  // namespace headway::labelled
