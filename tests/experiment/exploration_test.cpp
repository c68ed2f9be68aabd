// Exploring and confirming, on workers whose scores are made up, so that the truth is known.
#include "experiment/search/exploration.h"

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <deque>

#include "backend/cpu/cpu.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "experiment/search/champions.h"
#include "experiment/search/confirmation.h"
#include "experiment/search/hurdles.h"
#include "experiment/search/pruning.h"
#include "experiment/search/spaces/random.h"
#include "helpers/architectures.h"
#include "helpers/training.h"

namespace headway::testing {
namespace {

using search::Trial;

// How many times as fast as the seed a trial learns, or NaN if it diverges.
using Truth = std::function<double(const Trial&, const Architecture&)>;

class PretendWorkers final : public search::Workers {
 public:
  [[nodiscard]] int size() const override { return 2; }

  void start(int worker, const Trial& trial) override {
    trials.push_back(trial);
    const double speed = truth(trial, parse_architecture(trial.architecture, "trial"));
    search::Outcome outcome{.failure = std::isnan(speed) ? "diverged: at once" : "",
                            .steps = std::llround(trial.seconds * 1000),
                            .step_seconds = 0.001};
    search::RandomGenerator random(
        fold_in(fold_in(trial.seed, hash64(trial.architecture)), outcome.steps));
    const double luck = std::exp(noise * random.normal());
    std::vector<search::Hurdle> stages = trial.hurdles;
    stages.push_back({1});
    for (const auto& [share, bar] : stages) {
      if (std::isnan(speed)) break;
      const double early =
          share < 1 && misleads && trials.size() > 6 ? std::exp(0.3 * random.normal()) : 1;
      const double seconds = std::min(share * trial.seconds, useful_seconds);
      if (outcome.scores.emplace_back(2 * std::pow(speed * seconds, -0.07) * luck * early) > bar)
        break;
    }
    replies_.push_back({worker, broken ? search::Outcome{"died: Killed"} : outcome});
  }

  std::optional<search::Reply> wait(double /*seconds*/) override {
    search::Reply reply = replies_.front();
    replies_.pop_front();
    return reply;
  }

  Truth truth;
  double noise = 1e-4;
  double useful_seconds = HUGE_VAL;
  bool misleads = false;  // whether a score at a hurdle is mostly chance
  bool broken = false;
  std::vector<Trial> trials;

 private:
  std::deque<search::Reply> replies_;
};

bool has_taps(const Architecture& architecture) {
  return std::ranges::any_of(parameters_of(lower(architecture, {256, 16}, Mode::training)),
                             [](const Input& input) { return input.name.ends_with("tap2"); });
}

double taps_help(const Trial& /*trial*/, const Architecture& architecture) {
  return has_taps(architecture) ? 1.5 : 1;
}

class Evolving : public TrainingTest {
 protected:
  Evolving() {
    record_.settings = {.method = "evolution",
                        .seed = "vanilla",
                        .seconds = 600,
                        .proxy_seconds = 1,
                        .confirmation_runs = 200,
                        .rate = 0.01,
                        .population = 8,
                        .tournament = 4,
                        .hurdles = 2,
                        .yardstick = 1,
                        .step_seconds = 0.001,
                        .token_seconds = 1e-6};
  }

  search::Designs& designs() {
    if (!designs_) designs_.emplace(seed_, record_.settings, choices_, space_);
    return *designs_;
  }

  void evolve_until(size_t candidates) {
    if (record_.settings.noise == 0) measure_baseline(runner_, designs());
    const size_t before = record_.candidates.size();
    const size_t first = workers_.trials.size();
    explore(runner_, designs(), [&] {
      const auto started =
          std::ranges::count(std::span(workers_.trials).subspan(first), true, &Trial::probe);
      return before + started < candidates;
    });
  }

  search::Findings confirmed() { return confirm(runner_, designs()); }

  void search_settings() {
    record_.settings.spaces = {"settings"};
    record_.settings.rate = 0;
    record_.settings.step_seconds = 1e-6;
    choices_.ranges = search::read_ranges(seed_.model.architecture, seed_.model.sizes(1),
                                          seed_.recipe, {"train.vocab", "train.context"},
                                          [](const std::string&, double) { return true; });
  }

