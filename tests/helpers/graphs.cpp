#include "helpers/graphs.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "compile/recognise.h"

namespace headway::testing {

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
