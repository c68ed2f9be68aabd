#include "helpers/graphs.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "compile/gradient.h"
#include "compile/recognise.h"
#include "graph/noise.h"
#include "support/hash.h"

namespace headway::testing {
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

Graph with_output(const Graph& source, const std::string& name, NodeId node) {
  Graph graph = source;
  graph.set_output(name, graph.tensor(node));
  return graph;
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
                   const NamedValues& inputs) {
  Workspace workspace(backend);
  const Plan plan = make_plan(graph);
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

void expect_close(const std::vector<double>& actual, const std::vector<double>& expected,
                  double tolerance, const std::string& what) {
  ASSERT_EQ(actual.size(), expected.size()) << what;
  double largest = 1;
  for (const double value : expected)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    ASSERT_NEAR(actual[i], expected[i], tolerance * largest) << what << " at " << i;
  }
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

void expect_gradients_match_differences(const Example& example, Tensor y) {
  constexpr double kStep = 1e-6;
  Graph graph = with_gradients(with_output(example.graph, "y", y.id), "y");
  const NamedValues derived = evaluate_reference(graph, example.values);
  const Tensor objective = sum_all(graph.tensor(graph.output("@objective")));
  graph.clear_outputs();
  graph.set_output("sum", objective);
  graph = prune(graph);
  ASSERT_FALSE(parameters_of(graph).empty());

  NamedValues values = example.values;
  for (const Input& parameter : parameters_of(graph)) {
    std::vector<double> measured;
    for (double& value : values[parameter.name]) {
      const double original = std::exchange(value, value + kStep);
      const double above = evaluate_reference(graph, values)["sum"][0];
      value = original - kStep;
      measured.push_back((above - evaluate_reference(graph, values)["sum"][0]) / (2 * kStep));
      value = original;
    }
    expect_close(derived.at("d/" + parameter.name), measured, 1e-7, parameter.name);
  }
}

void expect_cpu_matches_reference(const Graph& graph, const NamedValues& inputs,
                                  const std::string& differentiated, double tolerance) {
  const auto finish = [&](const Graph& from) {
    return differentiated.empty() ? from : with_gradients(from, differentiated);
  };
  const Graph plain = finish(graph);
  const Graph tuned = finish(recognise_composites(graph));
  const NamedValues expected = evaluate_reference(plain, inputs);
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    for (const auto& [threads, variant] :
         {std::pair(1, &tuned), std::pair(3, &tuned), std::pair(3, &plain)}) {
      const auto backend = make_cpu_backend({threads, instruction_set});
      SCOPED_TRACE(backend->description() + (variant == &tuned ? ", tuned" : ", plain"));
      const NamedValues actual = run_on(backend, *variant, inputs);
      for (const auto& [name, values] : expected)
        expect_close(actual.at(name), values, tolerance, name);
      if (::testing::Test::HasFailure()) return;
    }
  }
}

void expect_cpu_matches_reference(const Example& example, Tensor y, double tolerance) {
  expect_cpu_matches_reference(with_output(example.graph, "y", y.id), example.values, "y",
                               tolerance);
}

int count_nodes(const Graph& graph, Op op) {
  const Graph live = prune(graph);
  int count = 0;
  for (NodeId id = 0; id < live.size(); ++id) count += live[id].op == op ? 1 : 0;
  return count;
}

}  // namespace headway::testing
