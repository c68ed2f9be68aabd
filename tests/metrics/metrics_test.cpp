// BLEU, chrF and bracket F1, and the `score` command. `./dev parity` checks them against sacreBLEU.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "helpers/files.h"
#include "helpers/process.h"
#include "metrics/brackets.h"
#include "metrics/translation.h"

namespace headway::testing {
namespace {

using metrics::Segmentation;
using ::testing::ElementsAre;

metrics::Bleu bleu_for(std::string_view output, const metrics::References& references) {
  return metrics::bleu_of(bleu_counts(output, references, Segmentation::mteval_13a, false));
}

metrics::Brackets brackets_for(const std::string& output, const std::string& reference) {
  return metrics::brackets_of(metrics::total_of(
      tally_trees({"out", {output}}, {"ref", {reference}}, metrics::usual_bracket_rules()).all));
}

TEST(Segmentation, FollowsTheStandardScripts) {
  EXPECT_THAT(segment("It's 3.5, a-b 4-5 &quot;x&quot;\u00A0„y“.", Segmentation::mteval_13a, false),
              ElementsAre(U"It's", U"3.5", U",", U"a-b", U"4", U"-", U"5", U"\"", U"x", U"\"",
                          U"„y“", U"."));
  EXPECT_THAT(segment("„y“ 3.5€", Segmentation::international, false),
              ElementsAre(U"„", U"y", U"“", U"3.5", U"€"));
  EXPECT_THAT(segment("日 本a", Segmentation::characters, false), ElementsAre(U"日", U"本", U"a"));
  EXPECT_THAT(segment("ΣΟΦΟΣ. İ", Segmentation::spaces, true), ElementsAre(U"σοφος.", U"i\u0307"));
}

TEST(Bleu, ClipsSmoothsAndPenalisesBrevity) {
  EXPECT_NEAR(bleu_for("a b c d", {"a b c d"}).score, 100, 1e-9);
  EXPECT_EQ(bleu_for("a b c", {"a b c"}).score, 0);
  EXPECT_EQ(bleu_for("w x y z", {"a b c d"}).score, 0);
  EXPECT_THAT(bleu_for("a a a b c", {"a b x", "a a y"}).precisions,
              ElementsAre(60, 50, 100 * 0.5 / 3, 100 * 0.25 / 2));
  EXPECT_NEAR(bleu_for("a b c d", {"a b c d e f"}).score, 100 * std::exp(-0.5), 1e-9);
  EXPECT_EQ(bleu_for("a b c d", {"a b c d e", "a b c"}).reference_length, 3);
}

TEST(Chrf, IgnoresSpacesAndTakesTheBestReference) {
  EXPECT_EQ(metrics::chrf_of(metrics::chrf_counts("a b c", {"xyz", "abc"}, false)), 100);
  const double recall = (2.0 / 3 + 1.0 / 2) / 2;
  EXPECT_NEAR(metrics::chrf_of(metrics::chrf_counts("ab", {"abc"}, false)),
              100 * 5 * recall / (4 + recall), 1e-9);
  EXPECT_EQ(metrics::chrf_of(metrics::chrf_counts("", {""}, false)), 0);
}

TEST(Bootstrap, FindsADifferenceByChanceOneTimeInTwenty) {
  const metrics::Metric share = [](const metrics::Counts& counts) {
    return static_cast<double>(counts[0]) / static_cast<double>(counts[1]);
  };
  const auto rejections = [&](int64_t advantage) {
    int rejected = 0;
    for (uint64_t trial = 0; trial < 200; ++trial) {
      // The sentences differ far more than the systems do, so only a paired test can tell.
      std::array<metrics::Tally, 2> systems;
      for (uint64_t i = 0; i < 200; ++i) {
        const uint64_t key = fold_in(trial, i / 2);
        systems.at(i % 2).push_back(
            {static_cast<int64_t>(key % 900 + fold_in(key, i) % 30) + (i % 2 == 0 ? advantage : 0),
             1000});
      }
      const double difference =
          share(metrics::total_of(systems[0])) - share(metrics::total_of(systems[1]));
      const double p = metrics::paired_difference(
                           difference, metrics::resampled_scores(systems[0], share, 200, 1),
                           metrics::resampled_scores(systems[1], share, 200, 1))
                           .p;
      rejected += p < 0.05 ? 1 : 0;
    }
    return rejected;
  };
  EXPECT_NEAR(rejections(0), 10, 8);
  EXPECT_GT(rejections(5), 180);
}

TEST(Trees, MayRunOverIndentedLines) {
  const std::vector<Tree> trees =
      parse_trees({"t", {"( (S", "  (NP (NNS dogs))", "  (VP (VBP bark))))", "", "(X (Y z))"}});
  ASSERT_EQ(trees.size(), 3);
  EXPECT_EQ(trees[0].leaves[1].word, "bark");
  EXPECT_EQ(trees[0].phrases.size(), 4);
  EXPECT_EQ(trees[0].phrases[3].label, "VP");
  EXPECT_EQ(trees[0].phrases[3].begin, 1);
  EXPECT_TRUE(trees[1].leaves.empty());
  EXPECT_EQ(trees[2].line, 5);
}

TEST(Trees, ThatAreBrokenAreRefusedWithTheirLine) {
  for (const auto& [line, message] : {std::pair{"(S (A b)", "t:2: this tree lacks 1 ')'"},
                                      {"(S (A b)))", "t:2: a ')' here closes nothing"},
                                      {"(S (A b c))", "t:2: 'c' has no tag"},
                                      {"(S a (B c))", "t:2: 'a' has no tag"},
                                      {"dogs bark", "t:2: 'dogs' has no tag"}}) {
    const Lines text{"t", {"(S (A b))", line, "(S (A b))"}};
    EXPECT_THAT(refusal_of([&] { parse_trees(text); }), HasSubstr(message));
  }
  const Lines huge{"t", {std::string(30'000, '(') + "A b" + std::string(30'000, ')')}};
  EXPECT_THAT(refusal_of([&] { parse_trees(huge); }), HasSubstr("t:1: this tree has more than"));
}

TEST(Brackets, IgnoreRootsFunctionsPunctuationAndTraces) {
  const metrics::Brackets brackets =
      brackets_for("(ROOT (S (NP (N a)) (VP (V b) (ADVP (R c)) (. .))))",
                   "( (S (NP-SBJ=1 (N a)) (VP (V b) (NP (-NONE- *)) (PRT (P c))) (. .)))");
  EXPECT_EQ(brackets.f1, 100);
  EXPECT_NEAR(brackets.tagging_accuracy, 200.0 / 3, 1e-9);
  EXPECT_EQ(brackets_for("(S (S (N a)))", "(S (N a))").precision, 50);
  EXPECT_EQ(brackets_for("(S (N b))", "(S (N a))").errors, 1);
}

class ScoreCommand : public FolderTest {
 protected:
  Outcome score(const std::string& arguments) {
    return Process("headway score " + arguments, path("")).wait();
  }

  nlohmann::json figures_of(const std::string& arguments) {
    const Outcome outcome = score(arguments + " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  // As `data` in the test's folder.
  [[nodiscard]] bool link_data(const std::string& name) const {
    const fs::path data = fs::path(HEADWAY_SOURCE_DIR) / "../shared/data" / name;
    fs::create_directory_symlink(data, path("data"));
    return fs::exists(data);
  }
};

TEST_F(ScoreCommand, GivesThePublishedScoresOfWmt14) {
  if (!link_data("wmt14")) GTEST_SKIP() << "../shared/data/wmt14 is absent";
  const nlohmann::json figures =
      figures_of(fmt::format("bleu --reference {0}.de --baseline {0}.bergamot.de < {0}.marian.de",
                             "data/newstest2014.filtered"));
  EXPECT_NEAR(figures["score"], 29.4587, 1e-4);
  EXPECT_NEAR(figures["baseline"]["score"], 29.3409, 1e-4);
  EXPECT_EQ(figures["reference_length"], 57'579);
  EXPECT_LT(figures["low"], figures["score"]);
  EXPECT_GT(figures["high"], figures["score"]);
}

TEST_F(ScoreCommand, GivesTheFiguresOfEvalbsSample) {
  if (!link_data("evalb")) GTEST_SKIP() << "../shared/data/evalb is absent";
  const nlohmann::json figures =
      figures_of("brackets data/sample.tst --reference data/sample.gld --rules data/sample.prm");
  for (const auto& [name, all, brief] : {std::tuple{"recall", 87.76, 81.25},
                                         {"precision", 90.53, 85.25},
                                         {"complete_match", 52.94, 50},
                                         {"crossing", 0.06, 0.06},
                                         {"tagging_accuracy", 98.15, 96.88},
                                         {"valid", 17, 16},
                                         {"errors", 5, 5},
                                         {"skipped", 2, 2}}) {
    EXPECT_NEAR(figures[name], all, 0.0051) << name;
    EXPECT_NEAR(figures["short"][name], brief, 0.0051) << name;
  }
}

TEST_F(ScoreCommand, ReadsAColumnOfATableOrOfJson) {
  write("output", "a b c d, e\nf g h i j\n");
  write("reference", "a b c d, e\nf g h i k\n");
  write("both.csv", "id,system,human\n1,\"a b c d, e\",\"a b c d, e\"\n2,f g h i j,f g h i k\n");
  write("output.jsonl", "{\"text\": \"a b c d, e\"}\n{\"text\": \"f g h i j\"}\n");
  const nlohmann::json plain = figures_of("bleu output --reference reference");
  EXPECT_GT(plain["score"], 50);
  EXPECT_EQ(
      figures_of("bleu both.csv --output-field system --reference both.csv --reference-field 3"),
      plain);
  EXPECT_EQ(figures_of("bleu output.jsonl --reference reference"), plain);
}

TEST_F(ScoreCommand, BleuSuitsTheScript) {
  for (const auto& [text, name] : {std::pair{"我今天去了GPU商店。\n他喜欢喝茶。\n", "tok:zh"},
                                   {"私は今日店に行きました。\n", "tok:char"},
                                   {"ฉันชอบดื่มชา\n", "tok:char"},
                                   {"The sign says 茶 above the door.\n", "tok:13a"}}) {
    write("same", text);
    EXPECT_THAT(score("bleu same --reference same").out,
                AllOf(HasSubstr("100.00"), HasSubstr(name)));
  }
}

TEST_F(ScoreCommand, PairsLinesByTheirLineFeedsAlone) {
  write("output",
        "\xEF\xBB\xBF"
        "a b\rc d\r\n\r\ne\u2028f\tg h");
  write("reference", "a b c d\n\ne f g h\n");
  EXPECT_THAT(score("bleu --reference reference < output").out,
              AllOf(HasSubstr("BLEU 100.00\n"), HasSubstr("nrefs:1|case:mixed|eff:no|tok:13a")));
  const nlohmann::json same = figures_of("chrf output --reference reference --baseline output");
  EXPECT_EQ(same["sentences"], 3);
  EXPECT_EQ(same["baseline"]["p"], 1);
}

TEST_F(ScoreCommand, RefusesFilesThatDoNotLineUp) {
  write("two", "(S (A b))\n(S (A c))\n");
  write("one", "(S (A x))\n");
  write("other", "(S (A y))\n");
  for (const auto& [arguments, message] :
       {std::pair{"bleu one --reference two", "one has 1 lines and two has 2"},
        {"brackets one --reference two", "one has 1 trees and two has 2"},
        {"brackets one --reference other", "no tree of one has the words"},
        {"brackets one --reference one --rules two", "two:1: this is not a rule"},
        {"bleu one", "--reference FILE"},
        {"bleu --reference - < one", "only one file"},
        {"bleu one --reference one --tokenize ja", "13a, intl, char, zh or none"},
        {"ter one", "bleu, chrf, brackets"}}) {
    const Outcome outcome = score(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace headway::testing
