// What particular models need of training, evaluation and generation.
#include <gtest/gtest.h>

#include <cmath>

#include "backend/cpu/cpu.h"
#include "decode/probe.h"
#include "helpers/architectures.h"
#include "helpers/training.h"
#include "model/tensor_file.h"
#include "tasks/text/text_task.h"
#include "train/recipe.h"

namespace headway::testing {
namespace {

class Models : public TrainingTest {
 protected:
  [[nodiscard]] TrainRequest of(const std::string& preset, const std::string& out = "model") const {
    TrainRequest options = tiny(out);
    options.architecture = preset;
    return options;
  }
};

class EachModel : public Models, public ::testing::WithParamInterface<std::string> {};

TEST_P(EachModel, LearnsAndResumesToTheSameBytes) {
  const auto options = [&](const std::string& out) {
    TrainRequest made = of(GetParam(), out);
    made.set.emplace_back("dropout=0.1");
    made.settings.accumulate = 2;
    made.settings.lr = 0.01;
    made.resume = true;
    return made;
  };
  EXPECT_LT(run(options("straight")).state.best.loss(), 4.5) << "from 5.6";
  EXPECT_FALSE(run(options("broken"), 11).state.finished);
  run(options("broken"));
  EXPECT_TRUE(weights_of("broken") == weights_of("straight"));
}

INSTANTIATE_TEST_SUITE_P(Presets, EachModel, every_preset(), test_name);

TEST_F(Models, EachOptimizerLearnsAndResumes) {
  for (const std::string name : {"adafactor", "lamb", "adagrad"}) {
    TrainRequest options = tiny(name);
    options.set = {"width=128", "heads=2", "depth=1", "hidden=128"};
    options.settings.optimizer = name;
    options.settings.group = std::vector<std::string>{"*.gain=adamw:0.5"};
    options.resume = true;
    EXPECT_LT(run(options).state.best.loss(), 4.5) << name;
    options.out += "-broken";
    run(options, 11);
    run(options);
    EXPECT_TRUE(weights_of(name) == weights_of(name + "-broken")) << name;
  }
  TrainRequest options = tiny();
  for (const auto& [group, cause] : {std::pair("nothing=lamb", "no parameter matches"),
                                     {"*=newton", "choose adamw"},
                                     {"*", "PATTERN=OPTIMIZER"},
                                     {"*=lamb:x", "factor"}}) {
    options.settings.group = std::vector<std::string>{group};
    EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr(cause));
  }
}

TEST(Groups, TheLastMatchHoldsButCannotThawWhatTheArchitectureFroze) {
  const std::vector<Input> assigned = assign_optimizers(
      {.group = {"*=adamw:0", "b*=lamb:2"}}, {{"a"}, {"b"}, {.name = "b2", .rate = 0}}, {});
  EXPECT_EQ(assigned[0].rate, 0);
  EXPECT_EQ(assigned[1].rate, 2);
  EXPECT_EQ(assigned[2].rate, 0);
}

TEST_F(Models, AMemoryCarriesWhatTheContextCannot) {
  // Each line is a random letter four times, and a window is one token. So only a memory can tell
  // where the line ends.
  std::string text;
  for (uint64_t line = 0; line < 3000; ++line)
    text += std::string(4, static_cast<char>('a' + line * line / 7 % 4)) + "\n";
  const auto loss = [&](const std::string& memory) {
    TrainRequest options = of("transformer-xl", "memory" + memory);
    options.data.files = {write("lines.txt", text)};
    options.set.push_back("memory=" + memory);
    options.settings.context = 1;
    options.settings.batch = 32;
    options.settings.passage = 0;
    options.settings.steps = 400;
    run(options);
    return score("memory" + memory, write("test.txt", text.substr(0, 500))).loss();
  };
  EXPECT_LT(loss("4"), loss("0") - 0.2);
}

TEST_F(Models, WithSameLengthTheScoreDoesNotDependOnTheSegments) {
  TrainRequest options = of("transformer-xl");
  options.set.insert(options.set.end(),
                     {"depth=2", "eval_memory=20", "same_length=true", "clamp=9"});
  run(options);
  const std::string text = write("test.txt", sample_text(500, 1));
  const double nats = score("model", text).nats;
  EXPECT_NEAR(score("model", text, {}, 1, 7).nats, nats, 1e-5 * nats);
  EXPECT_THAT(refusal_of([&] { std::ignore = score("model", text, {.stride = 4}); }),
              HasSubstr("memory"));
}

TEST_F(Models, AnAdaptiveSoftmaxOverWordsIsADistribution) {
  TrainRequest options = of("transformer-xl");
  options.settings.tokenizer = "words";
  options.set.insert(options.set.end(),
                     {"adaptive=true", "band_divisor=2", "cut1=5", "cut2=12", "cut3=30"});
  options.settings.steps = 300;
  const RunState state = run(options).state;
  // Training computes each token's band alone, and validation the softmax of all the logits.
  EXPECT_NEAR(state.smoothed_loss, state.best.loss(), 0.1);
  EXPECT_LT(state.best.bits_per_byte(), 0.7);
}

TEST_F(Models, SeedingPutsTheClustersToUse) {
  const auto use = [&](const std::string& patience) {
    TrainRequest options = of("n-grammer", "patience" + patience);
    options.set.insert(options.set.end(),
                       {"clusters=16", "ngram_rows=300", "cluster_patience=" + patience});
    options.settings.steps = 300;
    return run(options).state.gauges.at("cluster_use");
  };
  const double restarted = use("10");
  EXPECT_GT(restarted, 0.9);
  EXPECT_LT(use("0"), restarted);
  EXPECT_THAT(read_file(path("patience0/metrics.jsonl")), HasSubstr(R"("gauges":{"cluster_use":)"));
}

TEST(NGrammer, AStepTouchesNoMoreForALargerTable) {
  const auto work = [](const std::string& rows) {
    const Workspace workspace(make_cpu_backend());
    const Plan plan =
        plan_step(sized("n-grammer", {"ngram_rows=" + rows}), {{500, 16, 2}}, workspace).update;
    int64_t elements = plan.arena_bytes;
    for (const Instruction& instruction : plan.instructions) {
      const bool in_place = instruction.op == Op::put &&
                            instruction.outputs[0].buffer == instruction.inputs[0].buffer;
      for (const Operand& output : instruction.outputs)
        elements += in_place ? 0 : output.shape.size();
    }
    return elements;
  };
  EXPECT_EQ(work("2000000"), work("1000"));
}

TEST_F(Models, TheTutorialsFilesWork) {
  const std::string page = read_file(fs::path(HEADWAY_SOURCE_DIR) / "docs/new-ideas.md");
  int files = 0;
  for (size_t at = 0; (at = page.find("```\n# ", at)) != std::string::npos; ++files) {
    at += 4;
    const std::string file = write("idea.arch", page.substr(at, page.find("```", at) - at));
    const Probe probe =
        probe_architecture(sized(file, {"width=16"}), 30, 40, make_cpu_backend({2}));
    EXPECT_EQ(probe.from_later_tokens + probe.from_other_rows, 0);
    EXPECT_LT(probe.from_caching, 1e-5);
    EXPECT_LT(run(of(file, std::to_string(files))).state.best.loss(), 4.5);
  }
  EXPECT_EQ(files, 2);
}

}  // namespace
}  // namespace headway::testing
