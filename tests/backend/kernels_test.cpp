// What the CPU kernels promise beyond each primitive's values: blocking, order and no allocation.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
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

TEST(Product, GivesTheSameBitsWhateverTheCaches) {
  Example example;
  const Tensor x = example.weights(matrix(130, 1024));
  const Tensor y = linear(x, example.weights(matrix(1024, 600)));
  example.graph.set_output("y", y);
  example.graph.set_output("outer", outer(y, x, 1));
  const auto run_with = [&](const Caches& caches) {
    return run_on(make_cpu_backend({.threads = 2, .caches = caches}), example.graph,
                  example.values);
  };
  const auto usual = run_with({});
  // With two ways, the rows of a strip crowd on every instruction set.
  for (const Caches& caches :
       {Caches{16 << 10, 2, 128 << 10}, {48 << 10, 12, 2 << 20}, {128 << 10, 8, 16 << 20}})
    EXPECT_TRUE(run_with(caches) == usual) << caches.first_bytes;
}

// y = x w, with weights that are stored as they are or transposed.
class Multiplier {
 public:
  Multiplier(const std::shared_ptr<Backend>& backend, int64_t rows, bool transposed, bool steady)
      : workspace_(backend),
        weights_{"w", InputKind::parameter,
                 transposed ? matrix(kOutputs, kInputs) : matrix(kInputs, kOutputs)} {
    Graph graph;
    graph.set_output("y", linear(graph.input({"x", InputKind::data, matrix(rows, kInputs)}),
                                 graph.input(weights_), transposed));
    Plan plan = make_plan(graph);
    plan.steady_weights = steady;
    program_ = workspace_.load(plan);
    program_.write("x", floats("x", rows * kInputs));
  }

  void set_weights(const std::string& seed) {
    workspace_.buffer(weights_).write(floats(seed, kInputs * kOutputs));
  }

  // As a training step would, through another plan.
  void double_weights() {
    Graph graph;
    graph.set_update(graph.input(weights_), graph.input(weights_) * 2);
    workspace_.load(make_plan(graph)).run();
  }

  [[nodiscard]] std::vector<float> first_row() const {
    std::vector<float> y(kOutputs);
    program_.run();
    program_.read("y", y);
    return y;
  }

 private:
  static constexpr int64_t kInputs = 601;
  static constexpr int64_t kOutputs = 377;

  static std::vector<float> floats(const std::string& seed, int64_t count) {
    const std::vector<double> values = random_values(seed, count, -1, 1);
    return {values.begin(), values.end()};
  }

  Workspace workspace_;
  Input weights_;
  Program program_;
};

TEST(Product, PackedWeightsGiveTheSameBitsInAnyBatchAndFollowChanges) {
  for (const std::string& set : cpu_instruction_sets()) {
    for (const auto& [rows, transposed] :
         {std::pair(1, false), {1, true}, {2, true}, {17, false}, {230, false}}) {
      Multiplier plain(make_cpu_backend({1, set}), 5, transposed, false);
      Multiplier packed(make_cpu_backend({3, set}), rows, transposed, true);
      for (const char* seed : {"first", "second"}) {
        for (Multiplier* each : {&plain, &packed}) each->set_weights(seed);
        EXPECT_EQ(packed.first_row(), plain.first_row()) << set << " " << rows;
        for (Multiplier* each : {&plain, &packed}) each->double_weights();
        EXPECT_EQ(packed.first_row(), plain.first_row()) << set << " " << rows;
      }
    }
  }
}

TEST(Product, InBfloat16RoundsItsOperandsAndNothingElse) {
  const std::shared_ptr<Backend> backend = make_cpu_backend({3});
  if (!backend->has_precision(Precision::bfloat16))
    GTEST_SKIP() << "this processor has no bfloat16";
  const auto nearest_even = [](double value) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    return std::bit_cast<float>((bits + 0x7FFFU + (bits >> 16U & 1U)) & 0xFFFF0000U);
  };
  for (const auto& [m, k, n] : {std::array<int64_t, 3>{1, 1, 1},
                                {1, 531, 67},
                                {2, 9, 1100},
                                {55, 530, 19},
                                {13, 131, 530},
                                {601, 14, 50}}) {
    Example example;
    const Tensor x = example.weights(matrix(m, k));
    example.graph.set_output("plain", linear(x, example.weights(matrix(k, n))));
    example.graph.set_output("transposed", linear(x, example.weights(matrix(n, k)), true));
    example.graph.set_output("outer", outer(x, example.weights(matrix(m, n)), 1));
    Plan plan = make_plan(example.graph);
    plan.precision = Precision::bfloat16;
    Workspace workspace(backend);
    Program program = workspace.load(plan);
    for (auto& [name, values] : example.values) {
      program.write(name, std::vector<float>(values.begin(), values.end()));
      for (double& value : values) value = nearest_even(value);
    }
    program.run();
    for (const auto& [name, expected] : evaluate_reference(example.graph, example.values)) {
      std::vector<float> found(expected.size());
      program.read(name, found);
      expect_close({found.begin(), found.end()}, expected, 1e-5, name);
    }
  }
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
  EXPECT_LT(make_cpu_backend({2})->working_bytes(plan, {}), logits.shape().size() * 4 / 10);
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

