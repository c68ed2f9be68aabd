#include "selftest/examples.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "compile/gradient.h"
#include "graph/noise.h"

namespace headway::selftest {
namespace {

// Unequal weights for a tensor's elements, so that a gradient sent to the wrong one shows.
Tensor weighted(Tensor y) {
  Tensor phase = y.graph->constant(0.375);
  for (int axis = 0; axis < kRank; ++axis) {
    phase =
        phase + iota(*y.graph, axis, y.shape()[axis], y.shape().roles[axis]) * (0.25 * axis + 0.5);
  }
  return y * apply(Op::sin, phase);
}

}  // namespace

Shape activations(int64_t batch, int64_t time, int64_t heads, int64_t width, Role role) {
  return sequence_shape(batch, time, width, role).with(kHead, heads);
}

Shape matrix(int64_t rows, int64_t columns, int64_t groups) { return {{1, groups, rows, columns}}; }

std::vector<double> random_values(const std::string& name, int64_t count, double lowest,
                                  double highest) {
  std::vector<double> values(count);
  const uint64_t key = hash64(name);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(lowest + (highest - lowest) * unit_interval(fold_in(key, i)));
  }
  return values;
}

Tensor Example::weights(const Shape& shape, double lowest, double highest) {
  const std::string name = "w" + std::to_string(values.size());
  values[name] = random_values(name, shape.size(), lowest, highest);
  return graph.input({name, InputKind::parameter, shape});
}

Tensor Example::indices(const Shape& shape, const std::vector<double>& given) {
  const std::string name = "i" + std::to_string(values.size());
  values[name] = given;
  return graph.input({name, InputKind::data, shape, DType::int32});
}

Tensor Example::random_indices(const Shape& shape, int64_t lowest, int64_t highest) {
  std::vector<double> drawn =
      random_values(std::to_string(values.size()), shape.size(), static_cast<double>(lowest),
                    static_cast<double>(highest) + 0.999);
  for (double& value : drawn) value = std::floor(value);
  return indices(shape, drawn);
}

Tensor Example::state(const std::string& name, const Shape& shape) {
  values[name] = random_values(name, shape.size(), -1, 1);
  return graph.input({name, InputKind::state, shape});
}

Tensor Example::noise_key() {
  const NoiseKey key = headway::noise_key(7, 3, 5);
  return indices(matrix(1, std::ssize(key)), {key.begin(), key.end()});
}

std::vector<double> Example::evaluate(Tensor tensor) const {
  return evaluate_reference(with_output(graph, "@value", tensor.id), values).at("@value");
}

NamedValues inputs_for(const Graph& graph, int64_t vocab) {
  NamedValues values;
  for (const Input& input : graph.inputs()) {
    const double spread = std::max(input.initial.deviation, 0.1);
    values[input.name] =
        input.type == DType::int32
            ? random_values(input.name, input.shape.size(), 0, static_cast<double>(vocab) - 0.5)
            : random_values(input.name, input.shape.size(), input.initial.mean - spread,
                            input.initial.mean + spread);
    for (double& value : values[input.name])
      value = input.type == DType::int32 ? std::floor(value) : value;
  }
  return values;
}

NamedValues run_on(const std::shared_ptr<Backend>& backend, const Graph& graph,
                   const NamedValues& inputs, Precision precision) {
  Workspace workspace(backend);
  Plan plan = make_plan(graph);
  plan.precision = precision;
  Program program = workspace.load(plan);
  for (const Input& input : plan.graph.inputs()) {
    const std::vector<double>& values = inputs.at(input.name);
    if (input.type == DType::int32) {
      program.write(input.name, std::vector<int32_t>(values.begin(), values.end()));
    } else {
      program.write(input.name, std::vector<float>(values.begin(), values.end()));
    }
  }
  program.run();
  NamedValues results;
  for (const auto* list : {&graph.outputs(), &graph.updates()}) {
    for (const NamedNode& named : *list) {
      std::vector<float> values(graph[named.node].shape.size());
      program.read(named.name, values);
      results[named.name].assign(values.begin(), values.end());
    }
  }
  return results;
}

double distance(const NamedValues& actual, const NamedValues& expected) {
  double worst = 0;
  for (const auto& [name, values] : expected) {
    double largest = 1;
    for (const double value : values) largest = std::max(largest, std::abs(value));
    for (size_t i = 0; i < values.size(); ++i) {
      const double difference = std::abs(actual.at(name)[i] - values[i]) / largest;
      worst = std::isnan(difference) ? HUGE_VAL : std::max(worst, difference);
    }
  }
  return worst;
}

Graph with_output(Graph graph, const std::string& name, NodeId node) {
  graph.set_output(name, graph.tensor(node));
  return graph;
}

Graph with_gradients(Graph graph, const std::string& name) {
  std::vector<Tensor> weights;
  for (const Input& parameter : parameters_of(prune(graph)))
    weights.push_back(graph.input(parameter));
  const Gradients gradients = differentiate(weighted(graph.tensor(graph.output(name))), weights);
  graph.set_output("@objective", gradients.loss);
  for (size_t i = 0; i < weights.size(); ++i)
    graph.set_output("d/" + graph.input_of(weights[i].id).name, gradients.of[i]);
  return graph;
}

}  // namespace headway::selftest
