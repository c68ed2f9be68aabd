// The automatic choice of a size, and of how much text to read.
#include "train/sizing.h"

#include <gtest/gtest.h>

#include <set>
#include <sstream>

#include "backend/cpu/cpu.h"
#include "base/fail.h"
#include "data/corpus.h"
#include "data/excerpt.h"
#include "helpers/training.h"
#include "model/tensor_file.h"
#include "tasks/text/text_task.h"
#include "train/recipe.h"

namespace headway::testing {
namespace {

constexpr RunFacts kLaptop{2e11, 4, 16e9};

struct Choice {
  std::map<std::string, double> settings;
  TrainSettings chosen;
  double epochs = 0;

  [[nodiscard]] double size() const {
    return settings.at("depth") * settings.at("width") * settings.at("width");
  }
};

Choice choice_for(const TrainRequest& request, int64_t bytes, RunFacts facts = kLaptop) {
  const Architecture base = with_settings(load_architecture(kDefaultArchitecture), request.set);
  facts.parts = request.settings.accumulate.value_or(1);
  facts.text_bytes = bytes;
  facts.text_tokens = bytes / 4;
  const int64_t vocab = size_vocabulary(base, request.settings, facts).value_or(0);
  const Sizing sizing = size_run(base, request.settings, facts, vocab);
  return {settings_of(sizing.architecture, {vocab, 8}).numbers, sizing.settings,
          sizing.tokens / static_cast<double>(facts.text_tokens)};
}

TrainRequest lasting(double seconds) {
  TrainRequest options;
  options.settings.time = seconds;
  return options;
}

TEST(Sizing, FollowsTheSpeedThatAStepOfItsSizeReaches) {
  const Architecture fast = load_architecture(kDefaultArchitecture);
  const TrainSettings chosen = lasting(600).settings;
  RunFacts facts{4e13, 32, 64e9, 1, 4'000'000'000, 1'000'000'000};
  const int estimated = size_run(fast, chosen, facts, 8192).rung;
  std::vector<int> timed;
  // Small models make poor use of this machine.
  const auto speed_of = [](const Sizing& sizing) { return 1e11 * (1 + sizing.rung) / sizing.work; };
  const Sizing sizing =
      size_timed_run(fast, chosen, facts, 8192, [&](const Sizing& tried, int64_t) {
        timed.push_back(tried.rung);
        return speed_of(tried);
      });
  EXPECT_EQ(timed.front(), estimated);
  EXPECT_EQ(timed.back(), sizing.rung);
  EXPECT_LT(sizing.rung, estimated - 1);
  EXPECT_NEAR(sizing.tokens, 600 * speed_of(sizing), 1);
}

TEST(Sizing, TimesRealStepsOnlyBeyondTwoCoresAndUnderABudgetOfTime) {
  const TrainSettings chosen = lasting(1).settings;
  const auto three = make_cpu_backend({3});
  EXPECT_FALSE(step_timer(*make_cpu_backend({2}), "float32", chosen, Cluster::alone()));
  EXPECT_FALSE(step_timer(*three, "float32", {.steps = 5}, Cluster::alone()));
  for (const char* name : {"fast", "fast-translator"}) {
    const Sizing sizing =
        size_run(load_architecture(name), chosen, {1e9, 3, 1e9, 1, 8000, 2000}, 400);
    EXPECT_TRUE(step_timer(*three, "float32", chosen, Cluster::alone())(sizing, 400)) << name;
  }
}

TEST(Sizing, GrowsWithTheBudgetAsFarAsTheTextAllows) {
  for (const int64_t bytes : {50'000LL, 50'000'000LL, 50'000'000'000LL}) {
    double last = 0;
    for (const double seconds : {10.0, 600.0, 259'200.0}) {
      const Choice choice = choice_for(lasting(seconds), bytes);
      EXPECT_GE(choice.size(), last);
      EXPECT_LE(choice.size(), std::max(static_cast<double>(bytes) / 50, 2e4));
      EXPECT_LE(choice.epochs, 32);
      if (choice.epochs <= 1 || choice.epochs > 3) {
        EXPECT_EQ(choice.settings.at("dropout") > 0, choice.epochs > 3) << bytes << " " << seconds;
      }
      last = choice.size();
    }
  }
  EXPECT_GE(choice_for(lasting(259'200), 50'000'000'000).settings.at("width"), 384);
}

TEST(Sizing, FollowsTheMachineOnlyUnderABudgetOfTime) {
  constexpr RunFacts kServer{2e13, 64, kLaptop.free_bytes};
  constexpr int64_t kBytes = 5'000'000'000;
  EXPECT_GT(choice_for(lasting(600), kBytes, kServer).size(),
            choice_for(lasting(600), kBytes).size());
  EXPECT_LT(choice_for(lasting(86'400), kBytes, {2e13, 64, 500'000'000}).size(),
            choice_for(lasting(86'400), kBytes, kServer).size());
  TrainRequest steps;
  steps.settings.steps = 20'000;
  EXPECT_EQ(choice_for(steps, kBytes, kServer).settings, choice_for(steps, kBytes).settings);
  EXPECT_EQ(choice_for(steps, kBytes, kServer).chosen.batch,
            choice_for(steps, kBytes).chosen.batch);
}

TEST(Sizing, AFlagOverridesItsPartAndTheRestAdapts) {
  TrainRequest options = lasting(600);
  const Choice automatic = choice_for(options, 5'000'000);
  options.set = {"width = 512"};
  options.settings.context = 40;
  options.settings.accumulate = 7;
  const Choice wide = choice_for(options, 5'000'000);
  EXPECT_EQ(wide.settings.at("width"), 512);
  EXPECT_EQ(wide.chosen.context, 40);
  EXPECT_EQ(wide.chosen.batch.value_or(1) % 7, 0);
  EXPECT_LT(wide.settings.at("dropout"), automatic.settings.at("dropout")) << "it reads less";
}

TEST(Sizing, TimeThatASmallTextCannotUseGoesToAnEnsemble) {
  const auto networks = [](const TrainRequest& request, int64_t bytes) {
    return choice_for(request, bytes).settings.at("ensemble.size");
  };
  EXPECT_EQ(networks(lasting(1), 50'000), 1);
  EXPECT_EQ(networks(lasting(5), 50'000), 3);
  EXPECT_EQ(networks(lasting(600), 50'000), 8);
  EXPECT_EQ(networks(lasting(600), 50'000'000), 1);
  TrainRequest limited = lasting(600);
  limited.settings.epochs = 3;
  EXPECT_EQ(networks(limited, 50'000), 1);
}

TEST(Sizing, OnlyAFarLongerTextIsCut) {
  EXPECT_EQ(readable_bytes({.time = 1}, 2), 64e6);
  EXPECT_GT(readable_bytes({.time = 86'400}, 2), 1e10);
}

using Sized = TrainingTest;

TEST_F(Sized, ALimitOnEpochsEndsARunAndItsSchedule) {
  TrainRequest options = tiny();
  options.settings.steps.reset();
  options.settings.time = 1e12;
  options.settings.epochs = 0.1;
  const TrainResult result = run(options);
  EXPECT_EQ(result.state.stop_reason, "epochs");
  EXPECT_NEAR(static_cast<double>(result.state.tokens), 1800, 150);
  options = tiny("by steps");
  options.settings.steps = result.state.step;
  run(options);
  EXPECT_TRUE(weights_of("model") == weights_of("by steps"));
}

TEST_F(Sized, AFileThatExtendsTheDefaultIsSizedLikeIt) {
  const auto plan_of = [&](const std::string& architecture) {
    TrainRequest request{
        .data = tiny().data, .architecture = architecture, .settings = {.time = 3600}};
    return plan_run(request, *make_cpu_backend({2}), last_);
  };
  const auto numbers_of = [](const RunPlan& plan) {
    return settings_of(plan.model.architecture, plan.model.sizes(1)).numbers;
  };
  const RunPlan usual = plan_of("");
  const RunPlan extended = plan_of(write("mine.arch", "extends fast\n"));
  EXPECT_EQ(numbers_of(extended), numbers_of(usual));
  EXPECT_EQ(extended.recipe, usual.recipe);
  EXPECT_GT(numbers_of(extended).at("dropout"), 0);
  EXPECT_EQ(extended.recipe.epochs, 32);
  EXPECT_THAT(to_string(extended.model.architecture), Not(HasSubstr("sizing.")));

  const RunPlan own = plan_of(write("own.arch", "extends fast\nheads = 5\ntrain.batch = 3\n"));
  EXPECT_EQ(std::fmod(numbers_of(own).at("width"), 10), 0);
  EXPECT_EQ(own.recipe.batch, 3);
}

TEST_F(Sized, AnyFileMayBringARuleOfItsOwn) {
  TrainRequest request = tiny();
  request.set = {};
  request.settings.batch.reset();
  request.architecture = write("own.arch", R"(extends vanilla, sizing
sizing.rungs = 9
sizing.fits = run.weights < 1000 * given.steps
width = 16 * (run.rung + 1)
depth = 1
train.batch = width / 16
fn activate(x) = relu(x) * (1 + run.rung)
)");
  run(request);
  const StoredModel stored = open_model(path("model"));
  EXPECT_EQ(settings_of(stored.model.architecture, stored.model.sizes(1)).numbers.at("width"), 48);
  EXPECT_EQ(parse_training(stored.training).recipe.batch, 3);
  EXPECT_EQ(number_of(stored.model.architecture, "run.rung", kNominalSizes), 2);
}

TEST_F(Sized, TheDefaultLearnsAndResumesBitForBit) {
  TrainRequest options = tiny();
  options.architecture = "";
  options.settings.tokenizer.reset();
  options.set = {"width=16", "samples=64", "repeats=4"};
  options.settings.steps = 120;
  const double loss = run(options).state.best.loss();
  EXPECT_LT(loss, 3);
  options.out = path("resumed");
  run(options, 50);
  options.resume = true;
  EXPECT_EQ(run(options).state.best.loss(), loss);
  EXPECT_TRUE(weights_of("model") == weights_of("resumed"));
  EXPECT_THAT(last_.notes, Not(HasSubstr("ignores")));
}

TEST_F(Sized, EachNetworkOfAnEnsembleLearnsAsItWouldAlone) {
  const auto trained = [&](const char* out, const std::string& size) {
    TrainRequest request = tiny(out);
    request.architecture = "";
    request.set = {"width=16",       "depth=1",        "bigram_rows=64",       "repeats=1",
                   "counts.order=0", "counts.cache=0", "ensemble.size=" + size};
    request.settings.clip = 0;
    return run(request).state.best.loss();
  };
  const double alone = trained("one", "1");
  EXPECT_LT(trained("three", "3"), 1.05 * alone) << "idle networks would flatten the logits";
  const TensorFile one(path("one/model.safetensors"));
  const TensorFile three(path("three/model.safetensors"));
  Workspace workspace(make_cpu_backend({1}));
  for (const Input& parameter : open_model(path("one")).model.parameters(Mode::training)) {
    const auto values_in = [&](const TensorFile& file) {
      std::vector<float> values(parameter.shape.size());
      file.load(workspace, parameter);
      workspace.buffer(parameter).read(values);
      return values;
    };
    EXPECT_THAT(values_in(three), ::testing::Pointwise(::testing::FloatNear(1e-3F), values_in(one)))
        << parameter.name;
  }
}

class Excerpt : public FolderTest {
 protected:
  static constexpr int kLines = 100'000;

  static std::string numbered(const char* format) {
    std::string text;
    for (int line = 0; line < kLines; ++line) text += fmt::format(fmt::runtime(format), line);
    return text;
  }

  std::string read(const std::vector<std::string>& files, double share) const {
    std::string all;
    read_text(take_excerpt(open_text(files, {}, path("")), share, path("")),
              [&](const Piece& piece) { all += piece.text; });
    return all;
  }

  // Fails unless every line is whole.
  std::set<int> lines_of(const std::vector<std::string>& files) const {
    std::set<int> numbers;
    std::istringstream text(read(files, 0.1));
    for (std::string line; std::getline(text, line);) {
      const int number = std::stoi(line);
      EXPECT_EQ(line, fmt::format("{:06} is the número of this line", number));
      EXPECT_TRUE(numbers.insert(number).second);
    }
    return numbers;
  }
};

TEST_F(Excerpt, IsWholeLinesFromAllOverTheText) {
  const std::string plain = numbered("{:06} is the número of this line\r\n");
  std::vector<std::string> shards;
  for (size_t at = 0; at < plain.size(); at += plain.size() / 200)
    shards.push_back(
        write(std::to_string(at), "\xEF\xBB\xBF" + plain.substr(at, plain.size() / 200)));
  for (const std::vector<std::string>& files :
       {{write("a.txt", plain)},
        {write("a.jsonl", numbered("{{\"text\": \"{:06} is the número of this line\\n\"}}\n"))},
        shards}) {
    const std::set<int> lines = lines_of(files);
    EXPECT_NEAR(static_cast<double>(lines.size()), 0.1 * kLines, 0.02 * kLines);
    EXPECT_GT(*lines.rbegin(), 0.8 * kLines);
  }
}

TEST_F(Excerpt, CutsAnEndlessLineBetweenCharactersButNeverARecord) {
  std::string line;
  while (line.size() < 1'000'000) line += "日本語";
  EXPECT_NEAR(static_cast<double>(read({write("a.txt", line)}, 0.25).size()), 250'000, 70'000);
  const std::string record = R"({"text": ")" + line + "\"}\n";
  EXPECT_EQ(read({write("a.jsonl", record + record + record)}, 0.01), line);
}

TEST_F(Excerpt, EncodingIsTheSameOnAnyNumberOfThreads) {
  const ScannedText text =
      scan_text(open_text({write("a.txt", sample_text(1'700'000))}, {}, path("")));
  const Tokenizer tokenizer = fit_tokenizer(split_text(text, {}), "bpe", 400, Cache(path("one")));
  const TokenFile one = encode_text(text, tokenizer, Cache(path("one")), 1);
  const TokenFile three = encode_text(text, tokenizer, Cache(path("three")), 3);
  ASSERT_EQ(one.size(), three.size());
  std::string decoded;
  for (int64_t i = 0; i < one.size(); ++i)
    decoded += one[i] == three[i] ? tokenizer.piece(one[i]) : "?";
  EXPECT_TRUE(decoded == read_file(path("a.txt")));
}

}  // namespace
}  // namespace headway::testing
