// Translators and parsers from outside: `train`, `translate` and `parse`.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "base/numbers.h"
#include "base/words.h"
#include "helpers/process.h"
#include "helpers/training.h"
#include "tasks/pairs/tree_sequences.h"

namespace headway::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

// Counting, in two languages.
std::string numerals(uint64_t seed, int lines, bool german) {
  constexpr std::array kEnglish = {"one", "two", "three", "four", "five"};
  constexpr std::array kGerman = {"eins", "zwei", "drei", "vier", "fünf"};
  std::string text;
  for (int line = 0; line < lines; ++line) {
    std::vector<std::string> words(2 + fold_in(seed, line) % 4);
    for (size_t i = 0; i < words.size(); ++i)
      words[i] = (german ? kGerman : kEnglish).at(fold_in(fold_in(seed, line), i) % 5);
    text += join(words, " ") + "\n";
  }
  return text;
}

class PairModels : public TrainingTest {
 protected:
  PairModels() {
    write("a.en", numerals(1, 600, false));
    write("a.de", numerals(1, 600, true));
  }

  [[nodiscard]] TrainRequest counting(const std::string& out, int64_t steps) const {
    TrainRequest options;
    options.data.source = path("a.en");
    options.data.target = path("a.de");
    options.out = path(out);
    options.set = {"width=32", "depth=1", "dropout=0"};
    options.settings.vocab = 300;
    options.settings.batch_tokens = 128;
    options.settings.steps = steps;
    options.settings.lr = 0.01;
    options.resume = true;
    return options;
  }

  Outcome shell(const std::string& script) { return Process(script, path("")).wait(); }

  std::vector<std::string> lines_from(const std::string& script) {
    outcome_ = shell(script);
    EXPECT_EQ(outcome_.status, 0) << outcome_.err;
    return read_lines(write("printed", outcome_.out)).lines;
  }

  Outcome outcome_;
};

TEST_F(PairModels, ATranslatorLearnsAndTakesAnyLine) {
  TrainRequest options = counting("model", 700);
  options.data.normalize = "nfc";
  EXPECT_GT(run(options).state.best.quality, 90);

  std::string overlong;
  for (int i = 0; i < 30; ++i) overlong += "one two three ";
  write("in", "\uFEFFtwo five one\r\n\n  \nfour\rtwo\u2028one\n\xFF\n" + overlong + "\nfive one");
  const std::vector<std::string> lines = lines_from("headway translate model < in");
  EXPECT_THAT(lines,
              ElementsAre("zwei fünf eins", "", "  ", Not(""), Not(""), Not(""), "fünf eins"));
  EXPECT_THAT(outcome_.err, AllOf(HasSubstr("line 5 is not valid UTF-8"),
                                  HasSubstr("line 6 has a sentence that is longer")));

  EXPECT_EQ(lines_from("headway translate model in"), lines);

  EXPECT_THAT(lines_from("echo two five one | headway translate model --prefix 'vier vier'"),
              ElementsAre(StartsWith("vier vier")));
  EXPECT_THAT(
      lines_from("echo five one | headway translate model --n-best 2"),
      ElementsAre(AllOf(StartsWith("1\t-0."), HasSubstr("\tfünf eins")), StartsWith("1\t-")));
  // The second line is sent only once the first has been answered.
  EXPECT_THAT(
      lines_from("mkfifo back; exec 3>&1; { echo five one; read line < back; echo \"$line\" >&3; "
                 "echo two one; exec >&-; } | headway translate model | "
                 "{ read line; echo \"$line\" > back; cat; }"),
      ElementsAre("fünf eins", "zwei eins"));
}

TEST_F(PairModels, RealTextLosesNothing) {
  run(counting("model", 1200));
  write("in", "  - one two\tTHREE FOUR\n42\n<p>one {n} two</p>\nfive four 17 three\n");
  EXPECT_THAT(
      lines_from("headway translate model in"),
      ElementsAre("  - eins zwei\tDREI VIER", "42", "<p>eins {n} zwei</p>", "fünf vier 17 drei"));
  EXPECT_THAT(lines_from("headway translate model in --raw")[1], Not("42"));
  write("terms.csv", "two,zwo\nfive,fünf\n");
  EXPECT_THAT(lines_from("echo four two one | headway translate model --glossary terms.csv"),
              ElementsAre("vier zwo eins"));
  // So small a model may put two neighbouring terms in either order.
  const std::string both =
      lines_from("echo five two | headway translate model --glossary terms.csv")[0];
  for (const std::string term : {"fünf", "zwo"})
    EXPECT_TRUE(both.find(term) != std::string::npos && both.find(term) == both.rfind(term))
        << both;

  write("pairs.tsv", "one two\teins zwei\none two\tfünf vier\n");
  const nlohmann::json lines =
      nlohmann::json::parse(lines_from("headway eval model pairs.tsv --lines --json")[0])["lines"];
  EXPECT_GT(lines[1]["bits_per_byte"].get<double>(), 5 * lines[0]["bits_per_byte"].get<double>());
  EXPECT_THAT(lines_from("headway eval model pairs.tsv --lines")[2],
              ::testing::EndsWith(",one two,fünf vier"));
  EXPECT_GT(nlohmann::json::parse(lines_from("headway eval model a.en a.de --json")[0])["bleu"],
            90);
}

