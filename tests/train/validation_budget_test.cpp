// On a simulated clock, so that no test depends on the machine's speed.
#include "train/validation_budget.h"

#include <gtest/gtest.h>

#include "experiment/report/report.h"
#include "helpers/training.h"

namespace headway::testing {
namespace {

struct Costs {
  double check = 0;  // seconds, of the usual sample
  double whole_checks = 1;
  double save = 0;  // of the weights
};

struct Spent {
  RunState state;
  double final_share = 0;
};

// The budget is told an estimate of a check's cost that is a fifth too low.
Spent simulate(const Recipe& recipe, const Costs& costs) {
  RunState state;
  ValidationBudget budget(recipe, state, costs.whole_checks);
  state.times.save = 2 * costs.save;
  for (int tenth = 1; tenth <= 10; ++tenth) {
    if (tenth < 10 && !budget.allows_check(tenth / 10.0, 0.8 * costs.check)) continue;
    budget.size_checks(0.8 * costs.check);
    state.times.validate += state.check_share * costs.check;
    state.times.save += (tenth < 10 ? 4 : 1) * costs.save;
    state.validated_step = tenth;
    ++state.validations;
  }
  const double share = budget.final_share();
  state.times.validate += share * costs.whole_checks * costs.check;
  return {state, share};
}

TEST(ValidationBudget, TakesAtMostAFifthWhateverTheCosts) {
  for (const double time : {30.0, 300.0, 3600.0}) {
    for (const double check : {0.01, 0.3, 2.0, 60.0}) {
      for (const double save : {0.001, 0.1, 1.0}) {
        for (const double whole : {1.0, 8.0, 1000.0}) {
          const Times times = simulate({.time = time}, {check, whole, save}).state.times;
          EXPECT_LE(times.validate + times.save, time / 5)
              << time << " " << check << " " << save << " " << whole;
        }
      }
    }
  }
}

TEST(ValidationBudget, LeavesAloneWhatIsCheapOrWasAskedFor) {
  for (const auto& [recipe, costs] : {std::pair(Recipe{.time = 60}, Costs{0.1, 8, 0.01}),
                                      std::pair(Recipe{.steps = 100}, Costs{60, 8, 1})}) {
    const auto [state, final_share] = simulate(recipe, costs);
    EXPECT_EQ(state.validations, 10);
    EXPECT_EQ(state.check_share, 1);
    EXPECT_EQ(final_share, 1);
  }
}

using Samples = TrainingTest;

TEST_F(Samples, AScoreFromASampleSaysSo) {
  const Task& task = *run(tiny()).task;
  const Score whole = score("model", text_);
  const Score part = score("model", text_, {.share = 0.25});
  EXPECT_NEAR(part.share, 0.25, 0.01);
  EXPECT_NEAR(static_cast<double>(part.tokens), 0.25 * static_cast<double>(whole.tokens), 100);
  const Score small = score("model", text_, {.share = 1e-6}, 64);
  EXPECT_GT(small.tokens, 0);
  EXPECT_LE(small.tokens, 128);
  EXPECT_NEAR(small.loss(), whole.loss(), 1);
  EXPECT_THAT(describe_quality(part, task), HasSubstr("on a sample of 25%"));
  EXPECT_THAT(describe_quality(whole, task), Not(HasSubstr("sample")));
}

TEST_F(Samples, ARunThatIsTooShortSaysSoFirst) {
  TrainRequest request = tiny();
  request.settings.steps.reset();
  request.settings.time = 1e-6;
  run(request);
  EXPECT_THAT(last_.notes, HasSubstr("too short to learn"));
  run(tiny("other"));
  EXPECT_THAT(last_.notes, Not(HasSubstr("too short")));
}

}  // namespace
}  // namespace headway::testing
