// Simplification, recognition, fusion and the memory plan.
#include <gtest/gtest.h>

#include <algorithm>

#include "compile/recognise.h"
#include "helpers/files.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

int64_t count_regions(const Plan& plan) {
  return std::ranges::count_if(plan.instructions, &Instruction::is_region);
}

TEST(Simplify, SharesEqualNodesAndDropsNeutralOnes) {
  Example example;
  const Tensor x = example.weights(matrix(2, 4));
  const Tensor y = example.weights(matrix(2, 4));
  EXPECT_EQ(x * y, y * x);
  EXPECT_NE(x - y, y - x);
  EXPECT_EQ((x + 0) * 1 / 1 - 0, x);
  EXPECT_EQ(-(-x), x);
  EXPECT_EQ(x + -y, x - y);
  EXPECT_EQ(reshape(reshape(x, matrix(4, 2)), x.shape()), x);
  EXPECT_EQ((example.graph.constant(2) * 3 + 1).constant(), 7);
  EXPECT_FALSE((x * 0).constant()) << "that would hide a NaN";
}

TEST(Graph, RefusesShapesThatDoNotFit) {
  Example example;
  const Tensor x = example.weights(activations(2, 3, 1, 4));
  EXPECT_THAT(refusal_of([&] { x + example.weights(matrix(1, 5)); }),
              AllOf(HasSubstr("[batch 2, time 3, 1, 4]"), HasSubstr("[5]")));
  EXPECT_THAT(refusal_of([&] { x + example.weights(matrix(1, 4, 3)); }), HasSubstr("do not match"));
  EXPECT_THAT(refusal_of([&] { linear(x, example.weights(matrix(5, 4))); }),
              HasSubstr("takes 5 channels"));
  EXPECT_THAT(refusal_of([&] { linear(x, x); }), HasSubstr("matrix of weights"));
  EXPECT_THAT(refusal_of([&] { mask(x, 0, 1, 0); }), HasSubstr("only scores"));
  EXPECT_THAT(refusal_of([&] { mix(x, x); }), HasSubstr("one column for each step"));
  EXPECT_THAT(refusal_of([&] { gather(x, x); }), HasSubstr("one index for each row"));
  EXPECT_THAT(refusal_of([&] { broadcast(row_sum(x), matrix(1 << 30, 1 << 30)); }),
              HasSubstr("of memory"));
}

TEST(Recognise, FindsAttentionOnlyWhereItIsSpeltExactly) {
  const auto kernels = [](const std::function<Tensor(Tensor)>& edit) {
    Example example;
    const Tensor x = example.weights(activations(1, 5, 2, 4));
    const Tensor masked = mask(scores(x, x) * 0.5, 0, example.position(5), -HUGE_VAL);
    example.graph.set_output("y", mix(edit(softmax(masked)), x));
    return count_nodes(recognise_composites(example.graph), Op::attention);
  };
  EXPECT_EQ(kernels([](Tensor p) { return p; }), 1);
  EXPECT_EQ(kernels([](Tensor p) { return -(-(p * 1)) + 0; }), 1) << "an edit that changes nothing";
  EXPECT_EQ(kernels([](Tensor p) { return p * p; }), 0);
  EXPECT_EQ(kernels([](Tensor p) { return p * 2; }), 0);
}

TEST(Recognise, TheHeadsLossIsComputedOnceInTraining) {
  Example example;
  const Tensor logits =
      linear(example.weights(activations(1, 5, 1, 4)), example.weights(matrix(4, 9)));
  example.graph.set_output(
      "y", cross_entropy(logits, example.random_indices(sequence_shape(1, 5), 0, 8), 1e-4));
  Graph graph = with_gradients(recognise_composites(example.graph), "y");
  const Tensor objective = graph.tensor(graph.output("@objective"));
  graph.clear_outputs();
  graph.set_output("objective", objective);
  EXPECT_EQ(count_nodes(graph, Op::head_gradient), 1);
  EXPECT_EQ(count_nodes(graph, Op::head_loss) + count_nodes(graph, Op::linear), 0);
}

