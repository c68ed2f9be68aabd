// One table covers every primitive: finite differences, and each CPU path against the reference.
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "compile/recognise.h"
#include "graph/primitive.h"
#include "helpers/graphs.h"
#include "selftest/cases.h"

namespace headway::testing {
namespace {

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& [name, one] : cases()) names.push_back(name);
  return names;
}

constexpr Size kSmall{2, 3, 2, 4};

class EachPrimitive : public ::testing::TestWithParam<std::string> {};

TEST_P(EachPrimitive, GradientMatchesFiniteDifferences) {
  Example example;
  const Tensor y = cases().at(GetParam()).build(example, kSmall);
  expect_gradients_match_differences(example, y);
}

TEST_P(EachPrimitive, CpuMatchesReferenceAtAwkwardSizes) {
  for (const Size& size :
       {Size{1, 1, 1, 1}, Size{2, 7, 3, 5}, Size{3, 53, 2, 33}, Size{1, 2, 1, 1091}}) {
    if (size.c > 1000 && GetParam().find("head") != std::string::npos)
      continue;  // see kernels_test
    SCOPED_TRACE(to_string(size.full()));
    Example example;
    const Tensor y = cases().at(GetParam()).build(example, size);
    expect_cpu_matches_reference(example, y);
  }
}

INSTANTIATE_TEST_SUITE_P(Table, EachPrimitive, ::testing::ValuesIn(case_names()),
                         [](const auto& named) { return named.param; });

TEST(Primitives, TheTableCoversEveryOne) {
  std::set<Op> covered = {Op::exchange, Op::exchange_wait};  // see cluster_test.cpp
  for (const auto& [name, one] : cases()) {
    Example example;
    example.graph.set_output("y", one.build(example, kSmall));
    for (const Graph& graph :
         {prune(example.graph), prune(with_gradients(recognise_composites(example.graph), "y"))}) {
      for (NodeId id = 0; id < graph.size(); ++id) covered.insert(graph[id].op);
    }
  }
  for (int op = 0; op < static_cast<int>(Op::count); ++op) {
    EXPECT_TRUE(covered.contains(static_cast<Op>(op))) << primitive(static_cast<Op>(op)).name;
  }
}

TEST(Primitives, DetachStopsTheGradient) {
  Example example;
  const Tensor x = example.weights(matrix(2, 3));
  example.graph.set_output("y", apply(Op::detach, x));
  const NamedValues results =
      evaluate_reference(with_gradients(example.graph, "y"), example.values);
  EXPECT_EQ(results.at("y"), example.values["w0"]);
  EXPECT_EQ(results.at("d/w0"), std::vector<double>(6));
}

// Vector maths libraries cut corners at the ends of the line, and a hidden NaN hides divergence.
TEST(Primitives, ElementwiseOnesAgreeOnExtremeValues) {
  std::vector<double> extremes = {NAN};
  for (const float x : {0.0F, 1e-30F, 1e-4F, 0.5F, 1.0F, 9.5F, 50.0F, 86.0F, 88.5F, 105.0F, 4e4F,
                        1e9F, 3e38F, HUGE_VALF}) {
    extremes.insert(extremes.end(), {x, -x});
  }
  const auto count = std::ssize(extremes);
  for (const Primitive& entry : elementwise_primitives()) {
    Graph graph;
    const Tensor across = graph.input({"x", InputKind::data, matrix(1, count)});
    Tensors operands = {across, graph.input({"y", InputKind::data, matrix(count, 1)}), across};
    operands.resize(entry.arity);
    graph.set_output("z", graph.add(entry.op, operands));
    const NamedValues inputs = {{"x", extremes}, {"y", extremes}};
    const std::vector<double> expected = evaluate_reference(graph, inputs).at("z");
    for (const std::string& instruction_set : cpu_instruction_sets()) {
      const std::vector<double> actual =
          run_on(make_cpu_backend({1, instruction_set}), graph, inputs).at("z");
      for (size_t i = 0; i < expected.size(); ++i) {
        const double rounded = static_cast<float>(expected[i]);
        const bool same = actual[i] == rounded || (std::isnan(actual[i]) && std::isnan(rounded));
        EXPECT_TRUE(same || std::abs(actual[i] - rounded) <=
                                1e-6 * std::min(std::abs(rounded), 3e38) + 1e-37)
            << entry.name << " of " << extremes[i % count] << " on " << instruction_set << ": "
            << actual[i] << ", not " << rounded;
      }
    }
  }
}

}  // namespace
}  // namespace headway::testing
