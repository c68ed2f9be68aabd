// Whole races, and the files that show them.
#include "experiment/compare/compare.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "experiment/report/report.h"
#include "helpers/process.h"
#include "helpers/training.h"

namespace headway::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;

class Compare : public TrainingTest {
 protected:
  [[nodiscard]] CompareOptions between(const std::vector<std::string>& entrants) const {
    CompareOptions options;
    options.train = tiny("race");
    options.train.settings.steps = 8;
    options.train.data.valid_files = {write("valid.txt", sample_text(300, 1))};
    options.entrants = entrants;
    options.seeds = 2;
    options.rungs = 2;
    return options;
  }

  Race race(const CompareOptions& options, int64_t interrupt_at = -1) {
    last_ = {};
    last_.interrupt_at = interrupt_at;
    return compare(options, make_cpu_backend({1}), last_);
  }
};

TEST_F(Compare, APresetAgainstItselfSeesTheSameDataAndMakesNoDifference) {
  const Race done = race(between({"vanilla", "vanilla"}));
  const Analysis analysis = analyse(done);
  EXPECT_EQ(analysis.standings[0].by_seed, analysis.standings[1].by_seed);
  EXPECT_NE(analysis.standings[0].by_seed[0], analysis.standings[0].by_seed[1]);
  EXPECT_TRUE(analysis.differences.empty());
  EXPECT_THAT(last_.notes, HasSubstr("8 runs will take about"));
  EXPECT_NE(done.runs[0].job.entrant, done.runs[2].job.entrant) << "the order alternates";

  // With the clock's own noise taken out, so that the test does not depend on the machine.
  Race even = done;
  for (headway::Run& run : even.runs) {
    run.end.seconds = run.end.steps;
    run.step_seconds = 1;
  }
  EXPECT_EQ(analyse(even).standings[1].speedup.value, 1);
  EXPECT_EQ(analyse(even).standings[1].speedup.verdict, "no difference");
}

TEST_F(Compare, EntrantsShareSizeRecipeAndOrderUnlessTheyBringTheirOwn) {
  CompareOptions options =
      between({"vanilla:lr=0.003", write("deep.arch", "extends gpt2\ndropout = 0.3"),
               "transformer-xl:hidden=min(8, 9),batch=2"});
  options.seeds = 1;
  const Race done = race(options);
  const auto differences = analyse(done).differences;
  EXPECT_THAT(differences, ElementsAre(Key("batch"), Key("dropout"), Key("hidden"), Key("memory")));
  EXPECT_THAT(differences.at("dropout"), ElementsAre("0", "0.3", "0"));
  EXPECT_EQ(done.entrants[0].recipe.passage, 8);
  EXPECT_THAT(last_.notes, HasSubstr("takes the baseline's train.lr=0.003"));

  options.own_settings = options.train.overwrite = true;
  EXPECT_THAT(analyse(race(options)).differences.at("lr"), ElementsAre("0.003", "0.002", "0.01"));
}

TEST_F(Compare, AFileKeepsWhatItSetsAndTakesTheRestFromTheBaselineAsItRuns) {
  CompareOptions options =
      between({"vanilla:width=32", write("same.arch", "extends vanilla\nwidth = 32"),
               write("own.arch", "extends primer-ez\nwidth = 16\ntrain.lr = 0.002"),
               write("open.arch", "extends primer-ez"), "gpt2", "vanilla"});
  options.train.set = {"depth=1"};
  options.seeds = 1;
  const auto differences = analyse(race(options)).differences;
  EXPECT_THAT(differences.at("width"), ElementsAre("32", "32", "16", "32", "32", "128"));
  EXPECT_THAT(differences.at("lr"),
              ElementsAre("0.01", "0.01", "0.002", "0.01", "0.01", "0.00391"));
}

