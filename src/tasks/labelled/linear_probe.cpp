#include "tasks/labelled/linear_probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/machine.h"
#include "graph/composites.h"
#include "graph/ops.h"
#include "tasks/labelled/calibration.h"

namespace headway::labelled {
namespace {

constexpr int64_t kProbedTokensInABatch = 256;
constexpr int64_t kUsualProbeExamples = 384;
constexpr int64_t kMostProbeValues = 16'000'000;  // of features, or of truths
constexpr double kFewestTuningSteps = 100;
constexpr double kMostProbeShare = 0.7;  // of a budget of time
constexpr int kProbeIterations = 200;
constexpr float kBiasFeature = 4;  // so that the penalty hardly holds the bias back

// A row for each example.
struct ProbeData {
  int64_t rows = 0;
  std::vector<float> features{};  // the last is for the bias
  std::vector<float> wanted{};
  std::vector<float> weights{};
  bool tuning_follows = false;
};

void add_truth(Output output, const Spread& spread, TokenId target, std::span<const float> truths,
               size_t labels, ProbeData& data) {
  for (size_t i = 0; i < labels; ++i) {
    if (output == Output::score) {
      data.wanted.push_back(static_cast<float>((truths[0] - spread.mean) / spread.deviation));
    } else {
      data.wanted.push_back(
          (output == Output::labels ? truths[i] > 0 : std::cmp_equal(i, target)) ? 1 : 0);
    }
    data.weights.push_back(output == Output::label                     ? truths[0]
                           : output == Output::labels && truths[i] > 0 ? truths[i]
                                                                       : 1);
  }
}

// A step costs about three times what reading its examples does.
bool has_room_to_tune(const Recipe& recipe, int64_t rows, double seconds) {
  if (recipe.steps > 0) return static_cast<double>(recipe.steps) >= kFewestTuningSteps;
  const double step = 3 * seconds / static_cast<double>(rows) *
                      static_cast<double>(std::max<int64_t>(recipe.batch, 1));
  return recipe.time - seconds >= kFewestTuningSteps * step;
}

bool trains_head_alone(const Recipe& recipe) {
  return std::ranges::any_of(recipe.group, [](const std::string& group) {
    return group.starts_with("*=") && group.ends_with(":0");
  });
}

ProbeData read_examples(const Model& model, const Sequences& train, const Truths& truths,
                        const Recipe& recipe, size_t labels, Workspace& workspace) {
  const Stopwatch clock;
  const Output output = output_of(model).value();
  const Spread spread = spread_of(model);
  Reader reader(model, workspace, Layer::under_head);
  PairBatches batches(train.pairs, {.tokens = kProbedTokensInABatch});
  std::vector<float> own(truths.width());
  ProbeData data;
  for (int64_t number = 0; number < batches.size(); ++number) {
    const PairBatch batch = batches.at(number, recipe.seed);
    const std::vector<Readout> readouts = reader.read(train, batch);
    for (size_t row = 0; row < readouts.size(); ++row, ++data.rows) {
      data.features.insert(data.features.end(), readouts[row].first.begin(),
                           readouts[row].first.end());
      data.features.push_back(0);
      const int64_t member = batch.members[row];
      truths.write(train.readings[member].item, own);
      add_truth(output, spread, train.pairs[member].target[train.readings[member].at], own, labels,
                data);
    }
    data.tuning_follows = has_room_to_tune(recipe, data.rows, clock.seconds());
    if ((data.tuning_follows && data.rows >= kUsualProbeExamples) ||
        (recipe.steps == 0 && clock.seconds() >= kMostProbeShare * recipe.time) ||
        std::max(std::ssize(data.features), std::ssize(data.wanted)) > kMostProbeValues)
      break;
  }
  return data;
}

struct Scaling {
  std::vector<float> means;
  float factor = 1;
};

// One factor serves all features. A feature that hardly varies would otherwise get a weight that
// turns the first steps of training, and their dropout, into noise. So would all of them in a model
// that makes nearly the same of every text, unless their variance counts as at least `least_share`
// of their mean square.
Scaling standardise(ProbeData& data, double least_share) {
  const size_t width = data.features.size() / data.rows;
  Scaling scaling{std::vector<float>(width)};
  for (size_t i = 0; i < data.features.size(); ++i)
    scaling.means[i % width] += data.features[i] / static_cast<float>(data.rows);
  const double least = least_share * std::inner_product(data.features.begin(), data.features.end(),
                                                        data.features.begin(), 0.0);
  double squares = 0;
  for (size_t i = 0; i < data.features.size(); ++i) {
    data.features[i] -= scaling.means[i % width];
    squares += data.features[i] * data.features[i];
  }
  scaling.factor = static_cast<float>(
      1 / std::sqrt(std::max(squares, least) / static_cast<double>(data.features.size()) + 1e-12));
  for (size_t i = 0; i < data.features.size(); ++i)
    data.features[i] = i % width + 1 == width ? kBiasFeature : data.features[i] * scaling.factor;
  return scaling;
}

// The greatest eigenvalue of the features' Gram matrix, with each row at its greatest weight.
double steepest_curvature(const ProbeData& data) {
  const size_t width = data.features.size() / data.rows;
  const size_t labels = data.weights.size() / data.rows;
  std::vector<float> direction(data.features.begin(),
                               data.features.begin() + static_cast<ptrdiff_t>(width));
  float length = 1;
  for (int iteration = 0; iteration < 12; ++iteration) {
    std::vector<float> next(width);
    for (int64_t row = 0; row < data.rows; ++row) {
      const std::span own = std::span(data.features).subspan(row * width, width);
      const float along = std::inner_product(own.begin(), own.end(), direction.begin(), 0.0F) /
                          length *
                          std::ranges::max(std::span(data.weights).subspan(row * labels, labels));
      for (size_t i = 0; i < width; ++i) next[i] += along * own[i];
    }
    direction = std::move(next);
    length =
        std::sqrt(std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0F));
  }
  return length;
}

// By Nesterov's method, with a penalty on the weights' squares. Gives [features, labels].
std::vector<float> solve(Output output, const ProbeData& data, Workspace workspace) {
  const int64_t width = std::ssize(data.features) / data.rows;
  const int64_t labels = std::ssize(data.wanted) / data.rows;
  // Before any example, a logit is expected to be within about 2, and a score within a deviation.
  const double penalty = static_cast<double>(width) / (output == Output::score ? 1 : 4);
  const double steepest =
      (output == Output::score ? 1.2 : 0.6) * steepest_curvature(data) + penalty;
  const double momentum = 1 - 2 / (1 + std::sqrt(steepest / penalty));

  Graph graph;
  const auto rows_of = [&](const char* name, int64_t count) {
    return graph.input({name, InputKind::data, {{data.rows, 1, 1, count}}});
  };
  const Input solution{"probe/weights", InputKind::state, {{1, 1, width, labels}}};
  const Tensor weights = graph.input(solution);
  const Tensor velocity = graph.input({"probe/velocity", InputKind::state, solution.shape});
  const Tensor features = rows_of("features", width);
  const Tensor ahead = weights + velocity * momentum;
  const Tensor logits = linear(features, ahead);
  const Tensor guess = output == Output::score    ? logits
                       : output == Output::labels ? apply(Op::sigmoid, logits)
                                                  : softmax(logits);
  const Tensor errors = (guess - rows_of("wanted", labels)) * rows_of("weights", labels);
  const Tensor step =
      velocity * momentum - (outer(features, errors, 1) + ahead * penalty) / steepest;
  graph.set_update(velocity, step);
  graph.set_update(weights, weights + step);

  Program program = workspace.load(make_plan(graph));
  program.write("features", data.features);
  program.write("wanted", data.wanted);
  program.write("weights", data.weights);
  for (int iteration = 0; iteration < kProbeIterations; ++iteration) program.run();
  std::vector<float> found(solution.shape.size());
  workspace.buffer(solution).read(found);
  return found;
}

}  // namespace

bool takes_probe(const Model& model) {
  return has_linear_head(model) && !head_parameters(model).empty();
}

int64_t fit_probe(const Model& model, const Sequences& train, const Truths& truths,
                  const Recipe& recipe, Workspace& workspace) {
  const std::vector<Input> head = head_parameters(model);
  const size_t labels = head[1].shape.size();
  ProbeData data = read_examples(model, train, truths, recipe, labels, workspace);
  const Scaling scaling =
      standardise(data, data.tuning_follows && !trains_head_alone(recipe) ? 0.3 : 0);
  std::vector<float> weight = solve(output_of(model).value(), data, workspace);
  std::vector<float> bias(weight.end() - static_cast<ptrdiff_t>(labels), weight.end());
  weight.resize(weight.size() - labels);
  for (float& value : bias) value *= kBiasFeature;
  for (size_t i = 0; i < weight.size(); ++i) {
    weight[i] *= scaling.factor;
    bias[i % labels] -= scaling.means[i / labels] * weight[i];
  }
  workspace.buffer(head[0]).write(weight);
  workspace.buffer(head[1]).write(bias);
  return data.rows;
}

}  // namespace headway::labelled