int64_t meetings_of(const Graph& graph, int threads) {
  const auto backend = make_cpu_backend({threads});
  const Program program = Workspace(backend).load(make_plan(graph));
  return backend->watch_team([&] { program.run(); }).meetings;
}

TEST(Team, MeetsOnlyBetweenInstructionsThatDependOnEachOther) {
  Example example;
  const Tensor square = example.weights(matrix(128, 128));
  example.graph.set_output("y", linear(linear(square, square), square));
  for (const char* name : {"q", "k", "v"})
    example.graph.set_output(name, linear(square, example.weights(matrix(128, 128))));
  EXPECT_EQ(meetings_of(example.graph, 1), 0);
  EXPECT_EQ(meetings_of(example.graph, 2), 2);
}

// Large enough for shared stages, sums in parts, and threads that help each other.
TEST(Team, OfAnySizeAgreesWithOneThreadAndRepeatsBitForBit) {
  Example example;
  const Shape ids = sequence_shape(6, 100);
  Tensor x = gather(example.weights(matrix(900, 64)), example.random_indices(ids, 0, 60));
  for (int layer = 0; layer < 2; ++layer) {
    const auto project = [&](Tensor from, int64_t width) {
      return linear(from, example.weights(matrix(from.shape().width(), width))) * 0.1 +
             example.weights(matrix(1, width));
    };
    x = x + attention({project(x, 64), project(x, 64), project(x, 64), example.graph.constant(0),
                       example.position(100), 0.125});
    x = x + project(apply(Op::tanh, project(x, 1100)), 64);
  }
  // So few targets that some threads get none.
  example.graph.set_output("loss", cross_entropy(linear(x, example.weights(matrix(64, 300))),
                                                 example.random_indices(ids, -15000, 299)));
  const Graph graph = with_gradients(recognise_composites(example.graph), "loss");
  const auto alone = run_on(make_cpu_backend({1}), graph, example.values);
  for (const int threads : {2, 7, 24}) {
    const auto found = run_on(make_cpu_backend({threads}), graph, example.values);
    for (const auto& [name, expected] : alone) expect_close(found.at(name), expected, 1e-4, name);
    EXPECT_TRUE(found == run_on(make_cpu_backend({threads}), graph, example.values)) << threads;
  }
}

TEST(Backend, AnUnknownInstructionSetIsRefused) {
  EXPECT_THAT(refusal_of([] {
                make_cpu_backend({1, "mmx"});
              }),
              AllOf(HasSubstr("mmx"), HasSubstr("portable")));
}

#ifdef __SANITIZE_ADDRESS__
TEST(Arena, AnInstructionThatGoesOutsideItsBuffersIsReported) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_with_buffers_short_by = [](int64_t floats) {
    Example example;
    Tensor x = example.weights(matrix(16, 64));
    for (int i = 0; i < 3; ++i) x = linear(x, example.weights(matrix(64, 64)));
    example.graph.set_output("y", x);
    Plan plan = make_plan(example.graph);
    for (PlanBuffer& buffer : plan.buffers) {
      if (buffer.name.empty()) buffer.bytes -= floats * int64_t{sizeof(float)};
    }
    Workspace workspace(make_cpu_backend({1}));
    Program program = workspace.load(plan);
    // Something that differs from what the arena held.
    for (const Input& input : plan.graph.inputs())
      program.write(input.name, std::vector<float>(input.shape.size(), 1));
    program.run();
  };
  run_with_buffers_short_by(0);
  EXPECT_DEATH(run_with_buffers_short_by(1), "use-after-poison");
  EXPECT_DEATH(run_with_buffers_short_by(512), "use-after-poison");
}
#endif

}  // namespace
}  // namespace headway::testing
