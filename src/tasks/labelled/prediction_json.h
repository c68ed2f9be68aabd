// A prediction as --json and the server give it.
#pragma once

#include "base/json.h"
#include "tasks/labelled/scores.h"

namespace headway::labelled {

inline Json prediction_json(const Model& model, const Prediction& prediction) {
  Json object = {{"prediction", prediction.text}, {"probability", prediction.probability}};
  if (output_of(model) == Output::score) object["score"] = prediction.score;
  if (output_of(model) == Output::labels) object["labels"] = prediction.labels;
  if (prediction.probabilities.empty()) return object;
  // Appended, as an ordered object would search all its keys for each new one.
  Json::object_t by_label;
  for (size_t i = 0; i < prediction.probabilities.size(); ++i)
    by_label.emplace_back(names_in(model, kLabels)[i], prediction.probabilities[i]);
  object["probabilities"] = std::move(by_label);
  return object;
}

}  // namespace headway::labelled
