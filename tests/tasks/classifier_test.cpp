// `finetune` without a model, and what every kind of head gives, as a user runs them.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "helpers/files.h"
#include "helpers/process.h"
#include "tokenize/tokenizer_training.h"

namespace headway::testing {
namespace {

TEST(Ngrams, AreEachGivenOnceWhateverTheCaseAndSpacing) {
  EXPECT_EQ(ngrams_of("No  \tÖl"), ngrams_of("no o\u0308l"));
  // " a", " ab", " ab ", "ab", "ab " and "b "; the word; and then the pair.
  EXPECT_EQ(ngrams_of("ab").size(), 7U);
  EXPECT_EQ(ngrams_of("ab ab ab").size(), 8U);
  const auto words = [](const char* text) {
    return std::ranges::count(ngrams_of(text), NgramKind::word, kind_of_ngram);
  };
  EXPECT_EQ(words("很好吃"), 3);
  EXPECT_EQ(words("yes, 42!"), 4);
  // Stored models hold these.
  EXPECT_EQ(ngrams_of("a b"),
            (std::vector<uint32_t>{1392086918, 2070917042, 1200529331, 984270450, 1802219798,
                                   1669089343, 1347278781, 574137568, 3215863707}));
}

TEST(Ngrams, TheCommonestGetIdsWhichAreStored) {
  const Tokenizer made = train_tokenizer({"ab", "ab", "xy"}, "ngrams", 8, 3);
  const Tokenizer again = Tokenizer::parse(made.stored(), "it");
  EXPECT_EQ(again.encode("ab").size(), 7U);
  EXPECT_EQ(again.encode("ab"), made.encode("ab"));
  EXPECT_TRUE(again.encode("xy").empty());
  EXPECT_THAT(
      refusal_of([&] { Tokenizer::parse(replace_all(made.stored(), "\"}", "0\"}"), "it"); }),
      HasSubstr("damaged"));
}

class Classifiers : public FolderTest {
 protected:
  Outcome run(const std::string& script) { return Process(script, path("")).wait(); }

