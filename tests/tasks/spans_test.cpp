// Span corruption, and the denoisers that learn from it.
#include "data/spans.h"

#include <gtest/gtest.h>

#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "helpers/process.h"
#include "helpers/training.h"

namespace headway::testing {
namespace {

constexpr TokenId kEndOfPair = 1000;
constexpr int64_t kIdsWithSentinels = 1100;

std::vector<TokenId> counting_window(int64_t length) {
  std::vector<TokenId> window(length);
  std::iota(window.begin(), window.end(), 0);
  return window;
}

TEST(Spans, HaveT5sLengths) { EXPECT_EQ(corrupted_shape(1, 568), (PairShape{1, 512, 114})); }

TEST(Spans, TheTargetRestoresTheWindow) {
  for (int64_t length = 2; length < 600; ++length) {
    const std::vector<TokenId> window = counting_window(length);
    const auto [source, target] = corrupt_spans(window, kEndOfPair, kIdsWithSentinels, length);
    ASSERT_EQ(corrupted_shape(1, length), (PairShape{1, std::ssize(source), std::ssize(target)}));
    ASSERT_EQ(source.back(), kEndOfPair);
    ASSERT_EQ(target.back(), kEndOfPair);
    ASSERT_EQ(source.front(), 0);
    std::vector<TokenId> restored;
    size_t next = 0;
    TokenId sentinel = kIdsWithSentinels;
    for (const TokenId token : source) {
      if (token < kEndOfPair) restored.push_back(token);
      if (token <= kEndOfPair) continue;
      ASSERT_EQ(token, --sentinel);
      ASSERT_EQ(target.at(next++), token);
      ASSERT_LT(target.at(next), kEndOfPair);
      while (target.at(next) < kEndOfPair) restored.push_back(target[next++]);
    }
    ASSERT_EQ(restored, window);
  }
}

TEST(Spans, EverySplitIsAsLikely) {
  // Six tokens are hidden in two spans, so the first has from one to five.
  std::map<int64_t, int> first_lengths;
  for (uint64_t key = 0; key < 5000; ++key) {
    const TokenPair pair = corrupt_spans(counting_window(40), kEndOfPair, kIdsWithSentinels, key);
    ++first_lengths[std::ranges::find(pair.target, kIdsWithSentinels - 2) - pair.target.begin() -
                    1];
  }
  EXPECT_EQ(first_lengths.size(), 5);
  for (const auto& [length, count] : first_lengths) EXPECT_NEAR(count, 1000, 120) << length;
}

class Denoiser : public TrainingTest {
 protected:
  [[nodiscard]] TrainRequest spans(const std::string& out, int64_t steps) const {
    TrainRequest options = tiny(out);
    options.data.objective = "spans";
    options.architecture.clear();
    options.set = {"width=32", "depth=1"};
    options.settings.context = 24;
    options.settings.steps = steps;
    options.resume = true;
    return options;
  }

  Outcome shell(const std::string& script) { return Process(script, path("")).wait(); }

  nlohmann::json json_from(const std::string& script) {
    const Outcome outcome = shell(script + " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }
};

TEST_F(Denoiser, LearnsResumesAndIsScoredAlikeByEval) {
  const double untrained = run(spans("untrained", 1)).state.best.loss();
  TrainRequest options = spans("straight", 150);
  options.data.valid_files = {write("valid.txt", sample_text(2'000, 1))};
  const Score score = run(options).state.best;
  EXPECT_LT(score.loss(), untrained / 1.5);
  EXPECT_NEAR(json_from("headway eval straight valid.txt --batch 5")["loss"], score.loss(), 1e-4);

  options.out = path("broken");
  EXPECT_FALSE(run(options, 40).state.finished);
  options.data.objective.clear();
  run(options);
  EXPECT_TRUE(weights_of("broken") == weights_of("straight"));
  EXPECT_THAT(shell("headway generate straight").err, HasSubstr("is a denoiser"));
  EXPECT_THAT(shell("headway eval straight valid.txt --context 4000").err, HasSubstr("sentinels"));
}

TEST_F(Denoiser, BecomesATranslatorThatWritesNoSentinel) {
  run(spans("denoiser", 30));
  write("pairs.tsv", "a\tb\nc\td\ne\tf\n");
  json_from("headway train --from denoiser --pairs pairs.tsv --out translator --steps 1");
  EXPECT_EQ(open_model(path("translator")).model.context, 256);
  const Outcome outcome = shell("echo a | headway translate translator");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_GT(outcome.out.size(), 1);
}

TEST_F(Denoiser, RunsPrimersRace) {
  const nlohmann::json race = json_from(
      "headway compare text.txt --objective spans --out race --steps 8 --seeds 1 --rungs 2 "
      "--set width=32 --set depth=1 --context 24 --arch transformer "
      "--arch transformer:mdha=true,squared_relu=true,changed_stacks=decoder");
  EXPECT_GT(race["results"][1]["parameters"], race["results"][0]["parameters"]);
}

}  // namespace
}  // namespace headway::testing
