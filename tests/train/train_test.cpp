// Whole runs: learning, stopping, resuming, and the folder that they leave.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu.h"
#include "base/numbers.h"
#include "helpers/training.h"
#include "train/plan.h"

namespace headway::testing {
namespace {

using Train = TrainingTest;

TEST_F(Train, LearnsAndReportsWhatEvaluationFinds) {
  TrainRequest options = tiny();
  options.settings.steps = 400;
  options.data.valid_files = {
      write("valid.txt", sample_text(40'000, 1))};  // more than validation samples
  const TrainResult result = run(options);
  EXPECT_LT(result.state.best.loss(), 1.0);
  EXPECT_EQ(result.state.tokens, 400 * 4 * 16);
  EXPECT_EQ(result.state.best.nats, score("model", options.data.valid_files[0]).nats);
}

TEST_F(Train, LearnsRealText) {
  const fs::path plays = fs::path(HEADWAY_SOURCE_DIR) / "../shared/data/tinyshakespeare/input.txt";
  if (!fs::exists(plays)) GTEST_SKIP() << "no " << plays;
  TrainRequest options = tiny();
  options.data.files = {plays.string()};
  options.set[0] = "width=32";
  options.settings.steps = 500;
  options.settings.batch = 8;
  EXPECT_LT(run(options).state.best.loss(), 2.4) << "which letter pairs alone cannot reach";
}

TEST_F(Train, AResumedRunEndsWithTheSameBytes) {
  for (const int micro_batches : {1, 2}) {
    const auto options = [&](const std::string& out) {
      TrainRequest made = tiny(out + std::to_string(micro_batches));
      made.set.emplace_back("dropout=0.2");
      made.settings.accumulate = micro_batches;
      made.settings.valid_every = 8;
      made.resume = true;
      return made;
    };
    const TrainResult straight = run(options("straight"));
    for (const int stop : {0, 3, 16, 29}) {
      const RunState state = run(options("broken"), stop).state;
      EXPECT_FALSE(state.finished);
      EXPECT_EQ(state.step, stop);
    }
    EXPECT_EQ(run(options("broken")).state.best.nats, straight.state.best.nats);
    EXPECT_TRUE(weights_of(options("broken").out) == weights_of(options("straight").out));
    const auto lines = [&](const std::string& out) {
      return std::ranges::count(read_file(options(out).out / "metrics.jsonl"), '\n');
    };
    EXPECT_EQ(lines("broken"), lines("straight"));
  }
}

TEST_F(Train, TheSeedChangesTheWeightsButNotTheValidationText) {
  TrainRequest options = tiny("other");
  options.settings.seed = 2;
  EXPECT_EQ(run(options).state.best.bytes, run(tiny()).state.best.bytes);
  EXPECT_THAT(last_.notes,
              AllOf(HasSubstr("held out as whole passages"), HasSubstr("also occurs in training")));
  EXPECT_FALSE(weights_of("other") == weights_of("model"));
}

TEST_F(Train, ResumeKeepsTheSavedPlanAndLeavesAFinishedRunAlone) {
  run(tiny(), 10);
  TrainRequest options;
  options.out = path("model");
  options.data.cache_folder = path("cache");
  options.resume = true;
  options.settings.steps = 99;
  EXPECT_EQ(run(options).state.step, 30);
  EXPECT_THAT(last_.notes, HasSubstr("keeps the saved plan"));

  const std::string weights = weights_of("model");
  EXPECT_TRUE(run(options).state.finished);
  EXPECT_EQ(last_.step, 0);
  EXPECT_TRUE(weights_of("model") == weights);
}

TEST_F(Train, ResumingOnChangedTextIsRefused) {
  TrainRequest options = tiny();
  options.resume = true;
  run(options, 10);
  write("text.txt", sample_text(20'000) + "more\n");
  EXPECT_THAT(refusal_of([&] { run(options); }),
              AllOf(HasSubstr("has changed"), HasSubstr("--from")));
  options.data.files = {write("moved.txt", replace_all(sample_text(20'000), "\n", "\r\n"))};
  EXPECT_TRUE(run(options).state.finished);
}

TEST_F(Train, PipedTextHasToBeSuppliedAgain) {
  EXPECT_THAT(refusal_of([] { files_again({}, {"-"}); }), HasSubstr("repeat the first command"));
  EXPECT_EQ(files_again({"a.txt"}, {"-"}), files_again({}, {"a.txt"}));
}

TEST_F(Train, ATimeBudgetIsSpentOverResumes) {
  TrainRequest options = tiny();
  options.settings.steps.reset();
  options.settings.time = 1;
  options.settings.patience = 0;
  options.resume = true;
  const double before = run(options, 1).state.times.train;
  const RunState state = run(options).state;
  EXPECT_GT(before, 0);
  EXPECT_GT(state.times.train, 0.8);
  EXPECT_EQ(state.stop_reason, "budget");
}

TEST_F(Train, StopsEarlyAndKeepsTheBestWeights) {
  // Noise can only be memorised, so validation soon gets worse.
  const auto noise = [](uint64_t seed) {
    std::string text;
    for (int i = 0; i < 400; ++i) text += static_cast<char>('a' + fold_in(seed, i) % 26);
    return text;
  };
  TrainRequest options = tiny();
  options.data.files = {write("noise.txt", noise(1))};
  options.data.valid_files = {write("valid.txt", noise(2))};
  options.settings.steps = 3000;
  const RunState state = run(options).state;
  EXPECT_EQ(state.stop_reason, "early");
  EXPECT_LT(state.best_step, state.step);
  EXPECT_EQ(score("model", options.data.valid_files[0]).loss(), std::ranges::min(last_.losses));
}

TEST_F(Train, DivergenceNamesTheStepAndKeepsGoodWeights) {
  TrainRequest options = tiny();
  options.settings.lr = 1e30;
  try {
    run(options);
    FAIL() << "it did not stop";
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), HasSubstr("not finite at step 2"));
  }
  EXPECT_LT(score("model", text_).loss(), 10);
}

TEST_F(Train, LateDivergenceKeepsWhatWasLearned) {
  // The loss is NaN once any token's falls below 0.5, which takes some learning.
  TrainRequest options = tiny();
  options.architecture = write("trap.arch",
                               "extends primer-ez\nplain = cross_entropy(logits, targets)\nloss = "
                               "plain + 0 * sqrt(plain - 0.5)");
  options.settings.steps = 400;
  options.settings.valid_every = 400;
  EXPECT_THROW(run(options), Error);
  EXPECT_LT(score("model", text_).loss(), 5.0);
}

TEST_F(Train, AClimbingLossDoesNotReplaceWeightsThatWereNeverValidated) {
  // The rate rises through the whole run, to where it ruins the model.
  TrainRequest options = tiny();
  options.settings.steps = options.settings.valid_every = options.settings.warmup = 1000;
  options.settings.lr = 100;
  options.settings.checkpoint_every = 0;
  ASSERT_GT(run(options, 60).state.smoothed_loss, 10);
  EXPECT_LT(score("model", text_).loss(), 10);
}

TEST_F(Train, FromStartsWithAnotherModelsWeights) {
  TrainRequest first = tiny("first");
  first.settings.steps = 150;
  const double learned = run(first).state.best.loss();

  TrainRequest options = tiny();
  options.from = path("first");
  EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr("own tokenizer"));
  options.settings.tokenizer.reset();
  options.architecture.clear();
  options.set = {"width=32"};
  EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr("with the shape"));
  options.set = {"dropout=0.1"};
  options.settings.context = 32;
  const double further = run(options).state.best.loss();
  EXPECT_LE(further, last_.losses.front());
  EXPECT_NEAR(last_.losses.front(), learned, 0.3);
}

TEST_F(Train, FromOnOtherTextDoesNotTrustTheParentsScore) {
  run(tiny("first"));
  TrainRequest options = tiny();
  options.from = path("first");
  options.settings.tokenizer.reset();
  options.settings.lr = 0.5;  // which makes it worse
  EXPECT_EQ(run(options).state.best_step, 0);

  options.overwrite = true;
  options.data.files = {write("more.txt", sample_text(30'000))};
  EXPECT_GT(run(options).state.best_step, 0);
  EXPECT_THAT(last_.notes, HasSubstr("now held out"));
  options.data.files = {write("little.txt", sample_text(200))};
  options.settings.context = 512;
  EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr("smaller --context"));
}

TEST_F(Train, NeverOverwritesUnasked) {
  write("model/notes.txt", "mine");
  run(tiny());
  const std::string weights = weights_of("model");
  TrainRequest options = tiny();
  options.settings.seed = 2;
  EXPECT_THAT(refusal_of([&] { run(options); }),
              AllOf(HasSubstr("--resume"), HasSubstr("--overwrite")));

  options.overwrite = true;
  options.data.files = {write("empty.txt", "")};
  EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr("empty"));
  EXPECT_TRUE(weights_of("model") == weights);
  options.data.files = {text_};
  run(options);
  EXPECT_FALSE(weights_of("model") == weights);
  EXPECT_EQ(read_file(path("model/notes.txt")), "mine");

  write("theirs/model.safetensors", "another tool's");
  options = tiny("theirs");
  options.resume = true;
  EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr("already holds a model"));
}

TEST_F(Train, OverwritingKeepsTheOldModelUntilTheNewOneHasFinished) {
  run(tiny());
  const std::string old_weights = weights_of("model");
  TrainRequest options = tiny("straight");
  options.settings.tokenizer = "bpe";
  run(options);

  options.out = path("model");
  options.overwrite = true;
  options.settings.lr = 1e30;
  EXPECT_THROW(run(options), Error);
  EXPECT_TRUE(weights_of("model") == old_weights);
  options.settings.lr.reset();
  EXPECT_FALSE(run(options, 10).state.finished);
  EXPECT_TRUE(weights_of("model") == old_weights);
  EXPECT_EQ(open_model(path("model")).model.tokenizer.kind(), "chars");
  note_if_unfinished(path("model"), last_);
  EXPECT_THAT(last_.notes, HasSubstr("still the old model"));

  options.overwrite = false;
  options.resume = true;
  run(options);
  EXPECT_THAT(last_.notes, HasSubstr("from step 10"));
  EXPECT_TRUE(weights_of("model") == weights_of("straight"));
  EXPECT_FALSE(fs::exists(path("model/tokenizer.json")));
  EXPECT_FALSE(fs::exists(replacement_in(path("model"))));
}

TEST_F(Train, AReplacementThatWasKilledHalfInstalledIsTheModel) {
  run(tiny());
  TrainRequest options = tiny("model/.headway-next");
  options.settings.tokenizer = "bpe";
  run(options);
  const std::string weights = weights_of("model/.headway-next");
  mark_replacement_finished(path("model"));
  write_file(path("model/model.safetensors"), weights);
  const double loss = score("model", text_).loss();

  options.out = path("model");
  options.resume = true;
  run(options);
  EXPECT_FALSE(fs::exists(replacement_in(path("model"))));
  EXPECT_TRUE(weights_of("model") == weights);
  EXPECT_EQ(score("model", text_).loss(), loss);
}

TEST_F(Train, OverwritingLeavesOtherProgramsFilesAlone) {
  write("theirs/config.json", R"({"model_type": "gpt2"})");
  TrainRequest options = tiny("theirs");
  options.overwrite = true;
  EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr("that Headway did not write"));

  options.out = path("model");
  options.settings.tokenizer = "bpe";
  run(options);
  write("model/tokenizer.json", "mine");
  run(options);
  options.settings.tokenizer = "chars";
  EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr("tokenizer.json, that Headway did not"));
  EXPECT_EQ(read_file(path("model/tokenizer.json")), "mine");
}

TEST_F(Train, LoadingAnUnfinishedRunSaysSo) {
  run(tiny("first"), 10);
  TrainRequest options = tiny();
  options.from = path("first");
  options.settings.tokenizer.reset();
  run(options);
  EXPECT_THAT(last_.notes, HasSubstr("has not finished: it was saved at step 10"));
  last_ = {};
  note_if_unfinished(path("model"), last_);
  EXPECT_EQ(last_.notes, "");
}

TEST_F(Train, TwoRunsCannotShareAFolder) {
  const RunFolder other(path("model"));
  EXPECT_THAT(refusal_of([&] { run(tiny()); }), HasSubstr("another run is using"));
}

TEST_F(Train, ASmallTextShrinksTheVocabularyAndTheContext) {
  TrainRequest options = tiny();
  options.data.files = {write("small.txt", sample_text(150))};
  options.settings.tokenizer = "bpe";
  options.settings.vocab = 100;
  EXPECT_THAT(refusal_of([&] { run(options); }), HasSubstr("minimum for bpe is 300"));
  options.settings.vocab = 8000;
  options.settings.context = 1024;
  EXPECT_TRUE(std::isfinite(run(options).state.best.loss()));
  EXPECT_THAT(last_.notes,
              AllOf(HasSubstr("vocabulary of 8000; shrank"), HasSubstr("context of 1024; shrank")));
}

TEST_F(Train, AModelTooLargeForMemoryIsRefusedWithTheAmount) {
  TrainRequest options = tiny();
  options.set = {"width=262144", "depth=4"};
  EXPECT_THAT(refusal_of([&] { run(options); }),
              ::testing::ContainsRegex("needs [0-9.]+ TB of memory"));
  EXPECT_FALSE(fs::exists(options.out));
}

using Evaluation = TrainingTest;

TEST_F(Evaluation, ScoresEveryByteOnceWhateverTheWindows) {
  TrainRequest options = tiny();
  options.settings.steps = 200;
  run(options);
  for (const std::string& text : {std::string("x\n"), sample_text(3000, 1) + "unseen: 日本\n"}) {
    const std::string file = write("test.txt", text);
    const Score plain = score("model", file);
    const Score strided = score("model", file, {.stride = 5});
    EXPECT_EQ(plain.bytes, std::ssize(text));
    EXPECT_EQ(strided.bytes, plain.bytes);
    EXPECT_EQ(strided.tokens, plain.tokens);
    EXPECT_LE(strided.nats, plain.nats);
    EXPECT_EQ(score("model", file, {}, 1).nats, plain.nats);
    EXPECT_DOUBLE_EQ(plain.bits_per_byte(),
                     plain.nats / (std::log(2) * static_cast<double>(text.size())));
  }
}

TEST_F(Evaluation, AModelThatKnowsNothingScoresTheLogOfItsVocabulary) {
  TrainRequest options = tiny();
  options.settings.tokenizer = "bytes";
  options.architecture =
      write("flat.arch", "logits = lookup(param([vocab, vocab], rate = 0), tokens)");
  options.set.clear();
  run(options);
  EXPECT_NEAR(score("model", text_).bits_per_byte(), std::log2(257), 1e-5);
}

using ModelFolder = TrainingTest;

TEST_F(ModelFolder, CanBeMovedAndNeedsNoOtherFile) {
  TrainRequest options = tiny();
  options.architecture = write("mine.arch", "extends vanilla\nfn activate(x) = tanh(x)");
  run(options);
  const double nats = score("model", text_).nats;
  fs::remove(options.architecture);
  fs::remove_all(path("model/checkpoint"));
  fs::rename(path("model"), path("moved"));
  EXPECT_EQ(score("moved", text_).nats, nats);
  EXPECT_THAT(read_file(path("moved/model.arch")), Not(HasSubstr("extends")));
}

TEST_F(ModelFolder, ATruncatedEditedOrMissingFileIsNamed) {
  TrainRequest options = tiny();
  options.settings.tokenizer = "bpe";
  options.resume = true;
  run(options, 10);
  for (const std::string name : {"config.json", "model.arch", "tokenizer.model",
                                 "model.safetensors", "checkpoint/state.safetensors"}) {
    const std::string whole = read_file(path("model/" + name));
    const auto error = [&] {
      return refusal_of([&] {
        name.starts_with("checkpoint") ? run(options).state.best : score("model", text_);
      });
    };
    for (const size_t at : {size_t{0}, size_t{3}, size_t{30}, whole.size() / 2, whole.size() - 3}) {
      write("model/" + name, whole.substr(0, at));
      EXPECT_THAT(error(), HasSubstr(name)) << "cut at " << at;
      std::string edited = whole;
      edited[at] ^= 1;
      write("model/" + name, edited);
      EXPECT_THAT(error(), HasSubstr(name)) << "edited at " << at;
    }
    fs::remove(path("model/" + name));
    EXPECT_THAT(error(), HasSubstr(name.substr(0, 10)));
    write("model/" + name, whole);
  }
}

TEST_F(ModelFolder, ANewerFormatIsRefusedWithBothVersions) {
  run(tiny());
  const auto error_after = [&](const std::string& name, const std::string& from,
                               const std::string& to) {
    write(name, replace_all(read_file(path(name)), from, to));
    return refusal_of([&] { std::ignore = score("model", text_); });
  };
  const auto both_versions =
      ::testing::ContainsRegex("has format version 7, and this Headway reads .*version [12]");
  EXPECT_THAT(
      error_after("model/model.safetensors", R"("format_version":"1")", R"("format_version":"7")"),
      both_versions);
  EXPECT_THAT(error_after("model/config.json", R"("format_version": 1)", R"("format_version": 7)"),
              both_versions);
}

}  // namespace
}  // namespace headway::testing
