// Running graphs on random inputs, to compare a back end with the reference.
#pragma once

#include <string>
#include <vector>

#include "backend/reference/reference.h"
#include "backend/workspace.h"
#include "graph/composites.h"
#include "graph/ops.h"

namespace headway::selftest {

// A graph with values for its inputs.
struct Example {
  // A parameter with values between `lowest` and `highest`, exact in float32.
  Tensor weights(const Shape& shape, double lowest = -1, double highest = 1);
  Tensor indices(const Shape& shape, const std::vector<double>& given);
  Tensor random_indices(const Shape& shape, int64_t lowest, int64_t highest);
  Tensor state(const std::string& name, const Shape& shape);
  Tensor noise_key();
  Tensor position(int64_t steps) { return iota(graph, kTime, steps, Role::time); }

  // The reference's values of any tensor in the graph.
  std::vector<double> evaluate(Tensor tensor) const;

  Graph graph;
  NamedValues values;
};

// [batch, time, heads, width]
Shape activations(int64_t batch, int64_t time, int64_t heads, int64_t width,
                  Role role = Role::time);
Shape matrix(int64_t rows, int64_t columns, int64_t groups = 1);

std::vector<double> random_values(const std::string& name, int64_t count, double lowest,
                                  double highest);

// For a lowered model: tokens, and weights near those that it would start with.
NamedValues inputs_for(const Graph& graph, int64_t vocab);

// The outputs and updates after one run.
NamedValues run_on(const std::shared_ptr<Backend>& backend, const Graph& graph,
                   const NamedValues& inputs, Precision precision = Precision::float32);

// The largest difference in any tensor, as a share of that tensor's largest value or of 1. It is
// infinite if a value is not a number.
double distance(const NamedValues& actual, const NamedValues& expected);

Graph with_output(Graph graph, const std::string& name, NodeId node);
// `graph` with one more output for each parameter: the gradient of a weighted sum of output `name`.
Graph with_gradients(Graph graph, const std::string& name);

}  // namespace headway::selftest
