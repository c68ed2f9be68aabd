// The ranges of settings, and the parts of other architectures.
#include <gtest/gtest.h>

#include "experiment/search/best_file.h"
#include "experiment/search/spaces/parts.h"
#include "experiment/search/spaces/ranges.h"
#include "helpers/architectures.h"
#include "helpers/files.h"
#include "train/recipe.h"
#include "train/sizing.h"

namespace headway::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Key;

constexpr Sizes kSeedSizes{4096, 16};

std::map<std::string, std::vector<std::string>> ranges_in(
    const std::string& file, const std::vector<std::string>& fixed = {}) {
  const Architecture seed = unsized(parse_architecture(file, "seed.arch"));
  EXPECT_TRUE(seed.warnings.empty());
  std::map<std::string, std::vector<std::string>> ranges;
  for (const search::Range& range :
       search::read_ranges(seed, kSeedSizes, recipe_of(seed, kSeedSizes), fixed,
                           [](const std::string&, double) { return true; }))
    ranges[range.name] = range.values;
  return ranges;
}

TEST(Ranges, AFileDeclaresListsFactorsAndChoicesRoundItsOwnValue) {
  const auto ranges = ranges_in(R"(extends vanilla
gain = 0.5
fn activate(x) = gain * relu(x)
search.gain = 2
search.width = [64, 256, 32]
search.hidden = [width, 4 * width]
search.positions = "rotary t5 none"
search.depth = if width > 500 then [8] else []
search.train.optimizer = []
search.train.lr = 1.4)",
                                {"heads"});
  EXPECT_THAT(ranges.at("gain"), ElementsAre("0.25", "0.35", "", "0.7", "1"));
  EXPECT_THAT(ranges.at("width"), ElementsAre("32", "64", "", "256"));
  EXPECT_THAT(ranges.at("hidden"), ElementsAre("width", ""));
  EXPECT_THAT(ranges.at("positions"), ElementsAre("", "rotary", "none"));
  EXPECT_THAT(ranges.at("train.lr"), ElementsAre("0.71 * train.lr", "", "1.4 * train.lr"));
  EXPECT_THAT(ranges, AllOf(Contains(Key("train.beta2")), Not(Contains(Key("depth"))),
                            Not(Contains(Key("heads")))));
  EXPECT_THAT(ranges_in("extends fast"),
              AllOf(Contains(Key("head_lr")), Not(Contains(Key("ensemble.size")))));
}

TEST(Ranges, AFactorScalesWhatTheOtherChangesLeave) {
  const Architecture changed = search::with_assignments(
      load_architecture("vanilla"), {{"train.lr", "2 * train.lr"}, {"width", "256"}}, kSeedSizes);
  EXPECT_EQ(to_string(changed.find("train.lr")->body), "0.0039");
}

TEST(Ranges, OneThatMakesNoSenseIsRefusedWithItsLine) {
  for (const auto& one : std::map<std::string, std::string>{
           {"search.widht = [1, 2]", "defines no 'widht'"},
           {"search.width = \"a b\"", "is a number"},
           {"search.positions = [1, 2]", "not a number"},
           {"search.width = 0.5", "a factor is from 1"},
           {"search.width = width", "give a list"},
           {"search.train.seed = [1, 2]", "cannot change train.seed"}}) {
    EXPECT_THAT(refusal_of([&] { ranges_in("extends vanilla\n" + one.first); }),
                AllOf(HasSubstr("seed.arch:2"), HasSubstr(one.second)));
  }
}

class Parts : public FolderTest {
 protected:
  std::map<std::string, std::string> parts_for(const char* seed,
                                               const std::vector<std::string>& files = {}) {
    first_.clear();
    std::map<std::string, std::string> texts;
    for (const auto& [name, text] :
         search::list_parts(unsized(load_architecture(seed)), kSeedSizes, files, {})) {
      if (first_.empty()) first_ = name;
      texts[name] = text;
    }
    return texts;
  }

  std::string first_;
};

TEST_F(Parts, ComeFromThePresetsWithWhatTheyNeedAndNoSwitches) {
  const auto parts = parts_for("vanilla");
  EXPECT_EQ(parts.at("activate from fast"), "fn activate(x) = square(relu(x))\n");
  EXPECT_EQ(parts.at("norm from fast"), "fn norm(x) = dconv(normalise(x), taps)\ntaps = 3\n");
  EXPECT_EQ(parts.at("mdha from primer-ez"), "mdha = true\n");
  const std::string& head = parts.at("logits and loss from fast");
  EXPECT_THAT(head, AllOf(HasSubstr("fn sampled_loss"), Not(HasSubstr("ensemble"))));
  EXPECT_NO_THROW(
      lower(with_definitions(load_architecture("vanilla"), head), kSeedSizes, Mode::training));
  EXPECT_THAT(parts,
              AllOf(Contains(Key("layers from sandwich")), Not(Contains(Key("linear from fast")))));
  EXPECT_THAT(search::file_for(with_definitions(load_architecture("vanilla"), head), {}),
              AllOf(HasSubstr("extends vanilla, sampled\n"), Not(HasSubstr("fn band_of"))));
  for (const auto& [name, text] : parts)
    EXPECT_THAT("\n" + text, Not(::testing::ContainsRegex("\n(width|depth|train\\.[a-z]+) =")));
}

TEST_F(Parts, LeaveOutTheLinesThatServedASwitch) {
  int with_attention = 0;
  for (const auto& [name, text] : parts_for("fast")) {
    with_attention += text.find("fn mix_values(") != std::string::npos ? 1 : 0;
    EXPECT_THAT(text, AllOf(Not(HasSubstr("turn = identity")), Not(HasSubstr(" p = 0\n")))) << name;
  }
  EXPECT_GT(with_attention, 0);
}

TEST_F(Parts, OfAUsersFileComeFirstAndNeverLoosenTheGuardOnCounts) {
  const std::string file = write("mine.arch",
                                 "counts.least = 1\nfn bend(x) = tanh(x)\n"
                                 "fn activate(x) = bend(activate(x))\nlayers = f s f\n");
  const auto parts = parts_for("fast", {file});
  EXPECT_EQ(first_, "layers and activate from " + file);
  EXPECT_THAT(parts.at("activate from " + file),
              AllOf(HasSubstr("fn bend"), HasSubstr("activate@1")));
  for (const auto& [name, text] : parts) EXPECT_THAT(text, Not(HasSubstr("counts.least")));
  EXPECT_THAT(refusal_of([&] { parts_for("fast", {write("idle.arch", "fn spare(x) = x")}); }),
              HasSubstr("changes no function"));
}

}  // namespace
}  // namespace headway::testing
