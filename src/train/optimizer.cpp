#include "train/optimizer.h"

#include <array>
#include <cmath>

#include "graph/ops.h"

namespace headway {
namespace {

constexpr std::string_view kMean = "adam/mean/";
constexpr std::string_view kSquare = "adam/square/";
constexpr const char* kRate = "@rate";
// 1 / (1 - beta^t) for each moment. The host works them out: float32 would lose too many digits.
constexpr const char* kMeanCorrection = "@mean_correction";
constexpr const char* kSquareCorrection = "@square_correction";

}  // namespace

Input state_like(const Input& parameter, std::string_view prefix) {
  return {std::string(prefix) + parameter.name, InputKind::state, parameter.shape, parameter.type,
          parameter.rank};
}

Tensor add_adamw_update(const AdamW& settings, const std::vector<Tensor>& parameters,
                        const std::vector<Tensor>& sums, Tensor count, Tensor loss) {
  Graph& graph = *loss.graph;
  const auto scalar = [&](const char* name) { return graph.input({name, InputKind::data, {}}); };
  Tensor squares = graph.constant(0);
  for (const Tensor sum : sums) squares = squares + sum_all(sum * sum);
  const Tensor norm = apply(Op::sqrt, squares) / count;
  const Tensor finite = less(apply(Op::abs, norm + loss), HUGE_VAL);
  const Tensor scale =
      (settings.clip > 0 ? minimum(settings.clip / (norm + 1e-6), 1) : graph.constant(1)) / count;
  const Tensor step_size = scalar(kRate) * scalar(kMeanCorrection);
  const Tensor root_correction = apply(Op::sqrt, scalar(kSquareCorrection));
  const Tensor kept = 1 - scalar(kRate) * settings.weight_decay;

  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor weight = parameters[i];
    const Input input = graph.input_of(weight.id);
    const Tensor old_mean = graph.input(state_like(input, kMean));
    const Tensor old_square = graph.input(state_like(input, kSquare));
    const Tensor gradient = sums[i] * scale;
    const Tensor mean = old_mean * settings.beta1 + gradient * (1 - settings.beta1);
    const Tensor square = old_square * settings.beta2 + gradient * gradient * (1 - settings.beta2);
    const Tensor direction = mean / (apply(Op::sqrt, square) * root_correction + settings.epsilon);
    const Tensor moved = direction * (step_size * -input.rate) +
                         (input.rank > 1 && input.rate > 0 ? weight * kept : weight);
    graph.set_update(old_mean, mean);
    graph.set_update(old_square, square);
    graph.set_update(weight, select(finite, moved, weight));
  }
  return norm;
}

void set_adamw_inputs(Program& program, const AdamW& settings, int64_t step, double rate) {
  const auto correction = [&](double beta) { return 1 / (1 - std::pow(beta, step + 1)); };
  program.write(kRate, std::array{static_cast<float>(rate)});
  program.write(kMeanCorrection, std::array{static_cast<float>(correction(settings.beta1))});
  program.write(kSquareCorrection, std::array{static_cast<float>(correction(settings.beta2))});
}

std::vector<Input> adamw_state(const std::vector<Input>& parameters) {
  std::vector<Input> state;
  for (const Input& parameter : parameters) {
    state.push_back(state_like(parameter, kMean));
    state.push_back(state_like(parameter, kSquare));
  }
  return state;
}

}  // namespace headway
