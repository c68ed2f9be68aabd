// Training and racing on several ranks, under a real mpirun.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "base/machine.h"
#include "experiment/compare/schedule.h"
#include "helpers/process.h"
#include "helpers/shim.h"
#include "helpers/training.h"
#include "model/tensor_file.h"
#include "train/step.h"

namespace headway::testing {
namespace {

// Left to itself, Open MPI spends seconds looking for networks and waiting for ranks that are gone.
// Jobs that start at once can also trip over each other in a shared temporary folder.
constexpr const char* kMpirun =
    "exec mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl "
    "self,vader --mca odls_base_sigkill_timeout 0 --mca orte_tmpdir_base \"$PWD\"";
constexpr const char* kSmallRun =
    "--set width=16 --set heads=2 --set depth=1 --set dropout=0.1 --precision float32 --threads 1";
// Rounding leaves far less than this, unless it takes a ReLU's input across 0.
constexpr double kRankTolerance = 1e-4;
constexpr const char* kOnText = "text.txt --tokenizer bytes --context 16 --batch 12";

class Ranks : public TrainingTest {
 protected:
  void SetUp() override {
#if !defined(HEADWAY_MPI) || defined(__SANITIZE_ADDRESS__)
    GTEST_SKIP() << "needs a build with MPI, and without the leak checker, which Open MPI fails";
#endif
  }

  static std::string on(int ranks, const std::string& arguments) {
    return fmt::format("{} headway {}", ranks > 1 ? fmt::format("{} -n {}", kMpirun, ranks) : "",
                       arguments);
  }

  static std::string training(const std::string& flags) {
    return fmt::format("train {} {}", kSmallRun, flags);
  }

  Outcome shell(const std::string& script) { return Process(script, path("")).wait(); }

  // Parsing it also shows that only one rank printed.
  nlohmann::json result_of(const std::string& script) {
    outcome_ = shell(script + " --json");
    EXPECT_EQ(outcome_.status, 0) << script << "\n" << outcome_.err;
    return nlohmann::json::parse(outcome_.out);
  }

  void expect_refusal(const std::string& script, const std::string& message) {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.err.find("headway: "), outcome.err.rfind("headway: ")) << outcome.err;
  }

  [[nodiscard]] int64_t saved_step(const std::string& model) const {
    return fs::exists(path(model + "/config.json")) ? read_run_state(path(model)).step : -1;
  }

  // Over all the weights, centroids and tables among them, relative to their size.
  [[nodiscard]] double distance(const std::string& first, const std::string& second,
                                const char* file = kWeightsFile) const {
    const Model model = open_model(path(first)).model;
    const TensorFile one(fs::path(path(first)) / file);
    const TensorFile other(fs::path(path(second)) / file);
    double apart = 0;
    double size = 0;
    for (const Input& parameter :
         parameters_of(lower(model.architecture, model.sizes(1), Mode::training))) {
      const std::vector<float> a = one.values(parameter);
      const std::vector<float> b = other.values(parameter);
      for (size_t i = 0; i < a.size(); ++i) {
        apart += std::pow(a[i] - b[i], 2);
        size += std::pow(a[i], 2);
      }
    }
    return std::sqrt(apart / size);
  }

  void expect_same_training(const std::string& flags, int ranks, const std::string& parts = "") {
    const std::string command = training(flags + " --steps 12 --valid-every 6");
    const nlohmann::json alone = result_of(on(1, command + " --out alone"));
    const nlohmann::json shared = result_of(on(ranks, command + " --out shared " + parts));
    EXPECT_THAT(outcome_.err, HasSubstr(fmt::format("ranks       {},", ranks)));
    EXPECT_EQ(shared.at("tokens"), alone.at("tokens"));
    for (const char* key : {"valid_loss", "valid_bits_per_byte"})
      EXPECT_NEAR(shared.at(key), alone.at(key), kRankTolerance) << key;
    EXPECT_EQ(shared.value("valid_bleu", 0.0), alone.value("valid_bleu", 0.0));
    EXPECT_LT(distance("alone", "shared"), kRankTolerance);
  }