  RunPlan seed_ = [&] {
    TrainRequest options = tiny();
    options.architecture = "vanilla";
    options.set = {"width=16", "heads=2", "depth=1", "train.batch=4"};
    options.settings.steps.reset();
    RunPlan plan = plan_run(options, *make_cpu_backend({1}), last_);
    const auto write = plan.dataset->fix_shape(plan.model, plan.recipe, {}, last_);
    search::save_seed(path(""), {plan.recipe, {}}, {{plan.model, plan.dataset, write}}, 100);
    return plan;
  }();
  search::Space space_ = search::make_space(seed_.model.architecture, seed_.model.sizes(1));
  search::Choices choices_;
  search::Search record_;
  search::Journal journal_{path("search.sqlite"), true};
  PretendWorkers workers_;
  search::SearchObserver observer_;
  search::Runner runner_{record_, seed_, path(""), journal_, workers_, observer_, {}};

 private:
  std::optional<search::Designs> designs_;
};

double number_in(const Architecture& architecture, const char* name) {
  return number_of(architecture, name, {256, 16}).value_or(NAN);
}

// The best width is 64, and the best rate is 0.0005 times the batch, which is best at 16.
double settings_help(const Trial& /*trial*/, const Architecture& architecture) {
  const auto off = [](double value, double best) { return std::pow(std::log2(value / best), 2); };
  const double batch = number_in(architecture, "train.batch");
  return std::exp2(-0.25 * off(number_in(architecture, "width"), 64) - 0.1 * off(batch, 16) -
                   0.15 * off(number_in(architecture, "train.lr"), 0.0005 * batch));
}

TEST(Hurdles, FallWherePrimersDo) {
  const std::vector<double> shares = search::hurdle_shares(4);
  const std::vector<double> seconds = {812.9, 2438.7, 5690.3, 12193.5};
  ASSERT_EQ(shares.size(), seconds.size());
  for (size_t i = 0; i < shares.size(); ++i) EXPECT_NEAR(25200 * shares[i], seconds[i], 0.05);
}

TEST_F(Evolving, AGainIsFoundConfirmedOnNewSeedsAndPruned) {
  workers_.truth = taps_help;
  evolve_until(120);
  std::set<std::string> hashes;
  int past_first = 0;
  for (const search::Candidate& candidate : record_.candidates) {
    EXPECT_TRUE(hashes.insert(candidate.hash).second);
    past_first += candidate.outcome.scores.size() > 1 ? 1 : 0;
  }
  EXPECT_GT(past_first, 35);
  EXPECT_NEAR(record_.settings.doubling, 0.07 * std::log(2), 1e-3);
  for (const Trial& trial : workers_.trials) EXPECT_TRUE(trial.seed < 5 && !trial.unseen);

  workers_.trials.clear();
  const search::Findings findings = confirmed();
  EXPECT_EQ(findings.verdict, "faster");
  EXPECT_NEAR(findings.speedup, 1.5, 0.02);
  ASSERT_FALSE(findings.kept.empty());
  EXPECT_NEAR(std::exp2(findings.kept[0].loss_without / findings.doubling), 1.5, 0.03);
  EXPECT_THAT(findings.summary, ::testing::ContainsRegex("At 4.0s, .* it is 1.(49|5)"));
  EXPECT_TRUE(has_taps(parse_architecture(findings.file, "best"))) << findings.file;
  // One line is all that it takes.
  EXPECT_EQ(findings.difference.find("\n+"), findings.difference.rfind("\n+"))
      << findings.difference;
  EXPECT_TRUE(
      std::ranges::none_of(workers_.trials, [](const Trial& trial) { return trial.seed == 1; }));
  // Only the seed and one winner ever meet the unseen text, each at one rate.
  std::set<std::pair<std::string, double>> raced;
  for (const Trial& trial : workers_.trials) {
    if (trial.unseen) raced.emplace(trial.architecture, trial.rate);
  }
  EXPECT_EQ(raced.size(), 2);

  // The journal has every run, so a search that is killed now repeats none.
  workers_.trials.clear();
  EXPECT_EQ(confirmed().file, findings.file);
  EXPECT_TRUE(workers_.trials.empty());
}

TEST_F(Evolving, PartsThatNeedEachOtherAreWeighedTogether) {
  workers_.truth = taps_help;
  choices_.parts = {
      {"one", "fn activate(x, taps) = dconv(x, taps)\n"},
      {"two", "fn feed_forward(x) = linear(activate(linear(x, hidden), 3), width)\n"}};
  const search::Pruned pruned = search::prune(runner_, designs(), {search::Design{{0, 1}}}, 40);
  ASSERT_EQ(pruned.kept.size(), 1);
  EXPECT_EQ(pruned.kept[0].change, "one, together with two");
  EXPECT_NEAR(std::exp2(pruned.kept[0].loss_without / pruned.doubling), 1.5, 0.03);
}

TEST_F(Evolving, LuckAloneReturnsTheSeed) {
  workers_.truth = [](const Trial& trial, const Architecture& architecture) {
    return trial.seed == 1 ? taps_help(trial, architecture) : 1;
  };
  evolve_until(60);
  ASSERT_TRUE(
      has_taps(designs().tidied(designs().variant_of(record_.candidates[finishers(record_)[0]]))));
  const search::Findings findings = confirmed();
  EXPECT_EQ(findings.verdict, "no difference");
  EXPECT_EQ(findings.speedup, 1);
  EXPECT_THAT(findings.summary, HasSubstr("This is the seed"));
  EXPECT_EQ(search::hash_of(parse_architecture(findings.file, "best"), space_.sizes),
            search::hash_of(space_.original, space_.sizes));
}

TEST_F(Evolving, AGainOnlyOnTheTextThatChoseItIsNotConfirmed) {
  workers_.truth = [](const Trial& trial, const Architecture& architecture) {
    return trial.unseen ? 1 : taps_help(trial, architecture);
  };
  evolve_until(60);
  ASSERT_GT(record_.champions.size(), 1);
  EXPECT_THAT(confirmed().summary, HasSubstr("This is the seed"));
}

TEST_F(Evolving, OfTwentySearchesInWhichNothingMattersAtMostTwoWin) {
  workers_.truth = [](const Trial&, const Architecture&) { return 1; };
  workers_.noise = 0.003;
  search_settings();
  record_.settings.method = "random";
  record_.settings.confirmation_runs = 60;
  const search::Search fresh = record_;
  int wins = 0;
  int raced = 0;
  for (int i = 0; i < 20; ++i) {
    record_ = fresh;
    seed_.recipe.seed = int64_t{10'000} * (i + 1);
    evolve_until(12);
    const search::Findings findings = confirmed();
    wins += findings.difference.empty() ? 0 : 1;
    raced += findings.races.empty() ? 0 : 1;
    // The journal keeps one search's candidates, so each gets a new one.
    fs::remove(path("search.sqlite"));
    journal_ = search::Journal(path("search.sqlite"), true);
  }
  EXPECT_GE(raced, 5) << "luck should get that far";
  EXPECT_LE(wins, 2);
}

TEST_F(Evolving, NoisierSeedsGetMoreOfThemInTheRace) {
  workers_.truth = taps_help;
  evolve_until(60);
  const auto seeds_with = [&](double noise) {
    record_.settings.noise = noise;
    confirmed();
    return load_race(path("final")).seeds;
  };
  EXPECT_EQ(seeds_with(0.001), 3);
  // One seed's speedup then varies by 12%.
  EXPECT_NEAR(seeds_with(0.006), 9, 1);
}

TEST_F(Evolving, TheBestSettingsAreFoundInFewNoisyTrialsAndWrittenOut) {
  workers_.truth = settings_help;
  workers_.noise = 0.002;
  search_settings();
  ASSERT_GE(choices_.ranges.size(), 12);
  evolve_until(70);
  const search::Findings findings = confirmed();
  const Architecture best = parse_architecture(findings.file, "best");
  EXPECT_GT(settings_help({}, best), 0.8) << findings.file;
  EXPECT_LT(settings_help({}, seed_.model.architecture), 0.3);
  EXPECT_EQ(findings.verdict, "faster");
  EXPECT_THAT(findings.kept[0].change, ::testing::StartsWith("width = "));
  EXPECT_THAT(findings.file, AllOf(HasSubstr("\n\n# Training\n"), Not(HasSubstr("@"))));
}

TEST_F(Evolving, WhereTimeDoesNotHelpALowerLossWins) {
  workers_.truth = taps_help;
  workers_.useful_seconds = 0.5;
  evolve_until(60);
  ASSERT_TRUE(record_.settings.is_saturated());
  EXPECT_THAT(confirmed().summary, HasSubstr("lowers its loss by 2.8"));
}

TEST_F(Evolving, APartIsKeptThoughSettingsKeepOvertakingIt) {
  workers_.truth = [](const Trial& trial, const Architecture& architecture) {
    return settings_help(trial, architecture) *
           (architecture.find("counts.order") != nullptr ? 1.2 : 1);
  };
  search_settings();
  record_.settings.spaces = {"settings", "parts", "primitives"};
  choices_.parts = search::list_parts(seed_.model.architecture, seed_.model.sizes(1), {}, {});
  evolve_until(60);
  EXPECT_THAT(confirmed().file, HasSubstr("counts.order = 5\n"));
}

TEST_F(Evolving, TheTimeGoesWhereGainsAppearAndSomeGoesElsewhere) {
  workers_.truth = [](const Trial&, const Architecture& architecture) {
    return std::pow(number_in(architecture, "train.batch") / 4, 0.5);
  };
  search_settings();
  record_.settings.spaces = {"settings", "primitives"};
  record_.settings.hurdles = 0;
  evolve_until(40);
  EXPECT_GT(yield_of(record_, "settings").seconds, 1.5 * yield_of(record_, "primitives").seconds);
  EXPECT_GT(yield_of(record_, "primitives").candidates, 5);
}

TEST_F(Evolving, AHurdleStopsCandidatesOnlyWhileItPredictsTheEnd) {
  workers_.truth = [&](const Trial& trial, const Architecture&) {
    return workers_.trials.size() > 6 ? 0.5 + 0.45 * unit_interval(hash64(trial.architecture)) : 1;
  };
  const auto stopped_from = [&](size_t first) {
    return std::ranges::count_if(std::span(record_.candidates).subspan(first),
                                 [&](const auto& one) { return !has_finished(record_, one); });
  };
  workers_.misleads = true;
  evolve_until(40);
  EXPECT_LT(stopped_from(0), 8);
  workers_.misleads = false;
  evolve_until(110);
  EXPECT_GT(stopped_from(80), 10);
}

TEST_F(Evolving, AHurdleThatCannotRankTheFinishersStillStopsTheHopeless) {
  record_.settings.hurdles = 1;
  record_.settings.noise = 1e-4;
  record_.candidates = {{.outcome = {.scores = {2, 1}}}};
  // Those that are further ahead at the hurdle, by up to 1%, end further behind.
  for (int i = 0; i <= 10; ++i)
    record_.candidates.push_back({.outcome = {.scores = {2 * std::exp(0.001 * i), 2.0 - 0.1 * i}}});
  ASSERT_LT(rank_correlation(record_, 0), 0);
  EXPECT_NEAR(hurdles_for(record_, "primitives")[0].bar, 2 * std::exp(0.02), 1e-9);
}

TEST_F(Evolving, AMereRescalingIsNoDiscovery) {
  // The best rate is four times the search's, and taps do nothing but double the rate.
  workers_.truth = [](const Trial& trial, const Architecture& architecture) {
    return std::pow(1.5,
                    -std::abs(std::log2(trial.rate * (has_taps(architecture) ? 2 : 1) / 0.04)));
  };
  evolve_until(60);
  const auto score = [&](int i) { return record_.candidates[i].outcome.scores.back(); };
  ASSERT_LT(score(finishers(record_)[0]), 0.99 * score(0));
  EXPECT_EQ(confirmed().verdict, "no difference");
}

TEST_F(Evolving, AFailureIsRecordedAndNeverRanksOrBreeds) {
  workers_.truth = [&](const Trial& trial, const Architecture&) {
    const auto number = std::ranges::count(workers_.trials, true, &Trial::probe);
    return trial.probe && number % 3 == 2 ? NAN : 1;
  };
  evolve_until(40);
  const auto failed = [&](int i) { return !record_.candidates[i].outcome.failure.empty(); };
  EXPECT_EQ(record_.candidates.size(), 40);
  EXPECT_TRUE(failed(1));
  EXPECT_TRUE(std::ranges::none_of(finishers(record_), failed));
  for (const search::Candidate& candidate : record_.candidates)
    EXPECT_TRUE(candidate.parent < 0 || !failed(candidate.parent));
}

TEST_F(Evolving, ARaceThatTheMachineSpoilsIsNotRecordedAndCanBeResumed) {
  workers_.truth = taps_help;
  evolve_until(60);
  workers_.broken = true;
  EXPECT_THAT([&] { confirmed(); }, ::testing::ThrowsMessage<Error>(HasSubstr("--resume")));
  EXPECT_THAT([&] { evolve_until(1000); }, ::testing::ThrowsMessage<Error>(HasSubstr("in a row")));
  workers_.broken = false;
  while (runner_.busy_workers() > 0) runner_.wait();
  EXPECT_EQ(confirmed().verdict, "faster");
}

TEST_F(Evolving, RandomSearchInheritsNothing) {
  workers_.truth = taps_help;
  record_.settings.method = "random";
  evolve_until(20);
  for (const search::Candidate& candidate : std::span(record_.candidates).subspan(1))
    EXPECT_EQ(candidate.parent, 0);
}

TEST_F(Evolving, ARandomStartBreedsFromRandomPrograms) {
  workers_.truth = [](const Trial&, const Architecture&) { return 1; };
  record_.settings.random_start = true;
  record_.settings.most_parameters = 50 * space_.most_parameters;
  evolve_until(14);
  EXPECT_EQ(record_.candidates[1].mutation, "a random program");
  EXPECT_GT(record_.candidates.back().parent, 0);
}

TEST_F(Evolving, TheJournalHoldsEverythingAndRefusesWhatItCannotRead) {
  workers_.truth = taps_help;
  evolve_until(10);
  const search::Search loaded = search::load_search(path(""));
  EXPECT_EQ(search::to_stored(loaded), search::to_stored(record_));
  ASSERT_EQ(loaded.candidates.size(), 10);
  EXPECT_EQ(loaded.candidates[9].genome, record_.candidates[9].genome);
  EXPECT_EQ(loaded.candidates[9].outcome.scores, record_.candidates[9].outcome.scores);

  const auto refusal_after = [&](const char* sql) {
    sqlite3* database = nullptr;
    sqlite3_open(path("search.sqlite").c_str(), &database);
    EXPECT_EQ(sqlite3_exec(database, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
    return refusal_of([&] { search::load_search(path("")); });
  };
  EXPECT_THAT(refusal_after(R"(UPDATE candidates SET origin = '{"champion": 99}' WHERE id = 7)"),
              HasSubstr("damaged at candidate 7"));
  EXPECT_THAT(refusal_after("UPDATE candidates SET parent = 7 WHERE id = 5"),
              HasSubstr("damaged at candidate 5"));
  EXPECT_THAT(refusal_after("UPDATE facts SET value = '{}'"), HasSubstr("damaged"));
  EXPECT_THAT(refusal_after("PRAGMA user_version = 3"), HasSubstr("use a newer one"));
  EXPECT_THAT(refusal_after("PRAGMA application_id = 2"), HasSubstr("not the journal"));
  write("search.sqlite", sample_text(5000));
  EXPECT_THAT(refusal_of([&] { search::load_search(path("")); }), HasSubstr("damaged"));
}

}  // namespace
}  // namespace headway::testing