TEST_F(Compare, ABaselineThatSizesItselfRunsAsTrainWouldRunIt) {
  CompareOptions options = between({"fast", "fast:taps=1"});
  options.train.set.clear();
  options.train.settings = {.steps = 8};
  options.seeds = 1;
  const Race done = race(options);
  options.train.architecture = "fast";
  const RunPlan plan = plan_run(options.train, *make_cpu_backend({1}), last_);
  for (const Entrant& entrant : done.entrants) {
    EXPECT_EQ(entrant.recipe.batch, plan.recipe.batch);
    EXPECT_EQ(entrant.facts.at("tokenizer"), fmt::format("bpe {}", plan.model.vocab()));
    EXPECT_THAT(entrant.text, HasSubstr("bigram_rows = 16384"));
  }
}

TEST_F(Compare, ResumingWithMoreSeedsAddsThemAndThePageOpensWithTheConclusion) {
  CompareOptions options = between({"vanilla", "primer-ez"});
  options.sweep = true;
  const Race first = race(options);
  options.train.resume = true;
  options.seeds.reset();
  EXPECT_EQ(race(options).runs.size(), first.runs.size());
  options.seeds = 4;
  Race more = race(options);
  EXPECT_TRUE(more.finished);
  std::set<int64_t> seeds;
  for (const headway::Run& run : more.runs) {
    // A race may add ever shorter runs, and the yardstick comes only after the second step.
    EXPECT_EQ(run.yardstick > 0, run.end.steps > 1) << "timed by the steady clock";
    if (!run.job.sweep) seeds.insert(recipe_for(more, run.job).seed);
  }
  EXPECT_THAT(seeds, ElementsAre(1, 2, 4, 5)) << "the sweep had the third";
  EXPECT_EQ(analyse(more).standings[1].by_seed[1], analyse(first).standings[1].by_seed[1]);

  Analysis unsure = analyse(more);
  unsure.standings[1].speedup = estimate_speedups({{{{0.9}, {1.2}, {1.6}}}}, 0)[0];
  const std::string page = race_page(more, unsure);
  EXPECT_THAT(page,
              AllOf(HasSubstr("</h1>\n<p class=\"conclusion\">This race cannot tell primer-ez"),
                    HasSubstr("<ins>+ fn activate(x) = square(relu(x))"), HasSubstr(" +- ")));
  EXPECT_THAT(race_text(more, unsure),
              AllOf(HasSubstr("--resume --seeds 2"), Not(HasSubstr("no difference"))));
  EXPECT_THAT(race_json(more, unsure), HasSubstr("no difference"));
}

TEST_F(Compare, ItMatchesParametersSweepsRatesAndScoresATest) {
  CompareOptions options = between({"vanilla:lr=0.0001", "evolved-transformer:width=12"});
  options.match_parameters = options.sweep = true;
  options.train.data.test_files = {write("test.txt", sample_text(300, 2))};
  const Race done = race(options);
  EXPECT_NEAR(done.entrants[1].parameters, done.entrants[0].parameters, 15);
  const Standing first = analyse(done).standings[0];
  EXPECT_EQ(first.rate, 0.0002);
  EXPECT_NEAR(2 * first.test_bits_per_byte,
              score("race/runs/1-seed1", options.train.data.test_files[0]).bits_per_byte() +
                  score("race/runs/1-seed2", options.train.data.test_files[0]).bits_per_byte(),
              1e-9);
}

TEST_F(Compare, AnInterruptedRaceIsDrawnAndResumes) {
  CompareOptions options = between({"vanilla", "n-grammer:ngram_rows=50"});
  const Race part = race(options, 6);
  EXPECT_FALSE(part.finished);
  EXPECT_EQ(part.runs.size(), 2);
  EXPECT_THAT(race_page(load_race(path("race")), analyse(part)),
              AllOf(HasSubstr("not finished"), Not(HasSubstr("nan"))));
  EXPECT_THAT(refusal_of([&] { race(options); }), HasSubstr("--resume"));

  CompareOptions bare;
  bare.train.out = path("race");
  bare.train.data.cache_folder = path("cache");
  bare.train.resume = true;
  EXPECT_THAT(refusal_of([&] { compare(bare, make_cpu_backend({2}), last_); }),
              HasSubstr("same --threads"));
  bare.train.data.files = {write("other.txt", sample_text(900, 5))};
  EXPECT_THAT(refusal_of([&] { race(bare); }), HasSubstr("has changed"));
  bare.train.data.files.clear();
  const Race resumed = race(bare);
  options.train.out = path("calm");
  EXPECT_EQ(analyse(resumed).standings[1].by_seed, analyse(race(options)).standings[1].by_seed);

  write("race/race.json",
        replace_all(read_file(path("race/race.json")), R"("seeds": 2)", R"("seeds": 3)"));
  EXPECT_THAT(refusal_of([&] { race(bare); }), HasSubstr("has been edited"));
}