TEST_F(PairModels, OneWithoutSymbolsStillKeepsEverySpanOnce) {
  TrainRequest options = counting("model", 30);
  options.architecture = "transformer";
  run(options);
  write("in", "One {a} two 1234 three %s. Four https://b.org five!\n");
  const std::string line = lines_from("headway translate model in")[0];
  for (const std::string span : {"{a}", "1234", "%s", "https://b.org"})
    EXPECT_TRUE(line.find(span) != std::string::npos && line.find(span) == line.rfind(span))
        << line;
}

TEST_F(PairModels, ALinesResultIsTheSameInAnyCompany) {
  run(counting("model", 30));
  write("in", numerals(2, 40, false) + sample_text(400));
  const auto outputs = [&](const std::string& script) {
    return nlohmann::json::parse(lines_from(script + " --n-best 3 --json").at(0))["outputs"];
  };
  const nlohmann::json all = outputs("headway translate model in");
  EXPECT_EQ(outputs("headway translate model in --batch 1 --threads 1"), all);
  EXPECT_EQ(outputs("headway translate model in --batch 7 --threads 3"), all);
  EXPECT_EQ(outputs("sed -n 9p in | headway translate model")[0], all[8]);
}

TEST_F(PairModels, ARunResumesToTheSameBytes) {
  const auto options = [&](const std::string& out) {
    TrainRequest made = counting(out, 70);
    made.set.emplace_back("dropout=0.1");
    made.settings.accumulate = 2;
    made.settings.average = 3;
    made.settings.valid_every = 15;
    return made;
  };
  run(options("straight"));
  EXPECT_FALSE(run(options("broken"), 40).state.finished);
  write("a.de", numerals(2, 600, true));
  EXPECT_THAT(refusal_of([&] { run(options("broken")); }), HasSubstr("has changed"));
  write("a.de", numerals(1, 600, true));
  EXPECT_EQ(shell("headway train --resume --out broken --threads 2").status, 0);
  EXPECT_TRUE(weights_of("broken") == weights_of("straight"));
}

TEST_F(PairModels, AnAverageIsTheMeanOfTheLastValidations) {
  const auto embedding = [&](int64_t steps, int64_t average) {
    TrainRequest options = counting(fmt::format("{}-{}", steps, average), steps);
    options.settings.schedule = "primer";  // so that the rate does not depend on the budget
    options.settings.average = average;
    options.settings.valid_every = 5;
    EXPECT_EQ(run(options).state.best_step, steps);
    const StoredModel stored = open_model(options.out);
    const std::vector<Input> all =
        parameters_of(lower(stored.model.architecture, stored.model.sizes(1), Mode::inference));
    Workspace workspace = stored.load_for_inference(make_cpu_backend());
    std::vector<float> values(100);
    workspace.buffer(*std::ranges::find(all, "embedding", &Input::name)).read(values);
    return values;
  };
  const std::vector<float> earlier = embedding(10, 1);
  const std::vector<float> later = embedding(15, 1);
  const std::vector<float> mean = embedding(15, 2);
  EXPECT_NE(earlier, later);
  for (size_t i = 0; i < mean.size(); ++i) EXPECT_NEAR(mean[i], (earlier[i] + later[i]) / 2, 1e-6);
}

TEST_F(PairModels, WithoutABudgetItStopsOnAPlateau) {
  write("a.de", numerals(2, 600, true));  // no translation, so there is little to learn
  TrainRequest options = counting("model", 1);
  options.settings.steps.reset();
  EXPECT_EQ(run(options).state.stop_reason, "early");
}

TEST_F(PairModels, BadPairsAreCountedAndEveryValidationPairIsScored) {
  std::string overlong;
  for (int i = 0; i < 300; ++i) overlong += "one ";
  TrainRequest options = counting("model", 2);
  write("a.en", numerals(1, 50, false) + "\n" + overlong + "\ncafe\u0301\n");
  write("a.de", numerals(1, 50, true) + "leer\neins\ncaf\u00E9\n");
  options.data.valid_files = {write("valid.tsv", "one\t" + overlong + "\n")};
  options.settings.tokenizer = "words";
  EXPECT_EQ(run(options).state.best.tokens, 301);
  EXPECT_THAT(last_.notes, AllOf(HasSubstr("an empty side; the first is line 51"),
                                 HasSubstr("(--context); the first is line 52"),
                                 HasSubstr("composed form, the first at line 53")));
}

TEST_F(PairModels, QuotedColumnsGetAWarning) {
  write("quoted.tsv", "\"a\"\t\"b\"\n\"c\"\t\"d\"\n");
  EXPECT_THAT(shell("headway train --pairs quoted.tsv --dry-run").err,
              HasSubstr("without quoting"));
}

