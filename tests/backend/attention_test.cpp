// The CPU's attention kernels, at sizes that span several blocks of queries and groups of keys.
#include <gtest/gtest.h>

#include "compile/recognise.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

// With gradients and without, as a single query then has a kernel of its own.
void expect_tuned_kernel_is_right(const Example& example, const AttentionOperands& operands) {
  const NodeId y = attention(operands).id;
  const Graph graph = prune(with_output(example.graph, "y", y));
  ASSERT_EQ(count_nodes(recognise_composites(graph), Op::attention), 1);
  expect_cpu_matches_reference(graph, example.values, "y");
  if (operands.queries.shape()[kTime] == 1) expect_cpu_matches_reference(graph, example.values, "");
}

TEST(Attention, IsRightAcrossItsBlocks) {
  for (const double window : {1.0, 30.0, 500.0}) {
    Example example;
    const Shape shape = activations(1, 231, 2, 17);
    const Tensor last = example.position(231);
    expect_tuned_kernel_is_right(
        example, {example.weights(shape), example.weights(shape), example.weights(shape),
                  last - (window - 1), last, 0.25});
  }
}

TEST(Attention, IsRightWhereSoManyBlocksReadTheKeysThatTheyAreGathered) {
  Example example;
  const Shape shape = activations(1, 301, 2, 5);
  expect_tuned_kernel_is_right(
      example, {example.weights(shape), example.weights(shape), example.weights(shape),
                example.graph.constant(0), example.position(301), 0.4});
}

TEST(Attention, TakesAnyRangeOfKeysForEachQueryOrNone) {
  for (const int64_t steps : {3, 60, 150}) {
    Example example;
    const Shape shape = activations(2, steps, 1, 8);
    const Tensor first = example.random_indices(sequence_shape(2, steps), -3, steps + 2);
    const Tensor last = example.random_indices(sequence_shape(2, steps), -3, steps + 2);
    expect_tuned_kernel_is_right(example, {example.weights(shape), example.weights(shape),
                                           example.weights(shape), first, last});
  }
}

TEST(Attention, TakesKeysAndValuesOfAnyWidth) {
  for (const auto& [key_width, value_width] : {std::pair(1, 70), {64, 64}, {100, 3}}) {
    Example example;
    const Shape shape = activations(1, 128, 2, key_width);
    expect_tuned_kernel_is_right(example, {example.weights(shape), example.weights(shape),
                                           example.weights(shape.with(kChannel, value_width)),
                                           example.graph.constant(0), example.position(128), 0.2});
  }
}

TEST(Attention, LeavesOutPaddingAndSequencesWithoutKeys) {
  for (const int64_t queries : {7, 70}) {
    Example example;
    const Shape source = activations(3, 131, 2, 9, Role::source_time);
    const Shape rows = Shape{}.with(kBatch, 3, Role::batch);
    expect_tuned_kernel_is_right(
        example, {example.weights(activations(3, queries, 2, 9)), example.weights(source),
                  example.weights(source), example.indices(rows, {0, 0, 51}),
                  example.indices(rows, {130, -1, 102}), 0.3});
  }
}

TEST(Attention, AppliesBiasDropoutAndDistanceAcrossItsBlocks) {
  constexpr int64_t kSteps = 141;
  for (const double window : {45.0, 500.0}) {
    for (const bool relative : {false, true}) {
      Example example;
      const Shape shape = activations(2, kSteps, 2, 6);
      const Tensor last = example.position(kSteps);
      AttentionOperands operands{example.weights(shape),
                                 example.weights(shape),
                                 example.weights(shape),
                                 last - window,
                                 last,
                                 0.4};
      operands.dropout = {0.3, example.noise_key(), 1};
      if (relative) {
        operands.distance_queries = example.weights(shape);
        operands.distance_keys = example.weights(shape.with(kBatch, 1));
      } else {
        operands.bias =
            example.weights(shape.with(kBatch, 1).with(kChannel, kSteps, Role::key_time));
      }
      expect_tuned_kernel_is_right(example, operands);
    }
  }
}

TEST(Attention, GivesAQueryTheSameBitsOnAnyNumberOfThreads) {
  Example example;
  const Shape shape = activations(1, 384, 1, 32);
  example.graph.set_output(
      "y", attention({example.weights(shape), example.weights(shape), example.weights(shape),
                      example.graph.constant(0), example.position(384), 0.2}));
  const Graph graph = recognise_composites(example.graph);
  const NamedValues alone = run_on(make_cpu_backend({1}), graph, example.values);
  for (const int threads : {2, 5})
    EXPECT_TRUE(run_on(make_cpu_backend({threads}), graph, example.values) == alone) << threads;
}

TEST(Attention, InBfloat16IsCloseToFloat32) {
  const std::shared_ptr<Backend> backend = make_cpu_backend({2});
  if (!backend->has_precision(Precision::bfloat16))
    GTEST_SKIP() << "this processor has no bfloat16";
  Example example;
  const Shape shape = activations(1, 301, 2, 17);
  const Tensor last = example.position(301);
  AttentionOperands operands{example.weights(shape),
                             example.weights(shape),
                             example.weights(shape),
                             last - 270,
                             last,
                             0.25};
  const Tensor plain = attention(operands);
  operands.distance_queries = example.weights(shape);
  operands.distance_keys = example.weights(shape);
  example.graph.set_output("loss", plain * attention(operands));
  Plan plan = make_plan(with_gradients(recognise_composites(example.graph), "loss"));
  plan.precision = Precision::bfloat16;
  Workspace workspace(backend);
  Program program = workspace.load(plan);
  for (const auto& [name, values] : example.values)
    program.write(name, std::vector<float>(values.begin(), values.end()));
  program.run();
  for (const auto& [name, expected] :
       evaluate_reference(with_gradients(example.graph, "loss"), example.values)) {
    std::vector<float> found(expected.size());
    program.read(name, found);
    expect_close({found.begin(), found.end()}, expected, 3e-2, name);
  }
}

TEST(Attention, OfOneQueryReadsOnlyTheKeysThatItSees) {
  for (const int64_t width : {5, 16, 40}) {
    Example example;
    const Shape query = activations(4, 1, 2, width);
    const Shape cache = activations(4, 70, 2, width, Role::source_time);
    const Shape rows = sequence_shape(4, 1);
    AttentionOperands operands{example.weights(query),
                               example.weights(cache),
                               example.weights(cache),
                               example.indices(rows, {0, 19, 5, 9}),
                               example.indices(rows, {69, 50, 5, 8}),
                               0.5};
    expect_tuned_kernel_is_right(example, operands);
    operands.distance_queries = example.weights(query);
    operands.distance_keys = example.weights(cache);
    expect_tuned_kernel_is_right(example, operands);
    operands.distance_queries = operands.distance_keys = {};
    operands.bias = example.weights(activations(4, 1, 2, 70));
    expect_tuned_kernel_is_right(example, operands);
  }
}

}  // namespace
}  // namespace headway::testing
