// Searches with real workers: their limits, the supernet, and the commands from outside.
#include "experiment/search/search.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "app/experiments.h"
#include "backend/cpu/cpu.h"
#include "experiment/search/par.h"
#include "helpers/architectures.h"
#include "helpers/process.h"
#include "helpers/training.h"
#include "tasks/text/token_dataset.h"

namespace headway::testing {
namespace {

search::Outcome outcome_of(search::Workers& workers, const search::Trial& trial) {
  workers.start(0, trial);
  for (;;) {
    const std::optional<search::Reply> reply = workers.wait(0.05);
    if (reply && reply->outcome.ended) return reply->outcome;
  }
}

TEST(Workers, OneThatHangsOrDiesFailsItsTrialAndIsReplaced) {
  for (const auto& [script, failure] : {std::pair{"sleep 60", "hung"},
                                        {"read line; kill -KILL $$", "died: Killed"},
                                        {"exit 3", "died: exit status 3"}}) {
    const auto workers = search::make_local_workers({"/bin/sh", "-c", script}, 1);
    const double deadline = failure == std::string("hung") ? 0.1 : 60;
    for (int turn = 0; turn < 2; ++turn)
      EXPECT_THAT(outcome_of(*workers, {.deadline = deadline}).failure, HasSubstr(failure));
  }
}

class RealWorker : public TrainingTest {
 protected:
  RealWorker() {
    const auto write = seed_.dataset->fix_shape(seed_.model, seed_.recipe, {}, last_);
    search::save_seed(path(""), {seed_.recipe, {}}, {{seed_.model, seed_.dataset, write}}, 500);
  }

  [[nodiscard]] search::Trial trial_of(const Architecture& architecture) const {
    // A yardstick of a second makes the steps as many on any machine, whatever its load.
    return {.architecture = to_string(architecture),
            .seed = 1,
            .rate = 0.01,
            .seconds = 200,
            .yardstick = 1,
            .deadline = 600,
            .scored_tokens = 500};
  }

