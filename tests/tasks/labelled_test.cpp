// Labelled files, the benchmarks' own layouts, their metrics, and prompts.
#include <gtest/gtest.h>

#include "base/fail.h"
#include "helpers/files.h"
#include "tasks/labelled/breakdown.h"
#include "tasks/labelled/calibration.h"
#include "tasks/labelled/label_forms.h"
#include "tasks/labelled/prompting.h"

namespace headway::testing {
namespace {

using labelled::Breakdown;
using labelled::Calibration;
using labelled::Item;
using labelled::kLabels;
using labelled::kLearnAny;
using labelled::LabelledData;
using labelled::Output;
using labelled::parse_breakdown;
using labelled::read_labelled;
using labelled::Readout;
using labelled::Truths;
using Strings = std::vector<std::string>;

class Labelled : public FolderTest {
 protected:
  LabelledData read(const std::string& name, const std::string& text,
                    const ColumnOptions& options = {}) {
    return read_labelled(write(name, text), options, model_, true);
  }

  // Each item as "text+text=truth".
  Strings items(const std::string& name, const std::string& text,
                const ColumnOptions& options = {}) {
    Strings all;
    for (const Item& item : read(name, text, options).items)
      all.push_back(join(item.texts, "+") + "=" + join(item.truths, "+"));
    return all;
  }

  std::string refusal(const std::string& name, const std::string& text,
                      const ColumnOptions& options = {}) {
    return refusal_of([&] { read(name, text, options); });
  }

  static std::vector<labelled::Prediction> predicted(const Strings& texts) {
    std::vector<labelled::Prediction> all(texts.size());
    for (size_t i = 0; i < all.size(); ++i) all[i].text = texts[i];
    return all;
  }

