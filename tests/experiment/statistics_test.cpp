// Speedups and their intervals, on simulated curves whose true speedup is known.
#include "experiment/compare/statistics.h"

#include <gtest/gtest.h>

#include <random>

#include "experiment/compare/analysis.h"
#include "experiment/compare/schedule.h"
#include "helpers/files.h"

namespace headway::testing {
namespace {

double true_quality(double seconds) { return 1.2 + 1.6 * std::pow(seconds, -0.25); }

Curve ladder(double speedup, double step_seconds = 0.1) {
  Curve curve;
  for (const double seconds : {7.5, 15.0, 30.0})
    curve.push_back({seconds, seconds / step_seconds, true_quality(speedup * seconds)});
  return curve;
}

// Makes the runs that the schedule asks for. Each learns as if its time were off by `noise`, in the
// logarithm, on a machine whose speed is off by `jitter`.
Race simulate(const std::vector<double>& speedups, double noise, uint64_t seed, double slowing = 0,
              double jitter = 0) {
  Race race;
  race.entrants.resize(speedups.size());
  for (Entrant& entrant : race.entrants) entrant.recipe.time = 30;
  std::mt19937_64 random(seed);
  for (std::vector<std::optional<Job>> round; !(round = next_round(race, 1)).empty();) {
    const Job job = round[0].value_or(Job());
    const double seconds = recipe_for(race, job).time;
    const double pace = 0.1 * (1 + slowing * static_cast<double>(race.runs.size())) *
                        std::exp(jitter * std::normal_distribution()(random));
    const double luck = std::exp(noise * std::normal_distribution()(random)) * 0.1 / pace;
    race.runs.push_back(
        {.job = job,
         .end = {seconds, seconds / pace, true_quality(speedups[job.entrant] * seconds * luck)},
         .step_seconds = pace});
  }
  race.finished = true;
  return race;
}

TEST(Statistics, StudentsTMatchesItsTables) {
  EXPECT_NEAR(student_t(1, 0.05), 12.706, 1e-3);
  EXPECT_NEAR(student_t(2, 0.05), 4.303, 1e-3);
  EXPECT_NEAR(student_t(4, 0.01), 4.604, 1e-3);
  EXPECT_NEAR(student_t(30, 0.001), 3.646, 1e-3);
}

TEST(Statistics, ASpeedupInterpolatesAndNeverExtrapolates) {
  const auto expect = [](double truth, double speedup, Measure measure) {
    const SeedSpeedup found = seed_speedup(ladder(1), ladder(truth));
    EXPECT_NEAR(found.speedup, speedup, 0.02 * speedup) << truth;
    EXPECT_EQ(found.measure, measure) << truth;
  };
  expect(1, 1, Measure::measured);
  expect(1.5, 1.5, Measure::measured);
  expect(3, 3, Measure::measured);
  expect(0.7, 0.7, Measure::inverse);
  expect(10, 4, Measure::at_least);
  expect(0.1, 0.25, Measure::at_most);
  EXPECT_EQ(seed_speedup(ladder(1), {}).measure, Measure::at_most) << "it diverged";
  EXPECT_NEAR(seed_speedup(ladder(1), ladder(2, 0.125)).step_gain, 2.5, 1e-9);
}

TEST(Statistics, OverfittingMakesNoWinner) {
  const Curve overfits = {{1, 10, 3}, {2, 20, 2}, {4, 40, 2.5}};
  EXPECT_EQ(seed_speedup(overfits, overfits).speedup, 1);
  EXPECT_LT(seed_speedup(ladder(1), {{1, 10, true_quality(20)}, {30, 300, 9}}).speedup, 1);
}

TEST(Statistics, DivergingAtTheFullBudgetMakesNoWinner) {
  Race race = simulate({1, 1.4}, 0, 1);
  for (headway::Run& run : race.runs) run.diverged = run.job.entrant == 1 && run.job.rung == 0;
  EXPECT_EQ(analyse(race).standings[1].speedup.verdict, "slower");
}

TEST(Statistics, IntervalsCoverEveryTrueSpeedupTogether) {
  const std::vector<double> truths = {1, 1, 1.15, 2, 0.5};
  int covered = 0;
  int found = 0;
  constexpr int kRaces = 100;
  for (int seed = 0; seed < kRaces; ++seed) {
    const Analysis analysis = analyse(simulate(truths, 0.06, seed, 0, 0.1));
    bool all = true;
    for (size_t i = 1; i < truths.size(); ++i) {
      const Speedup& speedup = analysis.standings[i].speedup;
      all = all && speedup.low < truths[i] && truths[i] < speedup.high;
    }
    covered += all ? 1 : 0;
    found += analysis.standings[3].speedup.verdict == "faster" &&
                     analysis.standings[4].speedup.verdict == "slower"
                 ? 1
                 : 0;
  }
  EXPECT_GE(covered, 0.93 * kRaces);
  EXPECT_GE(found, 0.95 * kRaces);
}

TEST(Statistics, AnEntrantAgainstItselfIsRarelyCalledDifferent) {
  int wrong = 0;
  for (int seed = 0; seed < 100; ++seed)
    wrong += analyse(simulate({1, 1}, 0.03, seed, 0, 0.1)).standings[1].speedup.verdict ==
                     "no difference"
                 ? 0
                 : 1;
  EXPECT_LE(wrong, 5);
}

TEST(Statistics, MoreEntrantsNeedStrongerEvidence) {
  const std::vector<SeedSpeedup> samples = {{1.1}, {1.2}, {1.3}};
  const std::vector<SeedSpeedup> bound = {
      {4, 4, Measure::at_least}, {4, 4, Measure::at_least}, {3, 3}};
  const std::vector<Speedup> two = estimate_speedups({{samples}, {bound}}, 0);
  EXPECT_LT(two[0].low, estimate_speedups({{samples}}, 0)[0].low);
  EXPECT_EQ(two[1].verdict, "faster");
  EXPECT_EQ(two[1].high, HUGE_VAL);
  EXPECT_EQ(estimate_speedups({Evidence{{SeedSpeedup{9}}}}, 0)[0].verdict, "") << "one seed";
}

TEST(Statistics, ARaceThatCannotTellSaysHowManySeedsWould) {
  const auto speedup_of = [](int seeds, uint64_t key, int earlier = 0) {
    std::mt19937_64 random(key);
    Evidence evidence;
    for (int i = 0; i < seeds; ++i)
      evidence.samples.push_back({1.2 * std::exp(0.2 * std::normal_distribution()(random))});
    return estimate_speedups({evidence}, 0, earlier)[0];
  };
  const int needed = seeds_to_show(std::log(1.2), 0.2, 1);
  int told = 0;
  for (uint64_t key = 0; key < 300; ++key)
    told += speedup_of(needed, key).verdict == "faster" ? 1 : 0;
  EXPECT_NEAR(told, 0.8 * 300, 25);

  const Speedup unsure = estimate_speedups({{{{0.9}, {1.2}, {1.6}}}}, 0)[0];
  EXPECT_EQ(unsure.verdict, "no difference");
  EXPECT_NEAR(unsure.size_told, 1.2, 0.01);
  EXPECT_NEAR(unsure.seeds_needed, 27, 2);
  EXPECT_LT(speedup_of(5, 1, 3).low, speedup_of(5, 1).low) << "earlier entrants widen it";
}

TEST(Statistics, TheLadderGrowsUntilItShowsTheCrossing) {
  const Race race = simulate({1, 12, 0.1, 500}, 0, 0);
  const Analysis analysis = analyse(race);
  EXPECT_NEAR(analysis.standings[1].speedup.value, 12, 0.3);
  EXPECT_NEAR(analysis.standings[2].speedup.value, 0.1, 0.003);
  EXPECT_NEAR(analysis.standings[3].speedup.value, 64, 1e-9);
  EXPECT_EQ(analysis.standings[3].speedup.measure, Measure::at_least);
  EXPECT_EQ(simulate({1, 1.2}, 0, 0).runs.size(), 18);
}

TEST(Statistics, ADriftingMachineIsFlaggedAndFavoursNobody) {
  EXPECT_FALSE(analyse(simulate({1, 1}, 0.02, 0)).clock.drifted());
  const Analysis analysis = analyse(simulate({1, 1}, 0, 0, 0.03));
  EXPECT_THAT(analysis.warnings, ::testing::ElementsAre(HasSubstr("drifted")));
  EXPECT_NEAR(analysis.standings[1].speedup.value, 1, 0.02);
  EXPECT_EQ(analysis.standings[1].speedup.verdict, "no difference");
}

TEST(Statistics, RunsOfAFewStepsAreNoSignOfDrift) {
  Race race = simulate({1, 64}, 0, 0);
  int brief = 0;
  for (auto& run : race.runs) {
    if (run.end.steps < 30) run.step_seconds *= ++brief % 2 == 0 ? 2 : 1;
  }
  ASSERT_GE(brief, 6);
  EXPECT_FALSE(analyse(race).clock.drifted());
}

TEST(Statistics, PowerLawsGiveTheirConstantFactor) {
  const auto law = [](double factor) {
    Curve curve;
    for (const double seconds : {2.0, 5.0, 30.0})
      curve.push_back({seconds, 1, 3 * std::pow(factor * seconds, -0.1)});
    return curve;
  };
  EXPECT_NEAR(fit_power_law(law(1)).scale, 3, 1e-9);
  EXPECT_NEAR(fit_power_law(law(2)).exponent, 0.1, 1e-9);
  EXPECT_NEAR(constant_factor(law(1), law(1.7), 0.1), 1.7, 1e-9);
}

}  // namespace
}  // namespace headway::testing