  RunPlan seed_ = plan_run(tiny(), *make_cpu_backend({1}), last_);
  const Architecture& plain_ = seed_.model.architecture;
  std::unique_ptr<search::Workers> workers_ = search::make_local_workers(
      {HEADWAY_PROGRAM, "search", "worker", "--folder", path(""), "--memory", "100000000"}, 1);
};

TEST_F(RealWorker, TrainsScoresAndStopsAtAHurdleThatIsMissed) {
  search::Trial trial = trial_of(plain_);
  trial.hurdles = {{0.1}, {0.3}};
  trial.probe = true;
  const search::Outcome whole = outcome_of(*workers_, trial);
  ASSERT_EQ(whole.scores.size(), 3) << whole.failure;
  EXPECT_LT(whole.scores[2], whole.scores[0]);
  trial.hurdles[1].bar = 0.01;
  EXPECT_EQ(outcome_of(*workers_, trial).scores.size(), 2);
}

TEST_F(RealWorker, TakesACandidatesRecipeFromItsFileAndChargesItsStepsAsTold) {
  search::Trial trial = trial_of(with_settings(plain_, {"train.lr=0"}));
  trial.charge = {0, 10};
  const search::Outcome taught = outcome_of(*workers_, trial);
  EXPECT_EQ(taught.step_seconds, 10);
  trial.rate = 0;
  EXPECT_GT(outcome_of(*workers_, trial).scores.at(0), 1.2 * taught.scores.at(0));

  trial.threads = 2;
  trial.only_times = true;
  const search::Outcome timed = outcome_of(*workers_, trial);
  EXPECT_EQ(timed.steps, taught.steps) << timed.failure;
  EXPECT_TRUE(timed.scores.empty());
}

TEST_F(RealWorker, OutlivesACandidateThatDivergesOrIsTooLarge) {
  const auto failure_of = [&](const char* definitions) {
    return outcome_of(*workers_, trial_of(with_definitions(plain_, definitions))).failure;
  };
  EXPECT_THAT(failure_of("fn activate(x) = log(x)"), HasSubstr("diverged"));
  EXPECT_THAT(failure_of("hidden = 1000000"), HasSubstr("of memory, and a worker has"));
  EXPECT_THAT(failure_of("fn activate(x) = shift(x, -1)"), HasSubstr("refused"));
  EXPECT_EQ(failure_of(""), "");
}

TEST_F(RealWorker, ASupernetIsFrozenAtFirstAndThenShunsWhatCostsMost) {
  for (const char dear : {'s', 'f'}) {
    search::Trial trial = trial_of(search::supernet_of(plain_, seed_.model.sizes(1),
                                                       dear == 's' ? 50 : 0, dear == 'f' ? 50 : 0));
    trial.supernet = true;
    trial.seconds = 1000;
    const search::Outcome outcome = outcome_of(*workers_, trial);
    ASSERT_GT(outcome.history.size(), 5) << outcome.failure;
    EXPECT_EQ(outcome.history[1].blocks, outcome.history[0].blocks);
    EXPECT_NEAR(outcome.history[0].blocks[0][0], 1.0 / 3, 1e-3);
    EXPECT_EQ(pattern_of(outcome.history.back()).find(dear), std::string::npos);
  }
}

class SearchCommand : public FolderTest {
 protected:
  SearchCommand() { write("text.txt", sample_text(20'000)); }

  static std::string command(const std::string& kind, const std::string& flags) {
    return fmt::format(
        "headway search {} text.txt --arch vanilla --set width=8 --set heads=1 --set depth=1 "
        "--tokenizer bytes --context 8 --batch 2 --threads 2 --seeds 2 --out found {}",
        kind, flags);
  }

  Outcome run(const std::string& script) { return Process(script, path("")).wait(); }

  nlohmann::json result_of(const std::string& script) {
    const Outcome outcome = run(script + " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  [[nodiscard]] size_t candidates() const {
    try {
      return search::load_search(path("found")).candidates.size();
    } catch (const InputError&) {
      return 0;
    }
  }
};

TEST_F(SearchCommand, ItsWorkersAreToldTheCacheFolder) {
  const std::string program = write("worker.sh", "#!/bin/sh\necho \"$@\" > \"$0.arguments\"\n");
  fs::permissions(program, fs::perms::owner_all);
  search::SearchOptions options;
  options.train = {.data = {.files = {path("text.txt")}}, .out = path("found")};
  app::Observer quiet;
  EXPECT_THROW(app::search_architecture(options, {"cpu", 1, path("kept")}, program, quiet), Error);
  EXPECT_THAT(read_file(program + ".arguments"), HasSubstr("--cache-dir " + path("kept")));
}

TEST_F(SearchCommand, EvolvesAFileThatTrainsAndCanBeExtended) {
  const nlohmann::json result = result_of(command("evolve", "--time 6s --proxy 0.02s"));
  EXPECT_GT(result.at("candidates"), result.at("failed"));
  EXPECT_GE(result.at("speedup"), 1);
  EXPECT_EQ(result.at("best"), "found/best.arch");
  EXPECT_THAT(result.at("verdict"), ::testing::AnyOf("faster", "no difference"));
  EXPECT_EQ(run("headway train text.txt --arch found/best.arch --out model --steps 2 " +
                result.at("train_flags").get<std::string>())
                .status,
            0);
  EXPECT_THAT(read_file(path("found/report.html")),
              AllOf(HasSubstr("Fitness over time"), HasSubstr("Survival"), HasSubstr("lineage")));

  EXPECT_THAT(run(command("evolve", "")).err, HasSubstr("already holds a search"));
  EXPECT_THAT(run(command("par", "--resume")).err, HasSubstr("headway search evolve"));
  EXPECT_EQ(result_of(command("evolve", "--time 6s --resume")), result);
  EXPECT_EQ(result_of("headway report found"), result);
  write("text.txt", sample_text(20'000, 1));
  EXPECT_THAT(run(command("evolve", "--resume")).err, HasSubstr("text has changed"));
  const double longer = 2 * result.at("seconds").get<double>() + 6;
  EXPECT_GT(result_of(fmt::format("headway search evolve --out found --resume --time {}", longer))
                .at("candidates"),
            result.at("candidates"));
}

TEST_F(SearchCommand, RealWorkersFindAPlantedGainWhichARaceThenConfirms) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "a sanitized worker takes too few steps to learn";
#endif
  // The seed forgets most of what it sees, and a file of parts has the cure.
  write("hobbled.arch",
        "extends vanilla\nwidth = 16\nheads = 1\ndepth = 1\n"
        "counts.order = 0\ncounts.cache = 0\nfn embed(ids) = lookup(embedding, ids % 2)\n");
  write("cure.arch", "fn embed(ids) = lookup(embedding, ids)\n");
  const std::string shared = " text.txt --tokenizer bytes --context 8 --batch 8 --threads 2 ";
  const nlohmann::json result = result_of(
      "headway search evolve" + shared +
      "--arch hobbled.arch --space parts --parts cure.arch --proxy 0.1s --time 30s --out found");
  EXPECT_EQ(result.at("improved"), true) << result.at("summary");
  EXPECT_TRUE(result.at("races").contains("longer"));
  const search::Search found = search::load_search(path("found"));
  const auto cure =
      std::ranges::find(found.candidates, "embed from cure.arch", &search::Candidate::mutation);
  ASSERT_NE(cure, found.candidates.end());
  EXPECT_LT(cure->outcome.scores.back(), 0.9 * found.candidates[0].outcome.scores.back());
  const nlohmann::json raced =
      result_of("headway compare" + shared +
                "--arch hobbled.arch --arch found/best.arch --steps 100 --out race");
  EXPECT_LT(raced.at("results")[1].at("change_high"), 0);
}

TEST_F(SearchCommand, EveryVocabularyIsScoredOnTheSameTextAndTheHalvesShareNone) {
  std::string numbered;
  for (int i = 0; i < 3000; ++i) numbered += fmt::format("line {} says {}\n", i, i * i);
  write("valid.txt", numbered);
  write("words.arch",
        "extends vanilla\nwidth = 8\nheads = 1\ndepth = 1\ntrain.vocab = 300\n"
        "search.train.vocab = [300, 400]\n");
  Process search(
      "exec headway search evolve valid.txt --valid valid.txt --arch words.arch --space settings "
      "--context 8 --proxy 0.5s --time 10m --out found",
      path(""));
  ASSERT_TRUE(eventually([&] { return fs::exists(path("found/seed/vocab-400/config.json")); }));
  const auto text_of = [&](const std::string& folder, const char* half) {
    const Tokenizer tokenizer = open_model(path(folder)).model.tokenizer;
    const TokenFile file = TokenFile::open(path(folder) + "/" + half + ".tokens", tokenizer.size())
                               .value_or(TokenFile());
    return tokenizer.decode(tokens_from(file, 0, file.size()));
  };
  const std::string choosing = text_of("found/seed", "choosing");
  const std::string other = text_of("found/seed/vocab-400", "choosing");
  EXPECT_GT(choosing.size(), 700);
  EXPECT_NEAR(static_cast<double>(other.size()), static_cast<double>(choosing.size()), 20);
  EXPECT_THAT(other, HasSubstr(choosing.substr(choosing.size() - 120, 100)));
  EXPECT_THAT(choosing, Not(::testing::ContainsRegex("line 2[0-9]{3} ")));
  EXPECT_THAT(text_of("found/seed", "confirming"),
              Not(::testing::ContainsRegex("line [0-9]{1,3} ")));
  search.signal(SIGKILL);
  search.wait();
}

TEST_F(SearchCommand, OneOfVersionOneIsExtendedWithAllItsCandidates) {
  fs::copy(HEADWAY_SOURCE_DIR "/tests/fixtures/v1/search", path("found"),
           fs::copy_options::recursive);
  const std::vector<search::Candidate> before = search::load_search(path("found")).candidates;
  const nlohmann::json result = result_of("headway search evolve --out found --resume --time 14s");
  EXPECT_EQ(result.at("finished"), true);
  EXPECT_GT(result.at("noise"), 0);
  const std::vector<search::Candidate> after = search::load_search(path("found")).candidates;
  ASSERT_GE(after.size(), before.size());
  EXPECT_EQ(after[before.size() - 1].genome, before.back().genome);
  EXPECT_EQ(after[before.size() - 1].outcome.scores, before.back().outcome.scores);
}

TEST_F(SearchCommand, SurvivesItsWorkersDeathsAndResumesAfterItsOwn) {
  const std::string script = command("evolve", "--time 10m --proxy 0.02s --resume --json");
  Process first("echo $$ > pid; exec " + script, path(""));
  ASSERT_TRUE(eventually([&] { return candidates() > 3; }));
  EXPECT_THAT(run(script).err, HasSubstr("another run is using"));
  // An idle worker's death harms no candidate, so it may take more than one.
  ASSERT_TRUE(eventually([&] {
    run("kill -KILL $(cat /proc/$(cat pid)/task/*/children); sleep 0.3");
    return run("headway report found").out.find("died") != std::string::npos;
  }));
  size_t known = candidates();
  ASSERT_TRUE(eventually([&] { return candidates() > known + 3; }));
  first.signal(SIGKILL);
  first.wait();

  const std::vector<search::Candidate> before = search::load_search(path("found")).candidates;
  Process second("exec " + script, path(""));
  ASSERT_TRUE(eventually([&] { return candidates() > before.size() + 3; }));
  second.signal(SIGINT);
  const Outcome outcome = second.wait();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_EQ(nlohmann::json::parse(outcome.out).at("finished"), false);
  EXPECT_EQ(search::load_search(path("found")).candidates[before.size() - 1].hash,
            before.back().hash);
}

TEST_F(SearchCommand, LearnsAPatternAndDrawsItsProbabilities) {
  const nlohmann::json result =
      result_of(command("par", "--time 1m --proxy 0.05s --latency-penalty 0 --latency-penalty 9"));
  ASSERT_EQ(result.at("supernets").size(), 2);
  EXPECT_EQ(result.at("failed"), 0);
  EXPECT_EQ(result.at("supernets")[1].at("pattern").get<std::string>().size(), 2);
  EXPECT_EQ(run("headway arch check found/best.arch").status, 0);
  EXPECT_THAT(read_file(path("found/report.html")), HasSubstr("probability"));
}

TEST_F(SearchCommand, SpreadsOverTheRanksOfMpirun) {
#if !defined(HEADWAY_MPI) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "needs a build with MPI, and without the leak checker, which Open MPI fails";
#endif
  const std::string launch =
      "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 mpirun --oversubscribe -n 3 ";
  const Outcome outcome = run(launch + command("evolve", "--time 4s --proxy 0.02s --json"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("on 3 workers"));
  EXPECT_EQ(nlohmann::json::parse(outcome.out).at("finished"), true);
  EXPECT_EQ(run(launch + command("evolve", "")).status, 2);
}

TEST_F(SearchCommand, RefusesWhatItCannotDoAndLosesNothing) {
  write("flat.arch", "logits = lookup(param([vocab, vocab]), tokens)\n");
  const std::string flat = " text.txt --arch flat.arch --tokenizer bytes --out found";
  for (const auto& [script, message] : std::vector<std::pair<std::string, const char*>>{
           {command("evolve", "--steps 5"), "give --time"},
           {command("evolve", "--time 1m --proxy 1m"), "need a search of about"},
           {command("evolve", "--max-parameters 10"), "parameters are not from"},
           {command("par", "--latency-penalty -1"), "must be from 0"},
           {"headway search evolve --space primitives" + flat, "cannot be evolved"},
           {command("evolve", "--space settings,shapes"), "not 'shapes'"},
           {command("evolve", "--for 1s --proxy 1s"), "not both"},
           {command("evolve", "--parts absent.arch"), "no such file"},
           {command("evolve", "--parts flat.arch --space settings"), "goes with --space parts"},
           {"headway search par" + flat, "blocks s and f"},
           {"headway search evolv", "the commands are evolve, par\n"},
           {"rm -r found; mkdir found; echo mine > found/best.arch; " +
                command("evolve", "--overwrite"),
            "not from a search"}}) {
    const Outcome outcome = run(script);
    EXPECT_EQ(outcome.status, 2) << script;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(read_file(path("found/best.arch")), "mine\n");
}

}  // namespace
}  // namespace headway::testing
