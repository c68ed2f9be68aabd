// Evolution and confirmation, on workers whose scores are made up, so that the truth is known.
#include "experiment/search/evolution.h"

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <deque>

#include "backend/cpu/cpu.h"
#include "base/numbers.h"
#include "experiment/search/confirmation.h"
#include "experiment/search/record.h"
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
    const double noise = 2e-4 * unit_interval(fold_in(trial.seed, trials.size()));
    std::vector<search::Hurdle> stages = trial.hurdles;
    stages.push_back({1});
    for (const auto& [share, bar] : stages) {
      if (std::isnan(speed)) break;
      if (outcome.scores.emplace_back(2 * std::pow(speed * share * trial.seconds, -0.07) + noise) >
          bar)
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

  void evolve_until(size_t candidates) {
    search::evolve(runner_, space_, [&] { return workers_.trials.size() < candidates; });
  }

  RunPlan seed_ = [&] {
    TrainRequest options = tiny();
    options.architecture = "vanilla";
    options.set = {"width=16", "heads=2", "depth=1"};
    options.settings.steps.reset();
    return plan_run(options, *make_cpu_backend({1}), last_);
  }();
  search::Space space_ = search::make_space(seed_.model.architecture, seed_.model.sizes(1));
  search::Search record_;
  search::Journal journal_{path("search.sqlite"), true};
  PretendWorkers workers_;
  search::SearchObserver observer_;
  search::Runner runner_{record_, seed_, path(""), journal_, workers_, observer_, {}};
};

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
  EXPECT_LT(past_first, 95);
  for (const Trial& trial : workers_.trials) EXPECT_TRUE(trial.seed == 1 && !trial.unseen);

  workers_.trials.clear();
  const search::Findings findings = confirm(runner_, space_);
  EXPECT_EQ(findings.verdict, "faster");
  EXPECT_NEAR(findings.speedup, 1.5, 0.02);
  EXPECT_FALSE(findings.pruned.empty());
  EXPECT_TRUE(has_taps(parse_architecture(findings.file, "best"))) << findings.file;
  // One line is all that it takes.
  EXPECT_EQ(findings.difference.find("\n+"), findings.difference.rfind("\n+"))
      << findings.difference;
  EXPECT_TRUE(
      std::ranges::none_of(workers_.trials, [](const Trial& trial) { return trial.seed == 1; }));
  EXPECT_TRUE(workers_.trials.back().unseen);

  // The journal has every run, so a search that is killed now repeats none.
  workers_.trials.clear();
  EXPECT_EQ(confirm(runner_, space_).file, findings.file);
  EXPECT_TRUE(workers_.trials.empty());
}

TEST_F(Evolving, LuckAloneReturnsTheSeed) {
  workers_.truth = [](const Trial& trial, const Architecture& architecture) {
    return trial.seed == 1 ? taps_help(trial, architecture) : 1;
  };
  evolve_until(60);
  ASSERT_NE(finishers(record_)[0], 0);
  const search::Findings findings = confirm(runner_, space_);
  EXPECT_EQ(findings.verdict, "no difference");
  EXPECT_EQ(findings.speedup, 1);
  EXPECT_THAT(findings.summary, HasSubstr("This is the seed"));
  EXPECT_EQ(search::hash_of(parse_architecture(findings.file, "best"), space_.sizes),
            search::hash_of(space_.original, space_.sizes));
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
  EXPECT_EQ(confirm(runner_, space_).verdict, "no difference");
}

TEST_F(Evolving, AFailureIsRecordedAndNeverRanksOrBreeds) {
  workers_.truth = [&](const Trial&, const Architecture&) {
    return workers_.trials.size() % 3 == 2 ? NAN : 1;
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
  evolve_until(40);
  workers_.broken = true;
  EXPECT_THAT([&] { confirm(runner_, space_); },
              ::testing::ThrowsMessage<Error>(HasSubstr("--resume")));
  EXPECT_THAT([&] { evolve_until(1000); }, ::testing::ThrowsMessage<Error>(HasSubstr("in a row")));
  workers_.broken = false;
  while (runner_.busy_workers() > 0) runner_.wait();
  EXPECT_EQ(confirm(runner_, space_).verdict, "faster");
}

TEST_F(Evolving, TheControlsInheritNothingOrStartFromNothing) {
  workers_.truth = taps_help;
  record_.settings.method = "random";
  evolve_until(20);
  for (const search::Candidate& candidate : std::span(record_.candidates).subspan(1))
    EXPECT_EQ(candidate.parent, 0);

  record_.candidates.resize(1);
  record_.settings.method = "evolution";
  record_.settings.random_start = true;
  space_.most_parameters *= 50;
  evolve_until(34);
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
  EXPECT_THAT(refusal_after("UPDATE candidates SET parent = 7 WHERE id = 5"),
              HasSubstr("damaged at candidate 5"));
  EXPECT_THAT(refusal_after("UPDATE facts SET value = '{}'"), HasSubstr("damaged"));
  EXPECT_THAT(refusal_after("PRAGMA user_version = 2"), HasSubstr("use a newer one"));
  EXPECT_THAT(refusal_after("PRAGMA application_id = 2"), HasSubstr("not the journal"));
  write("search.sqlite", sample_text(5000));
  EXPECT_THAT(refusal_of([&] { search::load_search(path("")); }), HasSubstr("damaged"));
}

}  // namespace
}  // namespace headway::testing
