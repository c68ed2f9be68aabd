// The CUDA back end, through the shim. Its mutants are in compile/mutants_test.cpp.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "helpers/architectures.h"
#include "helpers/graphs.h"
#include "helpers/process.h"
#include "helpers/shim.h"
#include "helpers/training.h"
#include "selftest/selftest.h"

namespace headway::testing {
namespace {

class CudaChecks : public ::testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Selftest, CudaChecks, ::testing::Bool(),
                         [](const auto& named) { return named.param ? "Presets" : "Kernels"; });

TEST_P(CudaChecks, MatchTheReference) {
  SKIP_WITHOUT_SHIM();
  const auto backend = make_shim_backend();
  for (const Check& check : all_checks()) {
    if ((check.name == "training" || check.name == "decoding") != GetParam()) continue;
    EXPECT_LE(check.measure(backend), check.tolerance())
        << check.family << ", " << check.name << ", " << static_cast<int>(check.precision);
  }
  EXPECT_GT(fused_attention_passes, 0);
}

class Cuda : public TrainingTest {
 protected:
  void SetUp() override { SKIP_WITHOUT_SHIM(); }

  static double error_of(const Example& example, Tensor y,
                         Precision precision = Precision::float32) {
    return graph_error(make_shim_backend(), with_output(example.graph, "y", y.id), example.values,
                       "y", precision);
  }

  Outcome on_shim(const std::string& script) { return Process(kUseShim + script, path("")).wait(); }

  static constexpr const char* kTrain =
      "headway train text.txt --tokenizer bytes --arch gpt2 --set width=8 --set heads=2 --set "
      "depth=1 --context 8 --batch 2 --steps 3 --precision float32 --out m";
};

TEST_F(Cuda, OnlyPlainCausalAttentionGoesToTheLibrary) {
  enum Way : uint8_t { kDefinition, kOwnKernel, kLibrary };
  const auto backend = make_shim_backend();
  const auto way = [&](int64_t width,
                       const std::function<void(Example&, AttentionOperands&)>& change,
                       Precision precision = Precision::bfloat16) {
    Example e;
    const Shape shape = activations(2, 6, 2, width);
    AttentionOperands operands{e.weights(shape),  e.weights(shape), e.weights(shape),
                               e.position(6) - 5, e.position(6),    0.5};
    change(e, operands);
    e.graph.set_output("y", attention(operands));
    const int passes = fused_attention_passes;
    EXPECT_LT(graph_error(backend, e.graph, e.values, "y", precision), 2e-2);
    if (count_nodes(Workspace(backend).tune(e.graph, precision), Op::attention) == 0)
      return kDefinition;
    return fused_attention_passes > passes ? kLibrary : kOwnKernel;
  };
  const auto plain = [](Example&, AttentionOperands&) {};
  EXPECT_EQ(way(8, plain), kLibrary);
  EXPECT_EQ(way(8, plain, Precision::float32), kDefinition);
  EXPECT_EQ(way(6, plain), kDefinition);
  EXPECT_EQ(way(8, [](Example& e, auto& a) { a.first = e.position(6) - 4; }), kOwnKernel);
  EXPECT_EQ(way(8, [](Example& e, auto& a) { a.last = e.position(6) - 2; }), kOwnKernel);
  EXPECT_EQ(
      way(8, [](Example& e,
                auto& a) { a.first = e.random_indices(activations(2, 6, 1, 1), -1, 7) - 0.5; }),
      kOwnKernel);
  EXPECT_EQ(way(8, [](Example& e, auto& a) { a.bias = e.weights(matrix(1, 6)); }), kOwnKernel);
  EXPECT_EQ(way(8, [](Example& e, auto& a) { a.dropout = {0.1, e.noise_key(), 1}; }), kOwnKernel);
  EXPECT_THAT(backend->warnings(), ::testing::IsEmpty());
  EXPECT_EQ(way(24, plain), kOwnKernel);
  EXPECT_THAT(backend->warnings(), ::testing::ElementsAre(HasSubstr("(not that width)")));
}

TEST_F(Cuda, AHeadAddsUpItsChunks) {
  Example e;
  const Tensor logits = linear(e.weights(activations(2, 150, 1, 2)), e.weights(matrix(2, 7001))) +
                        e.weights(matrix(1, 7001));
  EXPECT_LT(error_of(e, cross_entropy(logits, e.random_indices(activations(2, 150, 1, 1), -1, 7000),
                                      0.01)),
            2e-5);
}

TEST_F(Cuda, NearestCentroidsComeInChunks) {
  Example e;
  const Tensor chosen = nearest(e.weights(activations(2, 70, 2, 4)), e.weights(matrix(1500, 4, 2)));
  EXPECT_LT(error_of(e, chosen * e.weights(chosen.shape())), 1e-6);
}

// A narrow state that every lane reads, and a wide one, are both replaced where they are.
TEST_F(Cuda, UpdatesInPlaceSurviveReplayAndAMovedArena) {
  Example e;
  const Tensor wide = e.state("wide", matrix(5, 520));
  const Tensor narrow = e.state("narrow", matrix(5, 1));
  const Tensor next = wide * narrow + 1;
  e.graph.set_update(wide, next);
  e.graph.set_update(narrow, narrow * 0.5 + 0.25);
  e.graph.set_output("y", linear(next * 2, next, true));
  Graph larger;
  const Tensor x = larger.input({"x", InputKind::data, matrix(400, 520)});
  larger.set_output("z", linear(x * 2, x, true));

  Workspace workspace(make_shim_backend());
  Program program = workspace.load(make_plan(e.graph));
  for (const auto& [name, values] : e.values)
    program.write(name, std::vector<float>(values.begin(), values.end()));
  for (int run = 0; run < 5; ++run) {
    if (run == 3) workspace.load(make_plan(larger));
    program.run();
    e.values = evaluate_reference(e.graph, e.values);
  }
  for (const auto& [name, expected] : e.values) {
    std::vector<float> actual(expected.size());
    program.read(name, actual);
    expect_close({actual.begin(), actual.end()}, expected, 1e-5, name);
  }
}

TEST_F(Cuda, WritesLongerThanTheRingArriveWhole) {
  std::vector<float> values(9'000'000);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i);
  const auto buffer = make_shim_backend()->allocate(std::ssize(values) + 1, DType::float32);
  buffer->write(values, 1);
  std::vector<float> found(values.size());
  buffer->read(found, 1);
  EXPECT_TRUE(found == values);
  EXPECT_THROW(buffer->write(values, 2), Error);
}