  Model model_{{}, Tokenizer::of_characters({}), 64};
};

TEST_F(Labelled, EveryWayOfSavingASheetGivesTheSameItems) {
  const Strings clean = {"fine, really=good", "two\nlines=bad", "a \"b\"=good", "meh=good"};
  const std::map<std::string, std::string> files = {
      {"a.csv",
       "text,label\n\"fine, really\",good\n\"two\nlines\",bad\n\"a \"\"b\"\"\",good\nmeh,good"},
      {"b.csv",
       "\xEF\xBB\xBFReviews of May;;\r\n;;\r\n Text ;LABEL;\r\nfine, really;good;\r\n\r\n"
       "\"two\r\nlines\";bad ;\r\n\"a \"\"b\"\"\"; GOOD;\r\n;;\r\nmeh;good;\r\n"},
      {"c.tsv",
       "id\tsaid\tverdict\n1\tfine, really\tgood\n2\t\"two\nlines\"\tbad\n"
       "3\t\"a \"\"b\"\"\"\tGood\n4\tmeh\tgood\n"},
      {"d.jsonl", R"({"text": "fine, really", "label": "good"}

{"label": "bad", "text": "two\nlines", "id": 2}
{"text": "a \"b\"", "label": "good"}
{"text": "meh", "label": "good"})"}};
  for (const auto& [name, text] : files) EXPECT_EQ(items(name, text), clean) << name;
}

TEST_F(Labelled, RowsWithoutALabelAreCountedAndLeftOut) {
  for (const auto& [name, text] : {std::pair("a.csv", "text,label\na,x\nb,\nc,y\nd, \n"),
                                   std::pair("a.jsonl", R"({"text": "a", "label": "x"}
{"text": "b", "label": null}
{"text": "c", "label": "y"}
{"text": "d"})")}) {
    EXPECT_EQ(items(name, text), (Strings{"a=x", "c=y"}));
    EXPECT_EQ(read(name, text).unlabelled.size(), 2);
  }
}

TEST_F(Labelled, ASampleHasEveryLabel) {
  std::string text = "text,label\n";
  for (int i = 0; i < 41; ++i) text += fmt::format("row {},{}\n", i, i == 7 ? "rare" : "usual");
  const LabelledData sample = sample_of(read("a.csv", text), 10);
  EXPECT_EQ(sample.items.size(), 5);
  EXPECT_EQ(sample.items[1].truths, Strings{"rare"});
}

TEST_F(Labelled, AValueThatIsAlsoAUsualNameIsNoHeader) {
  const auto rows = [&](const std::string& name, const std::string& text) {
    return labelled::read_labelled(write(name, text), {}, model_, false).items.size();
  };
  EXPECT_EQ(rows("a.csv", "Opinion\ngreat film\nbad film\ncomment\nlast one\n"), 4);
  EXPECT_EQ(rows("b.txt", "Great film, good class\nFine, review\nso so, really\n"), 3);
  EXPECT_EQ(rows("c.tsv", "text\n\"Jaws\" is great\nbad\n"), 2);
  EXPECT_EQ(items("d.csv", "Said,Kind\na b,comment\nc d,question\ne f,comment\n"),
            (Strings{"a b=comment", "c d=question", "e f=comment"}));
  const LabelledData titled = read("e.csv", "Date:,May\nOpinion,Verdict\na b,x\nc d,y\ne f,x\n");
  EXPECT_EQ(titled.labels, (Strings{"x", "y"}));
  EXPECT_THAT(describe(titled.columns, titled.sheet), HasSubstr("the header is at line 2"));
}

std::string table_of(const std::string& header, int rows,
                     const std::function<std::string(int)>& rest) {
  std::string table = header + "\n";
  for (int i = 0; i < rows; ++i) table += fmt::format("some words about item {},{}\n", i, rest(i));
  return table;
}

TEST_F(Labelled, AColumnThatGivesTheLabelAwayIsNoText) {
  const auto named = [](int i) { return i % 2 == 0 ? "0,very bad" : "1,very good"; };
  EXPECT_EQ(read("a.csv", table_of("said,class,class_name", 12, named)).columns.texts.size(), 1);
  const auto paired = [](int i) { return fmt::format("{},about topic {}", i % 2, i % 3); };
  EXPECT_EQ(read("b.csv", table_of("said,class,subject line", 12, paired)).columns.texts.size(), 2);
}

TEST_F(Labelled, EachLabelIsHeldOutInProportionButKeepsAText) {
  const auto label = [](int i) { return i == 0 ? "once" : i < 5 ? "rare" : "usual"; };
  LabelledData train = read("a.csv", table_of("text,label", 305, label));
  EXPECT_TRUE(has_rare_label(train));
  const LabelledData held = hold_out(train, true);
  for (const auto& [name, count] : {std::pair{"once", 0}, {"rare", 1}, {"usual", 30}})
    EXPECT_EQ(std::ranges::count(held.items, Strings{name}, &Item::truths), count) << name;
}

TEST_F(Labelled, ScoresAreARegressionButCodesAndGradesAreClasses) {
  const auto output = [&](const std::string& header, int rows,
                          const std::function<std::string(int)>& rest) {
    return read("a.csv", table_of(header, rows, rest), {.learn = kLearnAny}).columns.output;
  };
  const auto fraction = [](int i) { return fmt::format("{:.2f}", 0.07 * i); };
  EXPECT_EQ(output("text,label", 60, fraction), Output::score);
  EXPECT_EQ(output("text,sweetness", 60, fraction), Output::score);
  EXPECT_EQ(output("text,score", 600, [](int i) { return std::to_string(i % 40); }), Output::score);
  EXPECT_EQ(output("text,label", 600, [](int i) { return std::to_string(i % 40); }), Output::label);
  EXPECT_EQ(output("text,label", 600, [](int i) { return fmt::format("250.{:02}", 1 + i % 40); }),
            Output::label);
  EXPECT_EQ(output("text,rating", 60, [](int i) { return std::to_string(1 + i % 5); }),
            Output::label);

  const ColumnOptions scores{.learn = "score"};
  EXPECT_EQ(read("b.csv", "text;label\na b;1,5\nc d;-2\n", scores).items[0].score, 1.5);
  EXPECT_THAT(refusal("c.csv", "text;label\na b;1,500\nc d;2\n", scores), HasSubstr("thousands"));
  EXPECT_THAT(refusal("d.csv", "text,label\na b,1.5\nc d,n/a\n", scores), HasSubstr("line 3"));
}

TEST_F(Labelled, SeveralLabelsAreTheSameHoweverTheyAreWritten) {
  const ColumnOptions any{.learn = kLearnAny};
  const auto saved = [&](const std::string& header, const Strings& cells) {
    return items("a.csv", table_of(header, 60, [&](int i) { return cells[i % 5]; }), any);
  };
  const Strings joined = saved("text,label", {"price", "size", "price|size", "quality", ""});
  EXPECT_THAT(joined[2], ::testing::EndsWith("=price+size"));
  EXPECT_THAT(joined[4], ::testing::EndsWith("="));
  EXPECT_EQ(saved("text,tags", {"price", "size", "Size # price", "quality", ""}), joined);
  EXPECT_EQ(
      saved("text,label", {"['price']", "['size']", "\"['price', 'size']\"", "['quality']", "[]"}),
      joined);
  EXPECT_EQ(saved("text,price,quality,size", {"1,0,0", "0,0,1", "1,0,1", "0,1,0", "0,0,0"}),
            joined);
  EXPECT_EQ(saved("text,price,quality,size", {"TRUE,,", ",,yes", "1,,1", ",1,", ",,"}), joined);

  const auto output = [&](const std::string& header, const Strings& cells) {
    return read("b.csv", table_of(header, 60, [&](int i) { return cells[i % 4]; }), any)
        .columns.output;
  };
  EXPECT_EQ(output("text,label", {"sci/tech", "1.5", "2.5", "rock & roll"}), Output::label);
  EXPECT_EQ(output("text,label", {"a#x", "a#y", "b#x", "b#y"}), Output::label);
  EXPECT_EQ(output("text,label,seen,paid", {"1,0,0", "0,0,1", "1,1,1", "0,1,0"}), Output::label);
}

TEST_F(Labelled, ARegressionsMetricsAreTheUsualOnes) {
  const LabelledData data =
      read("a.csv", "text,label\na b,1\nc d,2\ne f,3\ng h,10\n", {.learn = "score"});
  const std::vector<labelled::Prediction> given = {
      {.score = 2}, {.score = 1}, {.score = 3}, {.score = 8}};
  EXPECT_NEAR(score_of(data, given, "r_squared"), 100 * (1 - 6.0 / 50), 1e-4);
  EXPECT_NEAR(score_of(data, given, "pearson"), 100 * 37 / std::sqrt(29.0 * 50), 1e-4);
  EXPECT_NEAR(score_of(data, given, "spearman"), 80, 1e-4);
  EXPECT_NEAR(score_of(data, given, "rmse"), std::sqrt(1.5), 1e-6);
  EXPECT_NEAR(score_of(data, given, "mae"), 1, 1e-6);
}

TEST_F(Labelled, ScoresThatAreAskedForAreFoundByNameHoweverFewTheirValues) {
  const std::string rows = table_of("text,shop,rating", 40, [](int i) {
    return fmt::format("{},{}", i % 2 == 0 ? "north" : "south", 1 + i % 5);
  });
  const LabelledData data = read("a.csv", rows, {.learn = "score"});
  EXPECT_EQ(data.columns.output, Output::score);
  EXPECT_EQ(data.items[3].score, 4);
}

TEST_F(Labelled, ARowOfTotalsIsNoScore) {
  const std::string rows = "text,score\na b,1.5\nc d,2\ne f,2.5\n";
  EXPECT_THAT(refusal_of([&] { read("a.csv", rows + "Total,6\n", {.learn = "score"}); }),
              AllOf(HasSubstr("line 5"), HasSubstr("total")));
  EXPECT_EQ(read("b.csv", rows + "g h,9\n", {.learn = "score"}).items.size(), 4);
}

TEST_F(Labelled, ABreakdownHasEachLabelTheConfusionsAndTheSurestMistakesFirst) {
  const LabelledData data = read("a.csv", "text,label\ns t,a\nu v,a\nw x,a\ny z,b\n");
  const Breakdown found = parse_breakdown(
      to_json(break_down(data, {{"a", 0.9}, {"b", 0.6}, {"b", 0.8}, {"b", 0.7}}, "accuracy")));
  EXPECT_EQ(found.majority, 75);
  EXPECT_EQ(found.labels[0].precision(), 100);
  EXPECT_NEAR(found.labels[0].recall(), 33.3, 0.1);
  EXPECT_NEAR(found.labels[1].precision(), 33.3, 0.1);
  EXPECT_THAT(describe(found), HasSubstr("a taken for b (2)"));
  ASSERT_EQ(found.mistakes.size(), 2U);
  EXPECT_EQ(found.mistakes[0].place, "line 4");
}

TEST_F(Labelled, CalibrationFindsTheFactorThatMakesLogitsHonest) {
  const auto is_b = [](int i) { return i % 10 < (i % 20 < 10 ? 8 : 2); };
  const LabelledData data =
      read("a.csv", table_of("text,label", 2000, [&](int i) { return is_b(i) ? "b" : "a"; }));
  model_.fields[kLabels] = data.labels;
  std::vector<Readout> readouts(2000);
  for (int i = 0; i < 2000; ++i) readouts[i].first = {0, i % 20 < 10 ? 5.0F : -5.0F};
  const Calibration found =
      fit_calibration(Output::label, readouts, Truths(model_, data, false), std::vector<float>(2));
  EXPECT_NEAR(5 * found.scale, std::log(0.8 / 0.2), 0.01);
}

TEST_F(Labelled, NumbersThatCouldCountEitherWayFollowTheColumns) {
  EXPECT_EQ(items("a.csv", "text,choice1,choice2,choice3,label\nt,a,b,c,2\n"), Strings{"t=b"});
  EXPECT_EQ(items("b.csv", "text,ending0,ending1,ending2,label\nt,a,b,c,2\n"), Strings{"t=c"});
}

TEST_F(Labelled, AModelLooksForTheColumnsThatItLearnedFrom) {
  const std::string file = "text,A,B,category,right\nt,a,b,A,B\n";
  const LabelledData first = read("a.csv", file, {.choices = {"A", "B"}, .label = "right"});
  remember(first.columns, first.sheet, model_);
  EXPECT_EQ(items("b.csv", file), Strings{"t=b"});
}

TEST_F(Labelled, ABenchmarksTestFileIsToldToHaveNoLabels) {
  EXPECT_THAT(refusal("a.csv", "question,passage,idx\nq,p,1\nr,s,2\n", {.task = "boolq"}),
              HasSubstr("headway predict"));
  EXPECT_EQ(items("b.csv", "question,passage,answer\nq,p,True\n", {.task = "boolq"}),
            Strings{"q+p=true"});
}

TEST_F(Labelled, MrpcsQuotationMarksAreText) {
  const std::string file =
      "Quality\t#1 ID\t#2 ID\t#1 String\t#2 String\n"
      "1\t1\t2\t\" No , \" he said .\tHe said \" no .\n"
      "0\t3\t4\t\" It never closes\tNor this \"\n";
  EXPECT_EQ(
      items("dev.tsv", file, {.task = "mrpc"}),
      (Strings{"\" No , \" he said .+He said \" no .=1", "\" It never closes+Nor this \"=0"}));
}

TEST_F(Labelled, AFaultIsReportedWithItsLine) {
  const auto says = [](const char* line, const char* cause) {
    return AllOf(HasSubstr(line), HasSubstr(cause));
  };
  EXPECT_THAT(refusal("a.csv", "text,label\n\"a\nb\",x\nc,y,z\nd,x\n"), says("line 4", "3 cells"));
  EXPECT_THAT(refusal("a.csv", "text,label\na,x\n\"b,y\nc,x\n"), says("line 3", "never ends"));
  EXPECT_THAT(refusal("a.csv", "text,label\na,\nb,\n"), says("line 2", "'label' is empty"));
  EXPECT_THAT(refusal("a.csv", "id,label\n1,x\n2,y\n"), says("--text", "id, label"));
  EXPECT_THAT(refusal("a.csv", "text,label\n,x\n ,y\n"), says("'text'", "empty in every row"));
  EXPECT_THAT(refusal("a.csv", "text,label\na,x\n", {.label = "stars"}),
              says("no column 'stars'", "text, label"));
  EXPECT_THAT(refusal("a.jsonl", "{\"text\": \"a\", \"label\": 1}\n{\"text\": \n"),
              says("line 2", "not valid JSON"));
  EXPECT_THAT(refusal("a.jsonl", "{\"text\": \"a\", \"label\": 1}\n{\"label\": 0}\n"),
              says("line 2", "no 'text'"));
  EXPECT_THAT(refusal("a.tsv", "sentence\tlabel\na\t0\nb\t2\n", {.task = "sst2"}),
              says("line 3", "'2'"));
  EXPECT_THAT(refusal("a.xlsx", "PK"), HasSubstr("save it as CSV"));
  const LabelledData valid = read("a.csv", "text,label\na,x\nb,new\n");
  EXPECT_THAT(refusal_of([&] {
                match_labels(valid, {"x", "y"}, "in training");
              }),
              says("line 3", "'new' is not one of those in training"));
}

TEST_F(Labelled, TheRightChoiceMayBeItsTextItsLetterOrItsNumber) {
  for (const auto& [first, second] :
       {std::pair{"red", "Tall"}, {"A", "b"}, {"0", "1"}, {"1", "2"}}) {
    const std::string file = "question,choice1,choice2,label\nwhat hue,red,blue," +
                             std::string(first) + "\nwhat size,short,tall," + second;
    EXPECT_EQ(items("a.csv", file), (Strings{"what hue=red", "what size=tall"})) << first;
  }
}

TEST_F(Labelled, SquadCountsCharactersAndScoresByWords) {
  const LabelledData data =
      read("a.json", R"({"data": [{"paragraphs": [{"context": "é cat, the cat sat",
    "qas": [{"id": "q", "question": "who", "answers": [{"text": "cat", "answer_start": 11},
    {"text": "the cat sat", "answer_start": 7}]}]}]}]})");
  EXPECT_EQ(data.items.at(0).answer_start, 12);
  EXPECT_EQ(score_of(data, predicted({"A Cat!"}), "exact_match"), 100);
  EXPECT_EQ(score_of(data, predicted({"cat sat down"}), "exact_match"), 0);
  EXPECT_NEAR(score_of(data, predicted({"cat sat down"}), "token_f1"), 80, 1e-6);
}

