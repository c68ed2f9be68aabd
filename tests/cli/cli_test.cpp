// The program from outside: flags, JSON keys, exit statuses, signals and crashes.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/words.h"
#include "helpers/files.h"
#include "helpers/process.h"
#include "train/run_folder.h"

namespace headway::testing {
namespace {

using nlohmann::json;

constexpr const char* kTiny =
    "--arch gpt2 --set width=16 --set depth=1 --set dropout=0.1 --tokenizer bytes --context 16 "
    "--batch 4 --patience 0";

class Cli : public FolderTest {
 protected:
  Cli() { write("text.txt", sample_text(20'000)); }

  Outcome run(const std::string& script) { return Process(script, path("")).wait(); }

  static std::string training(const std::string& flags) {
    return fmt::format("exec headway train text.txt {} {}", kTiny, flags);
  }

  json json_of(const std::string& script, const std::vector<std::string>& keys = {}) {
    const Outcome outcome = run(script + " --json");
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
    json result = json::parse(outcome.out);
    for (const std::string& key : keys) EXPECT_GT(result.at(key).get<double>(), 0) << key;
    return result;
  }

  [[nodiscard]] int64_t saved_step(const std::string& model) const {
    return fs::exists(path(model + "/config.json")) ? read_run_state(path(model)).step : -1;
  }

  [[nodiscard]] bool same_weights(const std::string& a, const std::string& b) const {
    return read_file(path(a + "/model.safetensors")) == read_file(path(b + "/model.safetensors"));
  }
};

TEST_F(Cli, EachCommandPrintsItsJsonKeys) {
  const json trained = json_of(training("--out m --steps 20"),
                               {"steps", "tokens", "parameters", "train_seconds", "total_seconds",
                                "valid_loss", "valid_bits_per_byte"});
  double parts = 0;
  for (const char* key : {"train_seconds", "prepare_seconds", "valid_seconds", "save_seconds"})
    parts += trained[key].get<double>();
  EXPECT_NEAR(parts, trained["total_seconds"], 1e-9);
  EXPECT_EQ(json_of("headway eval m text.txt",
                    {"tokens", "loss", "perplexity", "bits_per_byte"})["bytes"],
            fs::file_size(path("text.txt")));
  const json generated = json_of("headway generate m --tokens 9 --seed 1 --prompt The",
                                 {"tokens", "tokens_per_second"});
  EXPECT_THAT(run("headway generate m --tokens 9 --seed 1 --prompt The").out,
              HasSubstr("The" + generated["text"].get<std::string>()));
  json_of("headway bench --set width=16 --steps 2 --vocab 50 --context 8",
          {"compile_seconds", "step_seconds", "tokens_per_second", "gflops"});
  EXPECT_EQ(json_of("headway arch show gpt2 --set width=16 --set depth=1 --vocab 257 --context 16")
                ["parameters"],
            trained["parameters"]);
  EXPECT_EQ(json_of("headway arch list")["presets"].size(), list_presets().size());
}

TEST_F(Cli, ShowPrintsAFileThatChecks) {
  const Outcome outcome =
      run("headway arch show primer-ez --set width=16 > a.arch && headway arch check a.arch "
          "--context 20 --vocab 30");
  EXPECT_THAT(outcome.out, HasSubstr("a.arch is ok")) << outcome.err;
  // Each weight of a matrix is one multiply-add; attention adds 2 * 2 * context * width.
  EXPECT_EQ(json_of("headway arch show gpt2 --vocab 65 --context 64")["flops_per_token"],
            2 * (48 * 128 * 128 + 65 * 128) + 4 * 4 * 64 * 128);
}

TEST_F(Cli, WithNoSettingsItChoosesAndPrintsThem) {
  const Outcome outcome = run("headway train text.txt --out m --steps 2");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("bpe, vocabulary"), HasSubstr("fast, width"),
                                 HasSubstr(", lr "), Not(HasSubstr("\r")), Not(HasSubstr("LOG"))));
  EXPECT_THAT(outcome.out, HasSubstr("bits per byte"));
}

TEST_F(Cli, ADryRunShowsThePlanAndWritesNothing) {
  const json plan =
      json_of("headway train text.txt --out m --time 1h --dry-run --set heads=3 --lr 0.5");
  EXPECT_EQ(plan["settings"]["width"].get<int>() % 3, 0);
  EXPECT_EQ(plan["training"]["lr"], 0.5);
  EXPECT_FALSE(fs::exists(path("m")));
  EXPECT_THAT(run("headway train text.txt --dry-run --arch gpt2").out,
              HasSubstr("Would train gpt2"));
}

TEST_F(Cli, BenchProfilesAStepAndTimesGenerating) {
  const std::string bench = "headway bench --set width=16 --steps 2 --vocab 50 --context 8 ";
  const json kernels = json_of(bench + "--accumulate 2 --profile")["profile"]["kernels"];
  double shares = 0;
  for (const json& kernel : kernels) shares += kernel["share"].get<double>();
  EXPECT_NEAR(shares, 1, 1e-9);
  EXPECT_THAT(run(bench + "--profile").out,
              AllOf(HasSubstr("head_gradient"), HasSubstr("Of peak")));
  // Four matrices of attention, two twice as large, and the head.
  EXPECT_EQ(json_of(bench + "--generate", {"token_seconds", "read_seconds"})["weight_bytes"],
            4 * (8 * 16 * 16 + 50 * 16));
}

TEST_F(Cli, PipesFoldersAndFilesGiveTheSameModel) {
  const Outcome outcome = run(fmt::format(
      "set -e; mkdir d; split -l 100 text.txt d/; t() {{ headway train {} --steps 5 \"$@\"; }}\n"
      "t text.txt --out file; gzip < text.txt | t - --out piped; t <(cat text.txt) --out "
      "substituted\n"
      "t d/* --out several; t d --out d/inside; t d --out d/inside --resume",
      kTiny));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  for (const char* other : {"piped", "substituted"})
    EXPECT_TRUE(same_weights("file", other)) << other;
  EXPECT_TRUE(same_weights("several", "d/inside"));
}

TEST_F(Cli, ScoringSaysWhenTheTextOrTheSettingsDoNotSuitTheModel) {
  ASSERT_EQ(run(training("--out m --steps 2")).status, 0);
  write("records.jsonl", R"({"text": "one two"})");
  EXPECT_THAT(run("headway eval m records.jsonl").err, HasSubstr("ends each record"));
  EXPECT_THAT(run("headway eval m text.txt --set layers=s").err, HasSubstr("leaves out"));
  EXPECT_EQ(run("headway eval m text.txt --set dropout=0").err, "");
}

TEST_F(Cli, BadUsageExitsWithTwoAndNamesTheCause) {
  const std::map<std::string, std::string> cases = {
      {"", "choose a command"},
      {"trian", "the commands are train"},
      {"train text.txt", "--out"},
      {"train --out m", "no text"},
      {"train absent.txt --out m", "absent.txt"},
      {"train text.txt --out text.txt", "text.txt"},
      {"train . --out .", "both the text and --out"},
      {"train text.txt --out m --steps -3", "--steps"},
      {"train text.txt --out m --time soon", "90s"},
      {"train text.txt --out m --time 1m --steps 3", "not both"},
      {"train text.txt --out m --lr nan", "--lr must be"},
      {"train text.txt --out m --colour", "--colour"},
      {"train text.txt --out m --device gpu", "auto, cpu, cuda or reference"},
      {"train text.txt --out m --optimizer newton", "adamw"},
      {"train text.txt --out m --tokenizer letters", "bpe, bytes, chars"},
      {"train text.txt --out m --set heads=5 --set width=64", "5 heads"},
      {"train text.txt --out m --precision half", "float32 or bfloat16"},
      {"train text.txt --out m --precision bfloat16 --device reference", "no bfloat16"},
      {"train text.txt --out m --epochs -1", "epochs"},
      {"eval absent text.txt", "absent"},
      {"generate " HEADWAY_SOURCE_DIR "/tests/fixtures/v1/language-model --top-p 2", "top-p"},
      {"generate .", "no config.json"},
      {"arch check text.txt", "text.txt:1:"},
      {"bench --set width=1048576", "TB of memory"}};
  for (const auto& [flags, cause] : cases) {
    const Outcome outcome = run("headway " + flags);
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(cause)) << flags;
    EXPECT_EQ(outcome.out, "") << flags;
  }
  EXPECT_FALSE(fs::exists(path("m")));
  EXPECT_EQ(run(training("--out m --steps 9 --lr 1e30")).status, 1);
  EXPECT_THAT(run("headway train --help").out, HasSubstr("Example"));
}

TEST_F(Cli, SignalsSaveAndTheLockDiesWithItsProcess) {
  int64_t step = 0;
  for (const int signal : {SIGINT, SIGTERM}) {
    const uint64_t logged = step == 0 ? 0 : fs::file_size(path("m/metrics.jsonl"));
    Process process(training("--out m --time 10m --resume --valid-every 1000000"), path(""));
    ASSERT_TRUE(eventually(
        [&] { return saved_step("m") >= 0 && fs::file_size(path("m/metrics.jsonl")) > logged; }));
    EXPECT_THAT(run(training("--out m --resume")).err, HasSubstr("another run is using m"));
    process.signal(signal);
    EXPECT_EQ(process.wait().status, 130);
    EXPECT_GT(saved_step("m"), step);
    step = saved_step("m");
    EXPECT_LT(json_of("headway eval m text.txt")["loss"], 5.6);
  }
}

TEST_F(Cli, AfterKillsAtAnyMomentTheRunEndsAsIfThereHadBeenNone) {
  // With a checkpoint after every step, most kills land in the middle of saving.
  const std::string flags = "--steps 150 --valid-every 40 --resume";
  json_of(training("--out calm " + flags));
  int kills = 0;
  for (int delay = 0; saved_step("m") < 100; ++delay, ++kills) {
    Process process(training("--out m --checkpoint-every 0.0001s " + flags), path(""));
    const int64_t before = saved_step("m");
    ASSERT_TRUE(eventually(
        [&] { return delay < 4 ? fs::exists(path("m/checkpoint")) : saved_step("m") > before; }));
    std::this_thread::sleep_for(std::chrono::microseconds(700 * delay));
    process.signal(SIGKILL);
    process.wait();
    if (saved_step("m") >= 0) json_of("headway generate m --tokens 1");
  }
  json_of(training("--out m " + flags));
  EXPECT_GT(kills, 4);
  EXPECT_TRUE(same_weights("m", "calm"));
  EXPECT_EQ(run("find m -name '*partial' | wc -l").out, "0\n");
}

TEST_F(Cli, AFullDiskLosesNothing) {
  const std::string flags = "--steps 40 --valid-every 10 --resume";
  json_of(training("--out calm " + flags));
  // There is room for the weights, but not for the three times larger checkpoint.
  const Outcome outcome =
      run(fmt::format("ulimit -f {}; {}", 2 * fs::file_size(path("calm/model.safetensors")) / 1024,
                      training("--out m " + flags)));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write m/checkpoint/state.safetensors"));
  json_of("headway eval m text.txt");
  json_of(training("--out m " + flags));
  EXPECT_TRUE(same_weights("m", "calm"));
}

TEST_F(Cli, AResumedRunNeedsNoMoreMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer keeps freed memory";
#endif
  const std::string flags = "--set width=384 --steps 60 --resume --checkpoint-every 0.01s";
  Process process(training("--out m " + flags), path(""));
  ASSERT_TRUE(eventually([&] { return saved_step("m") > 0; }));
  process.signal(SIGINT);
  ASSERT_EQ(process.wait().status, 130);
  const auto peak = [&](const std::string& out) {
    return json_of(
               training(replace_all(flags, "0.01s", "5m") + " --out " + out))["peak_memory_bytes"]
        .get<double>();
  };
  // One more copy of the weights would be 7.5 MB.
  EXPECT_NEAR(peak("m"), peak("calm"), 2e6);
  EXPECT_TRUE(same_weights("m", "calm"));
}

TEST(Durations, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_duration("90"), 90);
  EXPECT_EQ(parse_duration("1.5m"), 90);
  EXPECT_EQ(parse_duration("1h30m"), 5400);
  for (const char* bad : {"", "0", "-5s", "5x", "1h30", "inf", "nan", "5ms", "m"}) {
    EXPECT_THAT(refusal_of([&] { parse_duration(bad); }), HasSubstr("not a length of time")) << bad;
  }
}

TEST(Figures, AreRoundedWithoutAnExponent) {
  EXPECT_EQ(fmt::to_string(round_to_digits(99.97, 2)), "100");
  EXPECT_EQ(fmt::to_string(round_to_digits(253'449, 4)), "253400");
  EXPECT_EQ(fmt::to_string(round_to_digits(0.01234, 2)), "0.012");
}

TEST_F(Cli, BashCompletesCommandsAndFlags) {
  write("complete.sh", R"script(source <(headway completion bash)
COMP_WORDS=(headway "$@") COMP_CWORD=$#
_headway
echo "${COMPREPLY[*]}")script");
  EXPECT_EQ(run("bash complete.sh tra").out, "train translate\n");
  EXPECT_EQ(run("bash complete.sh search ''").out, "evolve par\n");
  EXPECT_EQ(run("bash complete.sh search par text.txt --la").out, "--latency-penalty\n");
  EXPECT_EQ(run("bash complete.sh train te").out, "\n");  // which leaves files to the shell
}

TEST_F(Cli, EveryCommandsHelpHasAnExampleOfIt) {
  write("helps.sh", R"script(headway completion bash | sed -n "s/^ *'\(headway.*\) '\*).*/\1/p" |
while read -r command; do
  $command --help | grep -A1 '^Example:' | grep -q "$command" && echo -n + || echo "$command"
done)script");
  EXPECT_THAT(run("bash helps.sh").out, ::testing::MatchesRegex("[+]{20,}"));
}

TEST_F(Cli, ASuggestedCommandCanBePasted) {
  const Outcome trained = run(training(R"x(--steps 2 --out="-it's a \$(model)")x"));
  ASSERT_EQ(trained.status, 0) << trained.err;
  const std::string suggestion = trained.out.substr(trained.out.find("headway generate"));
  EXPECT_EQ(run(suggestion).status, 0) << suggestion;
}

TEST(Cells, ANumberIsNoFormula) {
  for (const std::string number : {"-1", "+1", "-0.5", "-1e-3"})
    EXPECT_EQ(csv_cell(number), number);
  for (const std::string formula : {"-1+A1", "+inf", "-", "=1", "@1"})
    EXPECT_EQ(csv_cell(formula), "'" + formula);
}

TEST_F(Cli, ALaunchersLeftoversAndPinnedThreadsChangeNothing) {
  const auto device_under = [&](const std::string& variables) {
    const Outcome outcome = run(variables + " headway train text.txt --steps 1 --dry-run");
    EXPECT_EQ(outcome.status, 0) << variables << "\n" << outcome.err;
    return outcome.err.substr(std::min(outcome.err.find("device"), outcome.err.size()));
  };
  const std::string usual = device_under("");
  for (const char* variables :
       {"OMP_PROC_BIND=true", "OMP_PLACES=threads", "SLURM_STEP_NUM_TASKS=8"})
    EXPECT_EQ(device_under(variables), usual) << variables;
  EXPECT_EQ(run("PMI_SIZE=8 headway --version").status, 0);
}

TEST_F(Cli, CurvesGoToAFolderOfTheirOwnOrTheModelStays) {
  ASSERT_EQ(run(training("--steps 20 --out model --tensorboard curves")).status, 0);
  EXPECT_THAT(read_file(*fs::directory_iterator(path("curves"))),
              AllOf(HasSubstr("brain.Event:2"), HasSubstr("train/loss"), HasSubstr("valid/loss")));
  EXPECT_THAT(run(training("--steps 2 --out model --overwrite --tensorboard text.txt/x")).err,
              HasSubstr("text.txt"));
  EXPECT_EQ(saved_step("model"), 20);
}

}  // namespace
}  // namespace headway::testing
