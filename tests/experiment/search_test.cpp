// Searches with real workers: their limits, the supernet, and the commands from outside.
#include "experiment/search/search.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "app/experiments.h"
#include "backend/cpu/cpu.h"
#include "experiment/search/par.h"
#include "experiment/search/trial_run.h"
#include "helpers/architectures.h"
#include "helpers/process.h"
#include "helpers/training.h"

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
    search::save_seed(path(""), seed_,
                      seed_.dataset->fix_shape(seed_.model, seed_.recipe, {}, last_));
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
           {"headway search evolve" + flat, "cannot be evolved"},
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