TEST_F(Compare, AnEntrantThatDivergesLosesAndTheRaceGoesOn) {
  const Analysis analysis = analyse(race(between({"vanilla", "vanilla:lr=1e30"})));
  EXPECT_EQ(analysis.standings[1].speedup.measure, Measure::at_most);
  EXPECT_THAT(analysis.warnings, ::testing::Contains(HasSubstr("diverged in 4")));
}

TEST_F(Compare, AblationPutsEachChangeInAndTakesItOut) {
  CompareOptions options = between({"vanilla", "primer-ez"});
  options.ablate = true;
  const Race done = race(options);
  const Analysis analysis = analyse(done);
  ASSERT_EQ(analysis.changes.size(), 2);
  EXPECT_EQ(done.entrants[2].label, "vanilla + squared_relu");
  EXPECT_EQ(done.entrants[5].label, "primer-ez - mdha");
  EXPECT_EQ(analysis.standings[2].by_seed, analysis.standings[5].by_seed) << "the same model";
  EXPECT_DOUBLE_EQ(analysis.changes[1].removed_gain,
                   std::exp(analysis.standings[5].loss) / std::exp(analysis.standings[1].loss) - 1);
}

TEST_F(Compare, AnAblationsChangesBringNoRecipeAndLeaveOutWhatIsShared) {
  CompareOptions options = between(
      {"vanilla:width=32", write("mine.arch", "extends vanilla\nmdha = true\ntrain.beta2 = 0.5")});
  options.train.set = {"depth=1"};
  options.ablate = true;
  options.seeds = 1;
  const Analysis analysis = analyse(race(options));
  ASSERT_EQ(analysis.changes.size(), 1);
  EXPECT_THAT(analysis.differences.at("beta2"), ElementsAre("0.99", "0.5", "0.99", "0.5"));
  EXPECT_FALSE(analysis.differences.contains("width"));
}

TEST_F(Compare, ScalingGoesRoundTheBaselinesOwnWidth) {
  CompareOptions options = between({"vanilla:width=8", "primer-ez"});
  options.scaling = true;
  options.seeds = 1;
  EXPECT_THAT(analyse(race(options)).differences.at("width"),
              ElementsAre("4", "4", "8", "8", "16", "16"));
}

TEST_F(Compare, ScalingFollowsTheBestSizeAndFirstCrossingReadsOneRun) {
  CompareOptions options = between({"vanilla", "primer-ez"});
  options.scaling = true;
  const Race scaled = race(options);
  const Analysis analysis = analyse(scaled);
  EXPECT_EQ(scaled.entrants[5].label, "primer-ez @ width=32");
  EXPECT_EQ(analysis.standings[4].speedup.verdict, "baseline");
  EXPECT_EQ(analysis.frontiers[1].label, "primer-ez");
  EXPECT_DOUBLE_EQ(
      analysis.frontiers[1].curve.back().bits_per_byte,
      std::min({analysis.standings[1].bits_per_byte, analysis.standings[3].bits_per_byte,
                analysis.standings[5].bits_per_byte}));

  options.scaling = false;
  options.train.overwrite = true;
  options.train.settings.steps = 32;
  options.protocol = "first-crossing";
  const Race crossed = race(options);
  EXPECT_EQ(crossed.runs.size(), 4);
  EXPECT_EQ(crossed.runs[0].curve.size(), 16);
}