TEST_F(PairModels, TheWrongKindOfModelNamesTheRightCommand) {
  run(counting("translator", 1));
  run(tiny("language"));
  for (const auto& [command, message] :
       {std::pair{"translate language a.en", "headway generate"},
        {"generate translator", "headway translate"},
        {"eval translator a.en", "no tab or comma"},
        {"parse translator a.en", "headway translate"},
        {"train a.en --out x --arch transformer", "--source FILE --target FILE"},
        {"train a.en --out x --from translator", "is a translator"},
        {"train a.en --out translator --resume", "another kind of data"},
        {"compare a.en --out x --arch gpt2 --arch transformer", "has an encoder"},
        {"train --source a.en --target a.de --out x --arch gpt2", "never reads source()"},
        {"train --source a.en --out x", "give both"},
        {"train a.en --pairs a.de --out x", "one kind of data"},
        {"translate translator a.en --beam 2 --n-best 3", "raise --beam"}}) {
    const Outcome outcome = shell(std::string("headway ") + command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(message)) << command;
  }
}

TEST_F(PairModels, ARaceScoresItsTranslators) {
  write("test.en", numerals(3, 20, false));
  write("test.de", numerals(3, 20, true));
  const std::string race =
      "headway compare --source a.en --target a.de --test test.en --test test.de --vocab 300 "
      "--batch-tokens 128 --lr 0.01 --steps 200 --seeds 1 --rungs 2 --set width=32 --set depth=1 "
      "--arch transformer --arch transformer:positions=none --out race --resume --json";
  const nlohmann::json entrants = nlohmann::json::parse(lines_from(race).at(0))["results"];
  EXPECT_GT(entrants[0]["gauges"]["test BLEU"], entrants[1]["gauges"]["test BLEU"]);
  EXPECT_THAT(read_file(path("race/runs/1-seed1/model.arch")), Not(HasSubstr("pairs = 30000")));
  EXPECT_EQ(nlohmann::json::parse(lines_from(race).at(0))["results"], entrants);
  write("test.de", numerals(4, 20, true));
  EXPECT_THAT(shell(race).err, HasSubstr("has changed"));
}

TEST_F(PairModels, AnEntrantTakesTheBaselinesWarmUp) {
  const std::string race =
      "headway compare --source a.en --target a.de --steps 2 --seeds 1 --rungs 2 --set depth=1 "
      "--arch transformer --arch transformer-base:hidden=128 --out race --json";
  EXPECT_THAT(nlohmann::json::parse(lines_from(race).at(0))["differences"].dump(),
              Not(HasSubstr("warmup")));
  EXPECT_THAT(outcome_.err, HasSubstr("train.warmup=-1"));
}

TEST_F(PairModels, BothSearchesGiveAFileThatTrains) {
  const std::string data = " --source a.en --target a.de --vocab 300 --batch 2 ";
  for (const char* const kind : {"evolve", "par"}) {
    const std::string search = fmt::format(
        "headway search {0}{1}--set width=8 --set depth=1 --threads 2 --seeds 2 --time 10s "
        "--out {0} --resume --json",
        kind, data);
    EXPECT_TRUE(nlohmann::json::parse(lines_from(search).at(0))["finished"]);
    lines_from(
        fmt::format("headway train{1}--arch {0}/best.arch --steps 2 --out {0}-model", kind, data));
    EXPECT_THAT(shell(replace_all(search, "--target a.de", "--target a.en")).err,
                HasSubstr("has changed"));
  }
}

TEST_F(PairModels, AParserGivesATreeOverExactlyItsWords) {
  std::string trees;
  for (const std::string& line : read_lines(path("a.en")).lines) {
    const Words words = treebank_words(line);
    trees += fmt::format("( (S (NP-SBJ (N {}) (-NONE- *))\n  (VP (V {}))))\n", words[0],
                         join({words.begin() + 1, words.end()}, ") (N "));
  }
  write("train.ptb", trees);
  const std::string training =
      "headway train --trees train.ptb --set width=32 --set depth=1 --batch-tokens 256 --lr 0.01 ";
  ASSERT_EQ(shell(training + "--out good --steps 150").status, 0);
  EXPECT_THAT(lines_from("echo two five one | headway parse good"),
              ElementsAre("(ROOT (S (NP (N two)) (VP (V five) (N one))))"));

  ASSERT_EQ(shell(training + "--out untrained --steps 1").status, 0);
  const std::vector<std::string> inputs =
      read_lines(write("in", "a\n(b) :-)\t日本\n" + sample_text(300) +
                                 replace_all(sample_text(300), "\n", " ")))
          .lines;
  const std::vector<Tree> found = parse_trees({"", lines_from("headway parse untrained in")});
  ASSERT_EQ(found.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_EQ(sentence_of(found[i]), join(treebank_words(inputs[i]), " "));
    EXPECT_EQ(found[i].phrases.at(0).end - found[i].phrases[0].begin, found[i].leaves.size());
  }
}

}  // namespace
}  // namespace headway::testing
