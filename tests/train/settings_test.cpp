// Every row of the table of settings reaches every place that a setting can be given or is kept.
#include "base/settings.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "experiment/compare/race.h"
#include "helpers/process.h"
#include "helpers/training.h"
#include "train/metrics.h"

namespace headway::testing {
namespace {

// One that neither the table nor a preset has, for any row.
std::string unusual_value(const Setting& setting) {
  const std::map<std::string_view, std::string> texts = {
      {"tokenizer", "chars"}, {"precision", "float32"}, {"frozen_weights", "q8"},
      {"optimizer", "lamb"},  {"schedule", "cosine"},   {"group", "embedding=adamw:0.5"},
      {"vocab", "260"},       {"context", "12"},        {"batch", "14"}};
  if (texts.contains(setting.name)) return texts.at(setting.name);
  return std::holds_alternative<double>(setting.usual()) ? "0.0625" : "7";
}

std::vector<const Setting*> rows_for(DataForm form, bool (Setting::*wanted)() const) {
  std::vector<const Setting*> rows;
  for (const Setting& setting : all_settings()) {
    if ((setting.forms & form) != 0 && (setting.*wanted)()) rows.push_back(&setting);
  }
  return rows;
}

class SettingRows : public FolderTest {
 protected:
  SettingRows() { write("text.txt", sample_text(20'000)); }

  Outcome attempt(const std::string& script) { return Process(script, path("")).wait(); }

  nlohmann::json json_of(const std::string& script) {
    const Outcome outcome = attempt(script + " --json");
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  Recipe planned(const std::string& flags) {
    const nlohmann::json plan = json_of("headway train text.txt --dry-run " + flags);
    Recipe recipe = parse_training(plan.at("training").dump()).recipe;
    recipe.context = plan.at("context");
    recipe.vocab = plan.at("vocab");
    return recipe;
  }

  static constexpr const char* kTiny = "--arch vanilla --set width=8 --set heads=1 --set depth=1 ";
};

TEST_F(SettingRows, EachIsAFlagADefinitionAndAStoredKey) {
  json_of(fmt::format(
      "headway train text.txt {}--set width=32 --tokenizer bytes --steps 1 --out base", kTiny));
  const std::map<std::string_view, std::string> needs = {
      {"lora", "--from base "}, {"frozen_weights", "--from base --lora 2 "}};
  for (const Setting* setting : rows_for(kText, &Setting::is_stored)) {
    const std::string value = unusual_value(*setting);
    const std::string common = needs.contains(setting->name)
                                   ? needs.at(setting->name)
                                   : kTiny + std::string("--tokenizer bytes --context 8 ");
    const Recipe by_flag = planned(fmt::format("{}{} {}", common, setting->flag(), value));
    EXPECT_EQ(to_string(setting->get(by_flag)), value) << setting->name;
    EXPECT_EQ(planned(fmt::format("{}--set {}={}", common, setting->definition(), value)), by_flag)
        << setting->name;
  }
}

TEST_F(SettingRows, EachIsInTheManual) {
  const std::string page = read_file(HEADWAY_SOURCE_DIR "/docs/settings.md");
  for (const Setting& setting : all_settings())
    EXPECT_THAT(page, HasSubstr(fmt::format("\n| `{}` |", setting.name)));
}

TEST_F(SettingRows, AFlagBeatsSetWhichBeatsTheFile) {
  write("mine.arch", "extends vanilla\nwidth = 8\nheads = 1\ntrain.steps = 9\ntrain.clip = 3\n");
  EXPECT_EQ(planned("--arch mine.arch").steps, 9);
  EXPECT_EQ(planned("--arch mine.arch --set train.clip=4").clip, 4);
  const Recipe flagged = planned("--arch mine.arch --set train.clip=4 --clip 5 --time 7s");
  EXPECT_EQ(flagged.clip, 5);
  EXPECT_EQ(flagged.steps, 0) << "a budget of time sets aside the file's budget of steps";
  EXPECT_EQ(flagged.time, 7);
}

TEST_F(SettingRows, OneThatWouldBeIgnoredIsRefused) {
  for (const char* given : {"--batch-tokens 64", "--set train.batch_tokens=64"}) {
    EXPECT_THAT(attempt(fmt::format("headway train text.txt --dry-run {}", given)).err,
                HasSubstr("--batch-tokens is for pairs"));
  }
  EXPECT_THAT(attempt("headway train text.txt --dry-run --set train.beta1=1").err,
              HasSubstr("train.beta1 must be a number of at least 0 and below 1"));
}

TEST_F(SettingRows, FineTuningObeysSetButNotThePreTrainingRecipe) {
  json_of(
      fmt::format("headway train text.txt {}--steps 1 --set train.lr=0.3 --set "
                  "train.weight_decay=0.3 --out base",
                  kTiny));
  const auto tuned = [&](const std::string& out, const std::string& flags) {
    json_of(
        fmt::format("headway finetune base --train {}/tests/fixtures/v1/classes.csv --steps 3 "
                    "--out {} {}",
                    HEADWAY_SOURCE_DIR, out, flags));
    return parse_training(open_model(path(out)).training).recipe;
  };
  const Recipe usual = tuned("usual", "");
  EXPECT_NEAR(usual.lr, 0.75 * 0.3, 1e-9);
  EXPECT_EQ(usual.weight_decay, 0.01);
  EXPECT_EQ(tuned("set", "--set train.lr=0.125 --set train.optimizer=muon"),
            tuned("flags", "--lr 0.125 --optimizer muon"));
  EXPECT_TRUE(read_file(path("set/model.safetensors")) ==
              read_file(path("flags/model.safetensors")));
  // The kept weights may be those from before the first step, so the steps show in the last loss.
  const auto last_loss = [&](const std::string& out) {
    return read_metrics(path(out)).validation.back().loss;
  };
  EXPECT_EQ(last_loss("set"), last_loss("flags"));
  EXPECT_NE(last_loss("set"), last_loss("usual"));
}

TEST_F(SettingRows, ARaceSharesEachAndReportsThoseThatDiffer) {
  const std::string small = "extends vanilla\nwidth = 8\nheads = 1\ndepth = 1\n";
  std::string unusual = small;
  for (const Setting* setting : rows_for(kText, &Setting::travels)) {
    unusual += fmt::format("{0} = {2}{1}{2}\n", setting->definition(), unusual_value(*setting),
                           setting->is_number() ? "" : "\"");
  }
  write("plain.arch", small);
  write("unusual.arch", unusual);
  const auto race = [](const char* first, const char* second, const char* out) {
    return fmt::format(
        "headway compare text.txt --arch {}.arch --arch {}.arch --steps 4 --seeds 1 "
        "--rungs 2 --out {}",
        first, second, out);
  };
  EXPECT_TRUE(json_of(race("unusual", "plain", "shared")).at("differences").empty());
  const std::vector<Entrant> entrants = load_race(path("shared")).entrants;
  EXPECT_EQ(entrants[1].recipe, entrants[0].recipe);
  const nlohmann::json differences = json_of(race("plain", "unusual", "own")).at("differences");
  for (const Setting* setting : rows_for(kText, &Setting::travels)) {
    if (setting->name == "vocab") continue;  // it is shown with the tokenizer
    EXPECT_TRUE(differences.contains(setting->name)) << setting->name;
  }
}

TEST_F(SettingRows, ASearchsWinnerNeedsNoFlagToBeTrainedAsItWasFound) {
  json_of(fmt::format("headway train text.txt {}--steps 1 --tokenizer words --out words", kTiny));
  std::string flags = kTiny + std::string("--tokenizer words/tokenizer.json ");
  for (const Setting* setting : rows_for(kText, &Setting::travels)) {
    if (setting->name != "tokenizer" && setting->name != "vocab")
      flags += fmt::format("{} {} ", setting->flag(), unusual_value(*setting));
  }
  const Outcome search = attempt(
      "headway search evolve text.txt --time 6s --proxy 0.02s --seeds 2 --out found " + flags);
  ASSERT_EQ(search.status, 0) << search.err;
  EXPECT_THAT(search.out, HasSubstr("Try it: headway train FILE --arch found/best.arch --out"));
  Recipe found = planned("--arch found/best.arch");
  const Recipe given = planned(flags);
  found.lr = given.lr;  // a race may have tuned it
  EXPECT_EQ(found, given);
}

}  // namespace
}  // namespace headway::testing
