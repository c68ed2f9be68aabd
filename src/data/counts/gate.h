// A small network that weighs the experts of a mixture, from what is known before the next token.
#pragma once

#include <array>
#include <span>
#include <vector>

namespace headway {

constexpr size_t kExperts = 13;  // the first is the model's own network
constexpr size_t kGateInputs = 52;
constexpr size_t kGateHidden = 23;
// A row for each input, to the hidden units and the experts, and one for each hidden unit.
constexpr size_t kGateSize = kGateInputs * (kGateHidden + kExperts) + kGateHidden * kExperts;

using PerExpert = std::array<float, kExperts>;

struct GateInput {
  std::array<float, kGateInputs> features{};
  PerExpert prior{};  // added to the logits; -inf for an expert that has nothing to say
};

struct GateExample {
  GateInput input;
  PerExpert probabilities{};  // of the token that came
};

// They add up to 1. With `gate` all zeros, the prior decides.
PerExpert weigh_experts(std::span<const float> gate, const GateInput& input);

// By Adam, from the same start every time.
std::vector<float> fit_gate(std::span<const GateExample> examples);

}  // namespace headway
