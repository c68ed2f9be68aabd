#include "tasks/labelled/calibration.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace headway::labelled {
namespace {

using Pair = std::array<double, 2>;  // for the factor, and for the share of the leaning

// A few examples should move neither far.
constexpr Pair kPriorMean = {1, 0};
constexpr Pair kPriorPrecision = {0.05, 2};
constexpr double kLeastScale = 0.02;
constexpr int kNewtonSteps = 30;

struct Objective {
  double value = 0;
  Pair gradient{};
  std::array<Pair, 2> curvature{};

  // The cross-entropy of a softmax over at·options[i]. A share `doubt` of its truth is spread over
  // all the options, or else examples that are all right would call for an endless factor.
  void add(const Pair& at, std::span<const Pair> options, size_t truth, double doubt) {
    const auto logit = [&](const Pair& option) { return at[0] * option[0] + at[1] * option[1]; };
    const double top = logit(std::ranges::max(options, {}, logit));
    double total = 0;
    Pair mean{};
    Pair wanted{};
    std::array<Pair, 2> square{};
    for (size_t i = 0; i < options.size(); ++i) {
      const double weight = std::exp(logit(options[i]) - top);
      total += weight;
      for (size_t a = 0; a < 2; ++a) {
        mean[a] += weight * options[i][a];
        wanted[a] += (doubt / static_cast<double>(options.size()) + (i == truth ? 1 - doubt : 0)) *
                     options[i][a];
        for (size_t b = 0; b < 2; ++b) square[a][b] += weight * options[i][a] * options[i][b];
      }
    }
    value += std::log(total) + top - logit(wanted);
    for (size_t a = 0; a < 2; ++a) {
      gradient[a] += mean[a] / total - wanted[a];
      for (size_t b = 0; b < 2; ++b)
        curvature[a][b] += square[a][b] / total - mean[a] * mean[b] / (total * total);
    }
  }
};

Objective objective_at(const Pair& at, Output output, std::span<const Readout> readouts,
                       const Truths& truths, std::span<const float> leanings) {
  Objective sum;
  for (size_t a = 0; a < 2; ++a) {
    sum.value += kPriorPrecision[a] * std::pow(at[a] - kPriorMean[a], 2) / 2;
    sum.gradient[a] = kPriorPrecision[a] * (at[a] - kPriorMean[a]);
    sum.curvature[a][a] = kPriorPrecision[a];
  }
  const double doubt =
      1 /
      static_cast<double>(readouts.size() * (output == Output::labels ? leanings.size() : 1) + 2);
  std::vector<Pair> options(leanings.size());
  for (size_t item = 0; item < readouts.size(); ++item) {
    const std::vector<int32_t>& own = truths.labels_of(item);
    for (size_t i = 0; i < options.size(); ++i) {
      options[i] = {readouts[item].first[i], -leanings[i]};
      if (output == Output::labels)
        sum.add(at, std::array{Pair(), options[i]}, std::ranges::count(own, i), doubt);
    }
    if (output == Output::label) sum.add(at, options, own[0], doubt);
  }
  return sum;
}

}  // namespace

void Calibration::apply(std::span<float> logits) const {
  for (size_t i = 0; i < shifts.size(); ++i) logits[i] = scale * logits[i] + shifts[i];
}

// The objective is convex, so Newton's method needs only to halve a step that goes too far.
Calibration fit_calibration(Output output, std::span<const Readout> readouts, const Truths& truths,
                            std::span<const float> leanings) {
  Pair at = kPriorMean;
  Objective here = objective_at(at, output, readouts, truths, leanings);
  double length = 1;
  for (int step = 0; step < kNewtonSteps && std::hypot(here.gradient[0], here.gradient[1]) > 1e-3;
       ++step) {
    const auto [g, h] = std::pair(here.gradient, here.curvature);
    const double factor = length / (h[0][0] * h[1][1] - h[0][1] * h[1][0]);
    const Pair next = {std::max(at[0] - factor * (h[1][1] * g[0] - h[0][1] * g[1]), kLeastScale),
                       at[1] - factor * (h[0][0] * g[1] - h[1][0] * g[0])};
    const Objective there = objective_at(next, output, readouts, truths, leanings);
    length = there.value < here.value ? 1 : length / 2;
    if (length < 1) continue;
    at = next;
    here = there;
  }
  Calibration calibration{static_cast<float>(at[0])};
  for (const float leaning : leanings)
    calibration.shifts.push_back(static_cast<float>(-at[1] * leaning));
  return calibration;
}

std::vector<Input> head_parameters(const Model& model) {
  std::vector<Input> head = model.parameters(Mode::inference);
  std::erase_if(head, [](const Input& one) { return !one.name.starts_with(kTaskLogits); });
  std::ranges::sort(head, std::greater(), &Input::name);
  if (head.size() != 2 || head[0].name != kHeadWeight || head[1].name != kHeadBias) head.clear();
  return head;
}

void with_calibration(const Calibration& calibration, const std::vector<Input>& head,
                      Workspace& workspace, const std::function<void()>& use) {
  std::vector<std::vector<float>> before;
  for (const Input& parameter : head) {
    workspace.buffer(parameter).read(before.emplace_back(parameter.shape.size()));
    std::vector<float> values = before.back();
    if (parameter.name == kHeadBias) {
      calibration.apply(values);
    } else {
      for (float& value : values) value *= calibration.scale;
    }
    workspace.buffer(parameter).write(values);
  }
  use();
  for (size_t i = 0; i < head.size(); ++i) workspace.buffer(head[i]).write(before[i]);
}

}  // namespace headway::labelled
