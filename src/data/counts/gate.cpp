#include "data/counts/gate.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace headway {
namespace {

constexpr size_t kUnits = kGateHidden + kExperts;
constexpr size_t kSecondLayer = kGateInputs * kUnits;

using Units = std::array<float, kUnits>;  // the hidden units, then the experts

Units forward(std::span<const float> gate, const GateInput& input) {
  Units row{};
  for (size_t i = 0; i < kGateInputs; ++i) {
    if (input.features[i] == 0) continue;
    for (size_t j = 0; j < kUnits; ++j) row[j] += input.features[i] * gate[i * kUnits + j];
  }
  const std::span weights = std::span(row).last<kExperts>();
  for (size_t i = 0; i < kGateHidden; ++i) {
    row[i] = std::max(row[i], 0.0F);
    for (size_t j = 0; j < kExperts; ++j)
      weights[j] += row[i] * gate[kSecondLayer + i * kExperts + j];
  }
  // Bounded, so that no expert's weight, and so no token's probability, can round to 0.
  float sum = 0;
  for (size_t j = 0; j < kExperts; ++j)
    sum += weights[j] = std::exp(std::clamp(weights[j], -15.0F, 15.0F) + input.prior[j]);
  for (float& weight : weights) weight /= sum;
  return row;
}

void add_gradient(std::span<const float> gate, const GateExample& example,
                  std::span<float> gradient) {
  const Units row = forward(gate, example.input);
  float mixed = 1e-30F;
  for (size_t j = 0; j < kExperts; ++j) mixed += row[kGateHidden + j] * example.probabilities[j];
  Units back{};
  for (size_t j = 0; j < kExperts; ++j)
    back[kGateHidden + j] = row[kGateHidden + j] * (1 - example.probabilities[j] / mixed);
  for (size_t i = 0; i < kGateHidden; ++i) {
    for (size_t j = 0; j < kExperts && row[i] > 0; ++j) {
      back[i] += back[kGateHidden + j] * gate[kSecondLayer + i * kExperts + j];
      gradient[kSecondLayer + i * kExperts + j] += back[kGateHidden + j] * row[i];
    }
  }
  for (size_t i = 0; i < kGateInputs; ++i) {
    const float feature = example.input.features[i];
    if (feature == 0) continue;
    for (size_t j = 0; j < kUnits; ++j) gradient[i * kUnits + j] += feature * back[j];
  }
}

}  // namespace

PerExpert weigh_experts(std::span<const float> gate, const GateInput& input) {
  PerExpert weights{};
  std::ranges::copy(std::span<const float, kUnits>(forward(gate, input)).last<kExperts>(),
                    weights.begin());
  return weights;
}

std::vector<float> fit_gate(std::span<const GateExample> examples) {
  constexpr size_t kBatch = 64;
  constexpr size_t kPasses = 4;
  constexpr float kRate = 0.01F;
  constexpr float kDecay = 0.05F;
  std::vector<float> gate(kGateSize);
  for (size_t i = 0; i < kSecondLayer; ++i)
    gate[i] =
        i % kUnits < kGateHidden ? static_cast<float>(0.6 * unit_interval(fold_in(0, i)) - 0.3) : 0;
  std::vector<float> gradient(kGateSize);
  std::vector<float> mean(kGateSize);
  std::vector<float> square(kGateSize);
  const size_t steps = kPasses * examples.size() / kBatch;
  for (size_t step = 0; step < steps; ++step) {
    std::ranges::fill(gradient, 0);
    // A large prime steps through all the examples, far apart.
    for (size_t i = step * kBatch; i < (step + 1) * kBatch; ++i)
      add_gradient(gate, examples[i * 2'654'435'761 % examples.size()], gradient);
    const float rate = kRate * (1 - static_cast<float>(step) / static_cast<float>(steps));
    const float share = std::max(0.01F, 1 / static_cast<float>(step + 1));
    for (size_t i = 0; i < kGateSize; ++i) {
      mean[i] += 0.1F * (gradient[i] - mean[i]);
      square[i] += share * (gradient[i] * gradient[i] + 1e-12F - square[i]);
      gate[i] -= rate * (mean[i] / (std::sqrt(square[i]) + 0.01F) + kDecay * gate[i]);
    }
  }
  return gate;
}

}  // namespace headway