TEST(Fusion, ANormAConvolutionAndAnActivationAreOnePass) {
  Example example;
  const Tensor x = example.weights(activations(2, 9, 1, 16));
  const Tensor convolved =
      x * example.weights(matrix(1, 16)) + shift(x, 1) * example.weights(matrix(1, 16));
  const Tensor centred = convolved - row_sum(convolved) / 16;
  example.graph.set_output("y",
                           apply(Op::tanh, centred / apply(Op::sqrt, row_sum(centred * centred))));
  const Plan plan = make_plan(example.graph);
  EXPECT_EQ(plan.instructions.size(), 1);
  EXPECT_EQ(plan.arena_bytes, 0);
}

TEST(Fusion, AnActivationsInnerValuesAreRecomputedNotSaved) {
  const auto arena_bytes = [](int length) {
    Example example;
    Tensor x = linear(example.weights(activations(2, 64, 1, 8)), example.weights(matrix(8, 256)));
    for (int i = 0; i < length; ++i) x = x * apply(Op::sigmoid, x);
    example.graph.set_output("y", linear(x, example.weights(matrix(256, 8))));
    return make_plan(with_gradients(example.graph, "y")).arena_bytes;
  };
  EXPECT_EQ(arena_bytes(5), arena_bytes(1));
}

TEST(Placement, AChainReusesItsMemory) {
  Example example;
  Tensor x = example.weights(matrix(16, 16));
  for (int i = 0; i < 20; ++i) x = apply(Op::tanh, linear(x, example.weights(matrix(16, 16))));
  example.graph.set_output("y", x);
  EXPECT_LE(make_plan(example.graph).arena_bytes, 2 * 16 * 16 * 4);
}

TEST(Placement, AnUpdateIsWrittenInPlace) {
  Example example;
  const Tensor total = example.state("total", matrix(40, 50));
  example.graph.set_update(total, total * 0.5 + example.weights(total.shape()));
  const Plan plan = make_plan(example.graph);
  EXPECT_EQ(count_regions(plan), 1);
  EXPECT_EQ(plan.arena_bytes, 0);
  expect_cpu_matches_reference(example.graph, example.values, "");
}

TEST(Placement, EveryUpdateReadsTheOldValues) {
  Example example;
  const Shape shape = activations(2, 40, 1, 50);
  const Tensor a = example.state("a", shape);
  const Tensor b = example.state("b", shape);
  const Tensor c = example.state("c", shape);
  const Tensor d = example.state("d", shape);
  const Tensor e = example.state("e", shape);
  example.graph.set_update(a, b);
  example.graph.set_update(b, a);
  example.graph.set_update(c, shift(c, 1));
  example.graph.set_update(d, d * e);
  example.graph.set_update(e, d * e + d);
  example.graph.set_output("twice", d * e);
  example.graph.set_output("late", linear(e, example.weights(matrix(50, 3))));
  expect_cpu_matches_reference(example.graph, example.values, "");
}

TEST(Workspace, SharesParametersBetweenProgramsOfAnySize) {
  Workspace workspace(make_cpu_backend());
  const Input weight{"w", InputKind::parameter, {}};
  const auto load = [&](int64_t count) {
    Graph graph;
    const Tensor row = broadcast(graph.input(weight), matrix(1, count));
    graph.set_output("y", linear(row, row, true));
    return workspace.load(make_plan(graph));
  };
  const Program small = load(4);
  workspace.buffer(weight).write(std::array{3.0F});
  small.run();
  const Program large = load(1 << 20);  // which moves the arena
  workspace.buffer(weight).write(std::array{2.0F});
  small.run();
  large.run();
  EXPECT_EQ(small.scalar("y"), 16);
  EXPECT_EQ(large.scalar("y"), 4 << 20);
}

}  // namespace
}  // namespace headway::testing