  Outcome outcome_;
};

// Large enough for several buckets.
TEST_F(Ranks, MatchOneProcessOnGpt2) {
  expect_same_training(fmt::format("{} --arch gpt2 --set width=64 --set hidden=4096", kOnText), 2);
}

// Many clusters would be seeded from the same token, and rounding would choose between them.
TEST_F(Ranks, MatchOneProcessOnNGrammer) {
  expect_same_training(
      fmt::format("{} --arch n-grammer --set clusters=4 --set ngram_rows=64", kOnText), 2);
}

TEST_F(Ranks, MatchOneProcessOnTransformer) {
  write("target.txt", sample_text(1'500));
  expect_same_training(
      "--source target.txt --target target.txt --arch transformer --vocab 300 --batch 5", 2);
}

TEST_F(Ranks, ThreeMatchOneProcessOnASampledSoftmaxInParts) {
  expect_same_training(fmt::format("{} --arch fast --set samples=32", kOnText), 3,
                       "--accumulate 2");
}

TEST_F(Ranks, MatchOneProcessOnExpertsInGroupsThatFitARank) {
  expect_same_training(fmt::format("{} --arch switch --set group=48", kOnText), 2);
}

// The shim has two GPUs, and passes NCCL's calls to MPI.
TEST_F(Ranks, TwoGpusMatchOne) {
  if (cuda_build().find("NCCL") == std::string::npos) GTEST_SKIP() << "needs a build with NCCL";
  SKIP_WITHOUT_SHIM();
  const std::string command =
      training("text.txt --tokenizer bytes --context 8 --batch 4 --arch fast --steps 4");
  result_of(on(1, command + " --out alone --device cpu"));
  result_of(kUseShim + on(2, command + " --out shared --device cuda"));
  EXPECT_LT(distance("alone", "shared"), kRankTolerance);
  expect_refusal(
      std::string(kUseShim) + "export SHIM_GPUS=1; " + on(2, command + " --out one --device cuda"),
      "two ranks have the same GPU");
  const Outcome lost = shell(std::string(kUseShim) + "export SHIM_LOSES_A_RANK=1; " +
                             on(2, command + " --out lost --device cuda"));
  EXPECT_NE(lost.status, 0);
  EXPECT_THAT(lost.err, HasSubstr("NCCL failed"));
}

// The model has a memory, which a checkpoint must hold for the rows of every rank.
TEST_F(Ranks, AKilledRankEndsTheJobWhichResumesOnOtherNumbers) {
  TrainRequest options = tiny("m");
  options.architecture = write("smooth.arch", "extends transformer-xl\nfn activate(x) = gelu(x)\n");
  options.settings.batch = 6;
  options.settings.steps = 1'000'000;
  options.settings.warmup = 0;
  options.settings.precision = "float32";
  options.resume = true;
  run(options, 3);
  const auto start = [&](int ranks) {
    return fmt::format(
        "{} -n {} bash -c 'echo $$ > rank$OMPI_COMM_WORLD_RANK; exec headway train --resume --out "
        "m "
        "--threads 1 --checkpoint-every 0.0001s'",
        kMpirun, ranks);
  };
  const auto signal_rank_one_after = [&](int64_t step, int number) {
    ASSERT_TRUE(eventually([&] { return saved_step("m") > step; }));
    const pid_t id = std::stoi(read_file(path("rank1")));
    ASSERT_GT(id, 0);
    ::kill(id, number);
  };

  Process killed(start(2), path(""));
  signal_rank_one_after(5, SIGKILL);
  const Stopwatch since_kill;
  const Outcome death = killed.wait();
  EXPECT_LT(since_kill.seconds(), 10);
  EXPECT_NE(death.status, 0);
  EXPECT_THAT(death.err, AllOf(HasSubstr("rank 1"), HasSubstr("signal 9")));

  Process interrupted(start(3), path(""));
  signal_rank_one_after(saved_step("m"), SIGTERM);
  const Outcome stop = interrupted.wait();
  EXPECT_EQ(stop.status, 130) << stop.err;
  EXPECT_THAT(stop.err, HasSubstr(fmt::format("saved at step {};", saved_step("m"))));

  expect_refusal(on(4, "train --resume --out m"), "batch of 6 cannot be shared among 4 ranks");
  const int64_t end = saved_step("m") + 3;
  const RunState resumed = run(options, end).state;
  EXPECT_THAT(last_.notes, HasSubstr(fmt::format("from step {},", end - 3)));
  options.out = path("calm");
  EXPECT_NEAR(resumed.smoothed_loss, run(options, end).state.smoothed_loss, kRankTolerance);
  EXPECT_LT(distance("m", "calm", "checkpoint/state.safetensors"), kRankTolerance);
}

TEST_F(Ranks, GoByOneClockAndSizeTheModelTogether) {
  const nlohmann::json result =
      result_of(on(2, "train text.txt --time 0.3s --epochs 0 --patience 0 --out m"));
  EXPECT_EQ(result.at("stop_reason"), "budget");
  EXPECT_THAT(outcome_.err, HasSubstr("sizing"));
  const int threads = std::max(available_threads() / 2, 1);
  EXPECT_THAT(outcome_.err, HasSubstr(fmt::format(", {} thread", threads)));
}

TEST_F(Ranks, ThatDifferRefuseToStart) {
  const std::string command = training(fmt::format("{} --steps 1 --out m --arch", kOnText));
  const auto pair = [&](const std::string& first, const std::string& second) {
    return fmt::format("{0} -n 1 headway {1} {2} : -n 1 -wdir elsewhere headway {1} {3}", kMpirun,
                       command, first, second);
  };
  fs::create_directory(path("elsewhere"));
  expect_refusal(pair("gpt2 --seed 1", "gpt2 --seed 2"),
                 "the word after '--seed' is '1' on rank 0 and '2' on rank 1");
  expect_refusal(pair("gpt2", "gpt2"), "rank 1: cannot read text.txt");
  write("elsewhere/text.txt", sample_text(10'000, 1));
  write("mine.arch", "extends gpt2\n");
  write("elsewhere/mine.arch", "extends gpt2\nfn activate(x) = relu(x)\n");
  const Outcome outcome = shell(pair("mine.arch", "mine.arch"));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("checksum of the data is"),
                                 HasSubstr("checksum of the architecture is")));
  EXPECT_FALSE(fs::exists(path("m")));
}

// Rank 0 waits for ever to open its architecture, so it comes to no meeting.
TEST_F(Ranks, AFailureEndsARankThatNeverHearsOfIt) {
  fs::create_directory(path("elsewhere"));
  const Outcome outcome =
      shell(fmt::format("mkfifo mine.arch; {0} -n 1 headway {1} : -n 1 -wdir elsewhere headway {1}",
                        kMpirun, "bench --arch mine.arch"));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("headway: rank 1: "), HasSubstr("mine.arch")));
}

TEST_F(Ranks, ShareTheRunsOfARace) {
  const std::string command =
      fmt::format("compare {} {} --arch vanilla --arch primer-ez --steps 8 --seeds 2 --rungs 2",
                  kOnText, kSmallRun);
  result_of(on(1, command + " --out alone"));
  EXPECT_EQ(result_of(on(2, command + " --out shared")).at("results").size(), 2);
  const Race alone = load_race(path("alone"));
  const Race shared = load_race(path("shared"));
  EXPECT_TRUE(shared.finished);
  for (int i = 0; i < 8; ++i) {
    const auto loss = [&](const Race& race) { return race.find(i % 2, i / 2 % 2, i / 4)->loss; };
    EXPECT_EQ(loss(shared), loss(alone)) << i;
  }

  Race planned = alone;
  planned.runs.clear();
  const std::vector<std::optional<Job>> round = next_round(planned, 2);
  ASSERT_TRUE(round[0] && round[1]);
  EXPECT_NE(round[0].value_or(Job{}).entrant, round[1].value_or(Job{}).entrant);
}

TEST_F(Ranks, BenchCountsTheBytesExchanged) {
  const nlohmann::json result =
      result_of(on(2, fmt::format("bench --arch gpt2 {} --context 16 --steps 1", kSmallRun)));
  // Every gradient, the loss and the count of tokens.
  EXPECT_EQ(result.at("exchanged_bytes"), 4 * (result.at("parameters").get<int64_t>() + 2));
  expect_refusal(on(2, "eval m text.txt"), "'eval' runs in one process");
}

TEST(Exchanges, StartDuringTheBackwardPassAndAreAwaitedAfterIt) {
  const Architecture architecture = with_settings(load_architecture("gpt2"), {"width=256"});
  const Workspace workspace(make_cpu_backend({1}));
  const StepPlans plans = plan_step(architecture, {.sizes = {512, 16, 4}, .ranks = 2}, workspace);
  int under_way = 0;
  int awaited = 0;
  double overlapped = 0;
  for (const Instruction& instruction : plans.update.instructions) {
    under_way += instruction.op == Op::exchange ? 1 : 0;
    awaited += instruction.op == Op::exchange_wait ? 1 : 0;
    if (under_way > 0 && awaited == 0) overlapped += instruction.flops;
  }
  EXPECT_GT(under_way, 3);
  EXPECT_EQ(awaited, under_way);
  // The backward pass is two thirds of a rank's work.
  EXPECT_GT(overlapped, 0.5 * plans.flops() / 2);
}

}  // namespace
}  // namespace headway::testing
