// What the CPU kernels promise beyond each primitive's values: blocking, order and no allocation.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compile/recognise.h"
#include "helpers/files.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

TEST(Product, IsRightAcrossItsBlocks) {
  for (const auto& [rows, inputs, outputs] : {std::array<int64_t, 3>{1, 531, 67},
                                              {2, 9, 600},
                                              {55, 531, 19},
                                              {13, 131, 530},
                                              {601, 14, 50}}) {
    SCOPED_TRACE(::testing::PrintToString(std::array{rows, inputs, outputs}));
    Example example;
    const Tensor x = example.weights(matrix(rows, inputs));
    expect_cpu_matches_reference(example, linear(x, example.weights(matrix(inputs, outputs))));
  }
}

TEST(Product, ARowDoesNotDependOnItsBatchOrOnThreads) {
  const auto first_row = [](int64_t rows, int threads) {
    Example example;
    const Tensor x = example.weights(matrix(rows, 700));
    example.graph.set_output("y", linear(x, example.weights(matrix(700, 300))));
    std::vector<double> y =
        run_on(make_cpu_backend({threads}), example.graph, example.values).at("y");
    y.resize(300);
    return y;
  };
  EXPECT_EQ(first_row(1, 1), first_row(5, 2));
  EXPECT_EQ(first_row(1, 1), first_row(100, 3));
}

TEST(Head, IsRightAcrossItsChunks) {
  for (const bool tied : {true, false}) {
    Example example;
    const Tensor x = example.weights(activations(3, 401, 1, 6));
    const Tensor product = linear(x, example.weights(tied ? matrix(37, 6) : matrix(6, 37)), tied);
    const Tensor logits = product + example.weights(matrix(1, 37));
    expect_cpu_matches_reference(
        example, cross_entropy(logits, example.random_indices(x.shape().with(kChannel, 1), 0, 36)));
  }
}

TEST(Head, NeverHoldsAllTheLogits) {
  Graph graph;
  const Shape rows = sequence_shape(8, 1024);
  const Tensor logits = linear(graph.input({"x", InputKind::parameter, rows.with(kChannel, 8)}),
                               graph.input({"w", InputKind::parameter, matrix(8, 8192)}));
  graph.set_output("loss",
                   cross_entropy(logits, graph.input({"t", InputKind::data, rows, DType::int32})));
  const Plan plan = make_plan(with_gradients(recognise_composites(graph), "loss"));
  EXPECT_LT(make_cpu_backend({2})->working_bytes(plan), logits.shape().size() * 4 / 10);
}

TEST(Attention, IsRightAcrossItsTiles) {
  for (const double window : {1.0, 30.0, 500.0}) {
    Example example;
    const Shape shape = activations(1, 131, 2, 17);
    const Tensor last = example.position(131);
    expect_cpu_matches_reference(
        example, attention({example.weights(shape), example.weights(shape), example.weights(shape),
                            last - (window - 1), last, 0.25}));
  }
}

TEST(Attention, TakesAnyRangeOfKeysForEachQueryOrNone) {
  Example example;
  const Shape shape = activations(2, 60, 1, 8);
  const Tensor first = example.random_indices(sequence_shape(2, 60), -3, 62);
  const Tensor last = example.random_indices(sequence_shape(2, 60), -3, 62);
  expect_cpu_matches_reference(example, attention({example.weights(shape), example.weights(shape),
                                                   example.weights(shape), first, last}));
}

TEST(Kernels, PassOnANaN) {
  Example example;
  const Shape shape = activations(1, 20, 1, 9);
  const Tensor x = example.weights(shape);
  example.values["w0"][40] = NAN;
  example.graph.set_output("attention",
                           attention({x, example.weights(shape), example.weights(shape),
                                      example.graph.constant(0), example.position(20)}));
  example.graph.set_output("head",
                           cross_entropy(linear(x, example.weights(matrix(9, 30))),
                                         example.random_indices(sequence_shape(1, 20), 0, 29)));
  example.graph.set_output("row_max", row_max(x));
  expect_cpu_matches_reference(example.graph, example.values, "");
}

TEST(Noise, IsUniformAndDiffersBetweenStreamsAndNeighbours) {
  Example example;
  const Tensor key = example.noise_key();
  const Shape shape = activations(4, 100, 2, 100);
  const Tensor draw = random_uniform(key, shape, 0) - 0.5;
  const auto mean = [&](Tensor x) {
    return example.evaluate(sum_all(x))[0] / static_cast<double>(shape.size());
  };
  // Each limit is about four standard errors.
  EXPECT_NEAR(mean(draw), 0, 0.004);
  EXPECT_NEAR(mean(draw * draw), 1.0 / 12, 0.001);
  EXPECT_NEAR(mean(draw * (random_uniform(key, shape, 1) - 0.5)), 0, 0.0012);
  for (int axis = 0; axis < kRank; ++axis)
    EXPECT_NEAR(mean(draw * window(draw, axis, 1, shape[axis])), 0, 0.0012);
}

TEST(Backend, AnUnknownInstructionSetIsRefused) {
  EXPECT_THAT(refusal_of([] {
                make_cpu_backend({1, "mmx"});
              }),
              AllOf(HasSubstr("mmx"), HasSubstr("portable")));
}

}  // namespace
}  // namespace headway::testing