TEST_F(Compare, BadEntrantsAreRefusedBeforeAnythingIsWritten) {
  const std::map<std::string, std::string> cases = {
      {"vanila", "did you mean"},       {"vanilla:lr=fast", "number"},
      {"vanilla:dept=2", "'depth'"},    {"vanilla:", "name=value"},
      {"vanilla:batch=0", "from 1 to"}, {"vanilla:schedule=steep", "cosine"},
      {"vanilla:heads=5", "5 heads"},   {"vanilla:width=1048576", "of memory"}};
  for (const auto& one : cases)
    EXPECT_THAT(refusal_of([&] { race(between({"vanilla", one.first})); }), HasSubstr(one.second));
  EXPECT_THAT(refusal_of([&] { race(between({"vanilla"})); }), HasSubstr("two or more"));
  CompareOptions options = between({"vanilla", "gpt2"});
  options.train.data.test_files = options.train.data.valid_files;
  EXPECT_THAT(refusal_of([&] { race(options); }), HasSubstr("untouched"));
  EXPECT_FALSE(fs::exists(path("race")));
  write("race/runs/mine.txt", "mine");
  options.train.overwrite = true;
  EXPECT_THAT(refusal_of([&] { race(options); }), HasSubstr("not from a race"));
}

TEST_F(Compare, NeitherANewRaceNorAReportReplacesAUsersFile) {
  CompareOptions options = between({"vanilla", "gpt2"});
  race(options);
  const std::vector<std::string> mine = {write("race/runs/2-seed2/report.txt", "mine"),
                                         write("race/runs/tuned/config.json", "mine"),
                                         write("race/report.html", "mine")};
  options.train.overwrite = true;
  options.seeds = 1;
  EXPECT_THAT(refusal_of([&] { race(options); }), HasSubstr("report.html"));
  EXPECT_THAT(Process("headway report race", path("")).wait().err, HasSubstr("did not write"));
  EXPECT_EQ(read_file(mine[2]), "mine");
  fs::remove(mine[2]);
  const std::string model = write("race/runs/vocab-8000/config.json", "mine");
  race(options);
  EXPECT_EQ(read_file(model), "mine");
  EXPECT_EQ(read_file(mine[0]) + read_file(mine[1]), "minemine");
  EXPECT_FALSE(fs::exists(path("race/runs/1-seed2")) ||
               fs::exists(path("race/runs/2-seed2/config.json")));
}

TEST_F(Compare, TheCommandsKeepUsersTextAsText) {
  write("=1+1<b>,\".arch", "# </pre><script>\nextends vanilla");
  const Outcome outcome =
      Process(
          "set -e; headway compare text.txt --arch vanilla --arch =1*.arch --set width=8 --set "
          "depth=1 --tokenizer bytes "
          "--context 8 --steps 4 --seeds 2 --out race --json; rm race/report.html; headway report "
          "race >&2; headway report race/runs/2-seed1 >&2",
          path(""))
          .wait();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto results = nlohmann::json::parse(outcome.out).at("results");
  EXPECT_EQ(results[0].at("verdict"), "baseline");
  EXPECT_EQ(results[1].at("arch"), "=1+1<b>,\".arch");
  for (const char* key : {"bits_per_byte", "speedup", "speedup_low", "speedup_high"})
    EXPECT_GT(results[1].at(key).get<double>(), 0) << key;
  EXPECT_THAT(outcome.err, HasSubstr("Time to quality at 4 steps"));
  EXPECT_THAT(read_file(path("race/results.csv")), HasSubstr("\n\"'=1+1<b>,\"\".arch\","));
  for (const char* page : {"race/report.html", "race/runs/2-seed1/report.html"}) {
    EXPECT_THAT(read_file(path(page)), AllOf(HasSubstr("&#60;script"), HasSubstr("<polyline"),
                                             Not(HasSubstr("<script")), Not(HasSubstr("<b>"))));
  }
}

}  // namespace
}  // namespace headway::testing
