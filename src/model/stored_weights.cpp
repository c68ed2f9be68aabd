#include "model/stored_weights.h"

namespace headway {

StoredWeights::StoredWeights(const StoredModel& stored)
    : adapter_(stored.model.architecture.adapter), base_(stored.weights.get()) {
  if (adapter_) adapter_file_.emplace(stored.folder / kAdapterFile);
}

std::vector<float> StoredWeights::merged(const Input& parameter) const {
  std::vector<float> values = file_of(parameter.name).values(parameter);
  if (!is_adapted(parameter)) return values;
  const auto [a_input, b_input] = adapter_factors(parameter, adapter_.rank);
  const std::vector<float> a = file_of(a_input.name).values(a_input);
  const std::vector<float> b = file_of(b_input.name).values(b_input);
  const int64_t width = parameter.shape.width();
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    const auto factor = static_cast<float>(adapter_.scale() * a[i]);
    float* const row = &values[i / adapter_.rank * width];
    const float* const term = &b[i % adapter_.rank * width];
    for (int64_t j = 0; j < width; ++j) row[j] += factor * term[j];
  }
  return values;
}

void StoredWeights::load_steady(const Graph& graph, int64_t vocab, Workspace& workspace,
                                const std::function<bool(const std::string&)>& wanted,
                                std::optional<Storage> layers) const {
  std::map<std::string, WeightMatrix> matrices = weight_matrices(graph, vocab);
  for (const Input& parameter : parameters_of(graph)) {
    if (!wanted(parameter.name)) continue;
    const auto matrix = matrices.find(parameter.name);
    if (matrix == matrices.end()) {
      file_of(parameter.name).load(workspace, parameter);
      continue;
    }
    if (layers && !matrix->second.by_token) matrix->second.storage = *layers;
    file_of(parameter.name).load_matrix(workspace, parameter, matrix->second);
  }
}

}  // namespace headway
