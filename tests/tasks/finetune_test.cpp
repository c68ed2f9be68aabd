// Encoders, and `finetune`, `predict` and `eval` on labelled files, as a user runs them.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "base/numbers.h"
#include "data/masks.h"
#include "decode/sampling.h"
#include "decode/text_row.h"
#include "helpers/files.h"
#include "helpers/process.h"
#include "model/safetensors.h"
#include "model/weights.h"

namespace headway::testing {
namespace {

TEST(Masks, HideBertsSharesOfAWindow) {
  const std::vector<TokenId> window(10'000, 7);
  const auto [source, target] = mask_tokens(window, {1000, 1001, 1002, 1000}, 1);
  EXPECT_EQ(source.front(), 1000);
  EXPECT_EQ(source.back(), 1001);
  EXPECT_EQ(std::ranges::count(target, 7), 1500);
  EXPECT_NEAR(std::ranges::count(source, 1002), 1200, 50);
  EXPECT_NEAR(std::ranges::count(source, 7), 8650, 40);
  for (size_t i = 1; i <= window.size(); ++i) EXPECT_TRUE(target[i] == 7 || source[i] == 7);
}

TEST(Likelihoods, AreThoseOfFeedingEachContinuationAfresh) {
  for (const char* preset : {"gpt2", "primer-ez", "n-grammer"}) {
    Workspace workspace(make_cpu_backend({1}));
    const Architecture architecture =
        with_settings(load_architecture(preset), {"width=16", "heads=2", "depth=1"});
    TextRow text_row(
        std::make_shared<Engine>(architecture, Sizes{.vocab = 11, .context = 32}, workspace, 4));
    initialise_with_noise(workspace, parameters_of(text_row.graph()), 1);
    const std::vector<TokenId> prompt = {1, 2, 3, 4, 5, 6, 7};
    const std::vector<std::vector<TokenId>> endings = {
        {9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, {3}, {9, 8, 1}};
    const std::vector<float> found = text_row.likelihoods(prompt, endings);
    for (size_t i = 0; i < endings.size(); ++i) {
      text_row.reset();
      double expected = 0;
      std::span<const float> logits = text_row.feed(prompt);
      for (const TokenId token : endings[i]) {
        expected += logits[token] - log_sum_exp(logits);
        logits = text_row.feed(std::array{token});
      }
      EXPECT_NEAR(found[i], expected, 1e-3) << preset << " " << i;
    }
  }
}

class Finetune : public FolderTest {
 protected:
  Outcome run(const std::string& script) { return Process(script, path("")).wait(); }

  nlohmann::json ask(const std::string& arguments) {
    const Outcome outcome = run("headway " + arguments + " --threads 1 --json");
    EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  void pretrain(const std::string& preset, int steps = 2) {
    write("text.txt", sample_text(8000));
    ask(fmt::format(
        "train text.txt --arch {} --set width=32 --set heads=2 --set depth=2 --tokenizer bytes "
        "--context 32 --batch 8 --steps {} --out base",
        preset, steps));
  }

  // Lower-case letters that differ for each key.
  static std::string letters(uint64_t key, size_t count) {
    std::string text(count, ' ');
    for (size_t i = 0; i < count; ++i) text[i] = static_cast<char>('a' + fold_in(key, i) % 8);
    return text;
  }

  // `row` makes a line from its number. The two files share none.
  void write_task(const std::string& header, const std::function<std::string(int)>& row) {
    std::array files = {header + "\n", header + "\n"};
    for (int i = 0; i < 240; ++i) files[i < 200 ? 0 : 1] += row(i) + "\n";
    write("train.csv", files[0]);
    write("valid.csv", files[1]);
  }

  void write_classes() {
    write_task("text,label", [](int i) {
      return letters(i, 3 + i % 4) + (i % 2 == 0 ? "!! a,loud" : ".. a,calm");
    });
  }

  double tuned_score(const std::string& metric, int steps = 80, const std::string& flags = "") {
    ask(fmt::format("finetune base --train train.csv --out tuned --lr 0.003 --steps {} {}", steps,
                    flags));
    return ask("eval tuned valid.csv")["metrics"][metric]["value"];
  }

  std::string tensor(const std::string& model, const std::string& name) {
    const std::string file = path(model + "/model.safetensors");
    const TensorEntry entry = read_tensor_header(File::open(file)).entries.at(name);
    return read_file(file).substr(entry.offset, entry.bytes);
  }
};

TEST_F(Finetune, AnEncoderLearnsToRestoreMaskedTokens) {
  pretrain("par-bert", 400);
  EXPECT_LT(ask("eval base text.txt")["loss"], 2.8);  // the bytes' frequencies alone give 3.06
  EXPECT_THAT(run("headway generate base").err, HasSubstr("finetune"));
}

TEST_F(Finetune, ABaselineReadsItsOwnColumns) {
  pretrain("bert");
  write_task("title,body,label", [](int i) {
    return fmt::format("{},{},{}", letters(i + 300, 3) + (i % 2 == 0 ? "!!" : ".."), letters(i, 5),
                       i % 2);
  });
  const double own = tuned_score("accuracy", 80, "--text title");
  ask("finetune base --train train.csv --text body --out other --steps 1");
  EXPECT_GE(own, 95);
  EXPECT_DOUBLE_EQ(
      ask("eval other valid.csv --baseline tuned")["metrics"]["accuracy"]["baseline"]["value"],
      own);
}

class Finetuned : public Finetune, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Both, Finetuned, ::testing::Values("bert", "gpt2"));

TEST_P(Finetuned, Classifies) {
  pretrain(GetParam());
  write_classes();
  EXPECT_GE(tuned_score("accuracy"), 95);
}

TEST_P(Finetuned, Chooses) {
  pretrain(GetParam());
  write_task("text,choice1,choice2,label", [](int i) {
    return fmt::format(fmt::runtime(i % 2 == 0 ? "a {},{}!!,{}..,A" : "a {},{}..,{}!!,B"),
                       letters(i, 4), letters(i + 500, 2), letters(i + 900, 2));
  });
  EXPECT_GE(tuned_score("accuracy"), 95);
}

TEST_P(Finetuned, AnswersFromAnyWindowOfAPassage) {
  pretrain(GetParam());
  write_task("question,context,answer", [](int i) {
    const std::string answer = fmt::format("{}{}>", i % 10, letters(i + 900, i % 2));
    return fmt::format("n,{}{}{},{}", letters(i, 1 + i % 37), answer, letters(i + 500, 5), answer);
  });
  EXPECT_GE(tuned_score("exact_match", 150), 90);
  EXPECT_GT(ask("eval tuned valid.csv")["windowed"], 0);
}

TEST_F(Finetune, PredictsARowForEachRowAndNoFormula) {
  pretrain("bert");
  write_classes();
  ask("finetune base --train train.csv --valid valid.csv --out tuned --steps 2");
  write("new.csv", "id;text\n1;=SUM(A1)\n2;\n3;\"two\nlines\"\n4;" + std::string(99, 'a') + "\n");
  const Outcome outcome = run("headway predict tuned new.csv");
  EXPECT_THAT(
      outcome.out,
      ::testing::MatchesRegex("id,text,prediction,probability\n1,\"?'=SUM.A1.\"?,[a-z]{4},[.0-9]+\n"
                              "2,,[a-z]{4},[.0-9]+\n3,\"two\nlines\",[a-z]{4},[.0-9]+\n4,a+,.*"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("1 of the 4 inputs"), HasSubstr("line 6")));
  EXPECT_EQ(ask("predict tuned < valid.csv")["predictions"].size(), 40);

  write("odd.csv", "text,label\na b,calm\nb c,shrill\n");
  for (const char* command :
       {"eval tuned odd.csv", "finetune base --train train.csv --valid odd.csv --out never"})
    EXPECT_THAT(run(std::string("headway ") + command).err,
                HasSubstr("line 3: the label 'shrill'"));
  EXPECT_FALSE(fs::exists(path("never/config.json")));
}

TEST_F(Finetune, FrozenLayersStayAsTheyWere) {
  pretrain("bert");
  write_classes();
  ask("finetune base --train train.csv --out tuned --steps 100 --freeze 1");
  for (const char* name : {"embedding", "encoder.0.q.weight", "encoder.1.gain"})
    EXPECT_TRUE(tensor("base", name) == tensor("tuned", name)) << name;
  EXPECT_FALSE(tensor("base", "encoder.2.q.weight") == tensor("tuned", "encoder.2.q.weight"));
  EXPECT_THAT(run("headway finetune base --train train.csv --out x --freeze blocks").err,
              HasSubstr("--freeze blocks"));
}

TEST_F(Finetune, ALanguageModelAnswersPromptsByLikelihoodOrByGenerating) {
  std::string text;
  for (int i = 0; i < 900; ++i) text += fold_in(1, i) % 2 == 0 ? "up: yes\n" : "on: no\n";
  write("said.txt", text);
  ask("train said.txt --arch gpt2 --set width=32 --set depth=1 --tokenizer bytes --context 32 "
      "--batch 8 --steps 80 --lr 0.01 --out base");
  write("task.csv", "text,label\nup,yes\non,no\nup,yes\n");
  write("form.json", R"({"version": 1, "prompt": "{text}:", "separator": "\n"})");
  for (const char* flags : {"", "--examples task.csv", "--method generate --baseline base"}) {
    const auto scores = ask(std::string("eval base task.csv --template form.json ") + flags);
    EXPECT_EQ(scores["metrics"]["accuracy"]["value"], 100) << flags;
    EXPECT_NEAR(scores["metrics"]["accuracy"]["majority"], 66.67, 0.01);
  }
}

}  // namespace
}  // namespace headway::testing