TEST_F(Labelled, MultiRcIsScoredByAnswerAndByQuestion) {
  const LabelledData data = read(
      "a.jsonl",
      R"({"passage": {"text": "p", "questions": [{"question": "q", "answers": [{"text": "a", "label": 1}, )"
      R"({"text": "b", "label": 0}]}, {"question": "r", "answers": [{"text": "c", "label": 1}, )"
      R"({"text": "d", "label": 1}, {"text": "e", "label": 0}]}]}})");
  const auto answers = predicted({"1", "0", "1", "0", "1"});
  EXPECT_NEAR(score_of(data, answers, "f1"), 200.0 / 3, 1e-9);
  EXPECT_EQ(score_of(data, answers, "question_exact_match"), 50);
}

TEST_F(Labelled, RecordOffersItsEntitiesAndWscStarsItsPronoun) {
  const LabelledData record =
      read("a.jsonl",
           R"({"passage": {"text": "Zoë met Al. Al ran.", "entities": [{"start": 0, "end": 2}, )"
           R"({"start": 8, "end": 9}, {"start": 12, "end": 13}]}, )"
           R"("qas": [{"query": "@placeholder ran", "answers": [{"text": "Al"}]}]})");
  EXPECT_EQ(pose(labelled::load_template("record"), record, 0).continuations,
            (Strings{" Al ran", " Zoë ran"}));
  EXPECT_EQ(
      items("b.jsonl",
            R"({"text": "he saw Tom as he ran", "label": true, "target": {"span1_text": "Tom", )"
            R"("span2_text": "he", "span2_index": 4}})"),
      Strings{"he saw Tom as *he* ran+he+Tom=true"});
}

