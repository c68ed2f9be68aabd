// A model's weights under the names and in the shapes of its counterpart.
#pragma once

#include "model/formats/counterpart.h"
#include "model/stored_weights.h"

namespace headway::formats {

// Its values are made when they are written, so an export holds one tensor at a time.
struct PublicTensor {
  DeclaredTensor declared;  // without the family's prefix
  std::function<std::vector<float>()> values;
};

// Everything that the writers of the formats read.
struct Exported {
  Exported(const StoredModel& stored, const Adopt& adopt);

  // Those that are made of the `wanted` parameters, with the adapter merged. By default they are in
  // the type that they are stored in, or in float32 if there is an adapter, lest that be rounded
  // away.
  [[nodiscard]] std::vector<PublicTensor> tensors(
      const std::function<bool(const std::string&)>& wanted = {}) const;

  const Model& model;
  Counterpart counterpart;
  StoredWeights weights;
  std::vector<Input> parameters;  // without the adapter's
};

std::vector<float> transpose(std::span<const float> values, int64_t width);

void write_safetensors(const fs::path& path, const std::vector<PublicTensor>& tensors);

}  // namespace headway::formats