  nlohmann::json ask(const std::string& arguments) {
    const Outcome outcome = run("headway " + arguments + " --threads 1 --json");
    EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  // Three words of no meaning, which differ for each row.
  static std::string filler(int row) {
    return fmt::format("w{} v{} u{}", fold_in(row, 0) % 30, fold_in(row, 1) % 30,
                       fold_in(row, 2) % 30);
  }

  void write_task(const std::string& header, int rows,
                  const std::function<std::string(int)>& rest) {
    std::array files = {header + "\n", header + "\n"};
    for (int i = 0; i < 2 * rows; ++i) files[i / rows] += filler(i) + " " + rest(i) + "\n";
    write("train.csv", files[0]);
    write("test.csv", files[1]);
  }

  // The word tells the label four times in five.
  void write_noisy_classes(int rows) {
    write_task("text,label", rows, [](int i) {
      return fmt::format("{},{}", i % 2 == 0 ? "splendid" : "<i>awful",
                         (i % 2 == 0) != (fold_in(i, 9) % 5 == 0) ? "good" : "bad");
    });
  }

  void write_tags() {
    write_task("text,label", 200, [](int i) {
      constexpr std::array kRows = {"cheap,price",
                                    "slow,speed",
                                    "cheap and slow,speed;price",
                                    "tiny,size",
                                    "tiny and cheap,price;size",
                                    "fine,"};
      return kRows.at(i % kRows.size());
    });
  }

  void write_scores() {
    write_task("text,label", 200, [](int i) {
      return fmt::format("{},{:.2f}", std::array{"cold", "mild", "hot"}.at(i % 3),
                         1000 + 50 * (i % 3) + unit_interval(fold_in(i, 7)));
    });
  }

  void pretrain() {
    write("text.txt", sample_text(8000));
    ask("train text.txt --arch gpt2 --set width=64 --set heads=2 --set depth=2 --tokenizer bytes "
        "--context 32 --batch 8 --steps 2 --out base");
  }

  double metric(const std::string& name) {
    return ask("eval model test.csv")["metrics"][name]["value"];
  }
};

TEST_F(Classifiers, OneFromAFileAloneHasHonestProbabilities) {
  write_noisy_classes(5000);
  const nlohmann::json made = ask("finetune --train train.csv --out model");
  EXPECT_EQ(made["metric"], "accuracy");
  EXPECT_NEAR(made["majority"], 50, 5);
  EXPECT_EQ(made["labels"].size(), 2U);
  EXPECT_GT(metric("accuracy"), 76);
  double sureness = 0;
  const nlohmann::json predicted = ask("predict model test.csv --probabilities");
  for (const nlohmann::json& one : predicted["predictions"]) {
    const nlohmann::json& all = one["probabilities"];
    ASSERT_NEAR(all["good"].get<double>() + all["bad"].get<double>(), 1, 1e-5);
    ASSERT_EQ(all[one["prediction"].get<std::string>()], one["probability"]);
    sureness += one["probability"].get<double>() / 5000;
  }
  EXPECT_NEAR(sureness, metric("accuracy") / 100, 0.05);
  EXPECT_THAT(run("headway predict model test.csv --probabilities").out,
              ::testing::StartsWith(
                  "text,label,prediction,probability,probability_bad,probability_good\n"));
}

TEST_F(Classifiers, TheHeldOutRowsAreLearnedTooButNotScoredSo) {
  // Each row has a word of its own, and a label by chance.
  write_task("text,label", 400,
             [](int i) { return fmt::format("{:x},{}", fold_in(i, 3), fold_in(i, 4) % 2); });
  EXPECT_LT(ask("finetune --train train.csv --out model")["valid_score"], 75);
  EXPECT_GT(ask("eval model train.csv")["metrics"]["accuracy"]["value"], 99);
}

TEST_F(Classifiers, TheReportShowsMistakesThatTheFolderDoesNotHold) {
  write_noisy_classes(300);
  ask("finetune --train train.csv --out model");
  EXPECT_NE(run("grep -r -e splendid -e awful model").status, 0);
  ask("report model --out page.html");
  EXPECT_THAT(read_file(path("page.html")),
              AllOf(HasSubstr("Confusions"), HasSubstr("&#60;i&#62;awful"), Not(HasSubstr("<i>"))));
  fs::remove(path("train.csv"));
  ask("report model --out page.html");
  EXPECT_THAT(read_file(path("page.html")), HasSubstr("no longer in the file"));
}

TEST_F(Classifiers, ARareClassIsLearned) {
  write_task("text,label", 400, [](int i) {
    return i % 50 == 0 ? "smoke,alarm" : i % 2 == 0 ? "quiet,fine" : "calm,fine";
  });
  EXPECT_EQ(ask("finetune --train train.csv --out model")["metric"], "macro_f1");
  EXPECT_EQ(metric("macro_f1"), 100);
}

TEST_F(Classifiers, ScoresAreLearnedInTheirOwnUnit) {
  write_scores();
  EXPECT_EQ(ask("finetune --train train.csv --out model")["metric"], "r_squared");
  EXPECT_LT(metric("rmse"), 8);
  EXPECT_NEAR(ask("predict model test.csv")["predictions"][0]["score"], 1100, 15);
  EXPECT_THAT(run("headway predict model test.csv").out,
              ::testing::StartsWith("text,label,prediction\n"));
  pretrain();
  ask("finetune base --train train.csv --out model --overwrite --steps 150");
  EXPECT_GT(metric("r_squared"), 85);
}

TEST_F(Classifiers, SeveralLabelsAreLearnedAndScoredInEitherForm) {
  write_tags();
  ask("finetune --train train.csv --out model");
  EXPECT_GT(metric("micro_f1"), 98);
  write("columns.csv", "text,size,speed,price\ncheap and slow,0,1,1\ntiny,1,0,0\n");
  EXPECT_EQ(ask("eval model columns.csv")["metrics"]["accuracy"]["value"], 100);
  const nlohmann::json first = ask("predict model columns.csv")["predictions"][0];
  EXPECT_EQ(first["prediction"], "price;speed");
  EXPECT_EQ(first["labels"], (nlohmann::json{"price", "speed"}));
  pretrain();
  ask("finetune base --train train.csv --out model --overwrite --steps 200");
  EXPECT_GT(metric("micro_f1"), 90);
}

TEST_F(Classifiers, OneStepStillGivesASoundHead) {
  write_task("text,label", 200, [](int i) { return i % 2 == 0 ? "!!!!,loud" : "....,calm"; });
  pretrain();
  ask("finetune base --train train.csv --out model --steps 1 --lr 1e-9");
  EXPECT_GT(metric("accuracy"), 95);
}

TEST_F(Classifiers, AKilledRunResumesToTheSameBytes) {
  write_tags();
  pretrain();
  for (const std::string start : {"--steps 6000", "base --freeze 1 --steps 250"}) {
    const std::string command =
        fmt::format("finetune {} --train train.csv --checkpoint-every 0.05 --resume --out ", start);
    run("rm -rf whole model");
    ask(command + "whole");
    Process killed("exec headway " + command + "model --threads 1", path(""));
    ASSERT_TRUE(eventually([&] {
      return fs::exists(path("model/config.json")) &&
             fs::file_size(path("model/metrics.jsonl")) > 900;
    }));
    killed.signal(SIGKILL);
    EXPECT_EQ(killed.wait().status, -SIGKILL) << start;
    ask(command + "model");
    EXPECT_EQ(run("cmp whole/model.safetensors model/model.safetensors").status, 0) << start;
  }
}

TEST_F(Classifiers, WhatNgramsCannotDoIsRefusedByName) {
  write_task("text,choice1,choice2,label", 30,
             [](int i) { return fmt::format("why,a,b,{}", 1 + i % 2); });
  EXPECT_THAT(run("headway finetune --train train.csv --out model").err,
              HasSubstr("name an encoder"));
  write("text.txt", sample_text(8000));
  EXPECT_THAT(run("headway train text.txt --tokenizer ngrams --out model").err,
              HasSubstr("cannot spell"));
  EXPECT_THAT(run("headway train text.txt --arch bag --out model").err, HasSubstr("finetune"));
}

}  // namespace
}  // namespace headway::testing