TEST_F(Labelled, AScoreHasItsErrorItsMajorityAndAPairedTest) {
  std::string file = "text,label\n";
  Strings good;
  for (int i = 0; i < 400; ++i) {
    file += i < 300 ? "t,a\n" : "t,b\n";
    good.emplace_back(i < 260 || i >= 360 ? "a" : "b");
  }
  const LabelledData data = read("a.csv", file);
  const auto scores = score_task(data, predicted(good), predicted(Strings(400, "b")), 1);
  EXPECT_EQ(scores[0].value, 80);
  EXPECT_NEAR(scores[0].standard_error, 2, 0.15);  // the root of 80 * 20 / 400
  EXPECT_EQ(scores[0].majority, 75);
  EXPECT_LT(scores[0].from_baseline.value_or(metrics::Difference{.p = 1}).p, 0.01);
  EXPECT_NEAR(scores[1].value, 50 * (520.0 / 600 + 120.0 / 200), 1e-9);
  const auto same = score_task(data, predicted(good), predicted(good), 1);
  EXPECT_GT(same[0].from_baseline.value_or(metrics::Difference{.p = 0}).p, 0.9);
}

TEST_F(Labelled, APromptHasItsShotsAndNeverItsOwnAnswer) {
  const LabelledData data = read("a.csv", "text,label\nup,yes\ndown,no\n");
  const auto form = [&](const std::string& prompt) {
    return labelled::load_template(write(
        "form.json", R"({"version": 1, "instruction": "Say.\n", "prompt": ")" + prompt + "\"}"));
  };
  EXPECT_EQ(prompt_for({form("{{{text}}}:"), 1, data}, data, 0), "Say.\n{down}: no\n\n{up}:");
  EXPECT_THAT(refusal_of([&] {
                prompt_for({form("{1}"), 2, data}, data, 0);
              }),
              HasSubstr("only 1 examples"));
  EXPECT_THAT(refusal_of([&] { pose(form("{label}"), data, 0); }), HasSubstr("gives the answer"));
  EXPECT_THAT(refusal_of([&] { pose(form("{txt}"), data, 0); }), HasSubstr("uses {txt}"));
  for (const labelled::Benchmark& task : labelled::benchmarks())
    EXPECT_EQ(labelled::load_template(task.name).answers.size(), task.labels.size()) << task.name;
}

}  // namespace
}  // namespace headway::testing