TEST_F(Cuda, ARunMovesBetweenDevices) {
  TrainRequest options = tiny("cpu");
  options.settings.steps = 12;
  options.settings.precision = "float32";
  const double expected = run(options).state.best.loss();
  options.out = path("both");
  options.resume = true;
  run(options, 4);
  Recorder observer;
  observer.interrupt_at = 8;
  train(options, make_shim_backend(), observer);
  EXPECT_EQ(observer.step, 8);
  EXPECT_NEAR(run(options).state.best.loss(), expected, 1e-4);
}

TEST_F(Cuda, TheCommandsRunOnIt) {
  const Outcome trained = on_shim(std::string(kTrain) + " --device cuda");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.err, HasSubstr("CUDA, shim"));
  const auto generated = [&](const std::string& device) {
    return on_shim("headway generate m --prompt the --tokens 12 --temperature 0 --device " + device)
        .out;
  };
  EXPECT_GT(generated("cuda").size(), 12);
  EXPECT_EQ(generated("cuda"), generated("cpu"));
}

TEST_F(Cuda, AutoChecksAGpuOnceAndLeavesOneThatFails) {
  const std::string command = std::string(kTrain) + " --overwrite";
  const Outcome faulty = on_shim("SHIM_LOSES_LAUNCHES=1 " + command);
  EXPECT_EQ(faulty.status, 0);
  EXPECT_THAT(faulty.err, AllOf(HasSubstr("fails the check"), HasSubstr("  CPU, ")));
  const Outcome table = on_shim("SHIM_LOSES_LAUNCHES=1 headway selftest --brief --device cuda");
  EXPECT_EQ(table.status, 1);
  EXPECT_THAT(table.out, AllOf(HasSubstr("1 FAILED"), HasSubstr("compute capability 9.0")));

  EXPECT_THAT(on_shim(command).err,
              AllOf(HasSubstr("checking it once"), Not(HasSubstr("  CPU, "))));
  EXPECT_THAT(on_shim(command).err, AllOf(HasSubstr("CUDA, shim"), Not(HasSubstr("checking"))));
}

TEST_F(Cuda, TheSelftestStopsAtAFaultThatLasts) {
  const Outcome table = on_shim("SHIM_FAULTS=1 headway selftest --brief --device cuda");
  EXPECT_EQ(table.status, 1);
  EXPECT_THAT(table.out, AllOf(HasSubstr("The device is lost"), HasSubstr("0 of 1 checks")));
}

TEST_F(Cuda, AGpuThatIsNewerThanTheToolkitGetsPtx) {
  const Outcome trained = on_shim(fmt::format("SHIM_CAPABILITY=150 {} --device cuda", kTrain));
  EXPECT_EQ(trained.status, 0) << trained.err;
}

TEST_F(Cuda, SaysWhatIsMissing) {
  for (const auto& [setting, message, warns] :
       {std::tuple("SHIM_GPUS=0", "sees no GPU", false),
        std::tuple("SHIM_DRIVER=11080", "supports CUDA 11.8", true),
        std::tuple("SHIM_CAPABILITY=61", "compute capability 6.1", true),
        std::tuple("SHIM_MEGABYTES=8", "16.8 MB more is needed", true)}) {
    const Outcome asked = on_shim(fmt::format("{} {} --device cuda", setting, kTrain));
    EXPECT_EQ(asked.status, 2) << setting;
    EXPECT_THAT(asked.err, HasSubstr(message));
    const Outcome chosen = on_shim(fmt::format("{} {} --dry-run", setting, kTrain));
    EXPECT_EQ(chosen.status, 0) << chosen.err;
    EXPECT_EQ(chosen.err.find(message) != std::string::npos, warns) << chosen.err;
  }
  EXPECT_THAT(
      on_shim("SHIM_MEGABYTES=40 headway bench --device cuda --arch gpt2 --set width=512").err,
      ::testing::ContainsRegex("needs [0-9.]+ MB of memory, but only 25.2 MB"));
}

using Devices = FolderTest;

TEST_F(Devices, TheProgramNamesThemAndStartsWithoutAGpu) {
  const Outcome version = Process("headway --version", path("")).wait();
  EXPECT_THAT(version.out, HasSubstr("back ends: cpu"));
  EXPECT_EQ(version.out.find("cuda") == std::string::npos, cuda_build().empty());
  const Outcome refused = Process("headway selftest --device cuda", path("")).wait();
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err,
              HasSubstr(cuda_build().empty() ? "no CUDA back end" : "NVIDIA's driver"));
  const auto result =
      nlohmann::json::parse(Process("headway selftest --brief --json", path("")).wait().out);
  EXPECT_TRUE(result.at("ok"));
  EXPECT_GE(result.at("checks").size(), 5);
}

}  // namespace
}  // namespace headway::testing
