// What is done to a line before a translator sees it, and to its output afterwards.
#include "tasks/pairs/line_parts.h"

#include <fmt/format.h>

#include "base/unicode.h"
#include "helpers/files.h"
#include "tasks/pairs/copying.h"
#include "tokenize/tokenizer_training.h"

namespace headway::testing {
namespace {

using ::testing::ElementsAre;

const Habits kUsualHabits{true, true, true};

// Each sentence is in brackets, with # for each span.
std::string outline_of(std::string_view line, const Habits& habits = kUsualHabits,
                       const Glossary* glossary = nullptr) {
  const auto [sentences, after] = split_line(line, habits, glossary);
  std::string outline;
  for (const auto& [before, text, spans] : sentences)
    outline += before + "[" + with_stand_ins(text, spans, StandIns(spans.size(), "#")) + "]";
  return outline + after;
}

// `output` has @0, @1 and so on for the marks.
std::string restored(std::string_view source, std::string output) {
  const std::vector<KeptSpan> spans = merge_spans(source, find_kept_spans(source));
  StandIns marks;
  for (size_t i = 0; i < kMostKeptSpans; ++i) {
    if (i < spans.size()) marks.emplace_back(mark_of(i));
    output = replace_all(output, fmt::format("@{}", i), mark_of(i));
  }
  return restore_spans(output, source, spans, marks).text;
}

TEST(KeptSpans, AreWholeAndLeaveProseAlone) {
  for (const std::string span : {"42",
                                 "-3.5",
                                 "1,000.25",
                                 "12:30",
                                 "2026-01-02",
                                 "$5",
                                 "50%",
                                 "H2O",
                                 "{name}",
                                 "{{ user }}",
                                 "${x}",
                                 "{0:.2f}",
                                 "%s",
                                 "%1$d",
                                 "%(n)s",
                                 "%.2f",
                                 "%1",
                                 "$HOME",
                                 "&amp;",
                                 "\\n",
                                 "<b>",
                                 "</a>",
                                 "<a href=\"x.y\">",
                                 "https://a.org/b?c=d&e",
                                 "www.a.org",
                                 "jo.e@a-b.org",
                                 "notes.txt",
                                 "/usr/bin/env",
                                 "`x + y`",
                                 "snake_case",
                                 "@jo",
                                 "#tag",
                                 "🙂",
                                 "👩‍👧"}) {
    std::vector<std::string> found;
    for (const KeptSpan& one : find_kept_spans(fmt::format("See ({0}), or {0}.", span)))
      found.push_back(one.text);
    EXPECT_THAT(found, ElementsAre(span, span));
  }
  EXPECT_THAT(
      find_kept_spans("It's well-known, and/or a < b > c; that's all.Really, e.g. so… {not this}"),
      ElementsAre());
}

TEST(KeptSpans, ComeOutOnceEachWhateverTheModelWrites) {
  EXPECT_EQ(restored("He has 3 of {n}.", "Von @1 hat er @0."), "Von {n} hat er 3.");
  EXPECT_EQ(restored("He has 3 dogs.", "Er hat @0 @0 Hunde @5."), "Er hat 3 Hunde.");
  EXPECT_EQ(restored("He has 3 dogs.", "Er hat Hunde."), "Er hat 3 Hunde.");
  EXPECT_EQ(restored("{who} sees it at www.a.org.", "Sieht es."), "{who} Sieht es www.a.org.");
  EXPECT_EQ(restored("A 5-year-old", "Ein@0-Jähriger"), "Ein 5-Jähriger");
  // These are known only by their order.
  EXPECT_EQ(restored("%s gave %d", "@1 gab @0"), "%s gab %d");
  EXPECT_EQ(restored("A <b>red</b> car", "Ein @1 rotes @0 Auto"), "Ein <b>rotes</b> Auto");
}

TEST(KeptSpans, AModelWithoutSymbolsGetsNumbersWhichItMayGarble) {
  const std::string source = "Send {a} to {b}";
  const Restored found =
      restore_spans("Sende 47 an 38", source, find_kept_spans(source), {"47", "83"});
  EXPECT_EQ(found.text, "Sende {a} an {b}");
  EXPECT_FALSE(found.lacked_any);
}

TEST(LineParts, AreSentencesAndWhatStandsBetweenThem) {
  EXPECT_EQ(outline_of("  Mr. J. Doe ran.  Did he? Yes! "),
            "  [Mr. J. Doe ran.]  [Did he?] [Yes!] ");
  EXPECT_EQ(outline_of("Ask {name}. Or NASA. Dr. Lee left at five p.m. She ran."),
            "[Ask #.] [Or NASA.] [Dr. Lee left at five p.m.] [She ran.]");
  EXPECT_EQ(outline_of("A DOG RAN IN A PARK. MR. DOE SAT."),
            "[A DOG RAN IN A PARK.] [MR. DOE SAT.]");
  EXPECT_EQ(outline_of("it ran. it sat ."), "[it ran.] [it sat .]");
  EXPECT_EQ(outline_of("他跑了。她笑了。"), "[他跑了。][她笑了。]");
  EXPECT_EQ(outline_of("\t- One\tTwo"), "\t- [One]\t[Two]");
  EXPECT_EQ(outline_of("1. See http://a.b/c?D now. It has 3. So"),
            "1. [See # now.] [It has #.] [So]");
  EXPECT_EQ(outline_of("<p>A <b>big</b> one<br>Next.</p>"), "<p>[A # big # one]<br>[Next.]</p>");
  EXPECT_EQ(outline_of("  42 -- {x} ..."), "  42 -- {x} ...");
  EXPECT_EQ(outline_of("a 1 b 2 c 3 d 4 e 5 f 6 g 7 h 8 i 9 j"),
            "[a # b # c # d # e # f # g # h # i] [# j]");
  EXPECT_EQ(outline_of("Am 3. Mai", {true, false, false, {"0"}}), "[Am 3. Mai]");
  EXPECT_EQ(outline_of(" 12 + 3. And so.", {}), " [12 + 3. And so.]");
}

TEST(Glossaries, FindTheLongestTermAsWholeWords) {
  const Glossary terms(
      {{"dog", "Hund"}, {"hot dog", "Hotdog"}, {"Windows 11", "W11"}, {"May", "Mai"}}, "g");
  EXPECT_EQ(outline_of("A Hot  dog, a dogma, a DOG and a.dog.org", kUsualHabits, &terms),
            "[A #, a dogma, a # and #]");
  EXPECT_EQ(outline_of("In May it may run Windows 11", kUsualHabits, &terms),
            "[In # it may run #]");
  EXPECT_EQ(outline_of(" dog.", kUsualHabits, &terms), " Hund.");
  EXPECT_THAT(refusal_of([] {
                Glossary({{"a", "b", 1}, {"a", "c", 2}}, "g");
              }),
              HasSubstr("line 2"));
}

std::vector<TextPair> repeated(const std::vector<TextPair>& some) {
  std::vector<TextPair> all;
  for (int i = 0; i < 20; ++i) all.insert(all.end(), some.begin(), some.end());
  return all;
}

TEST(Habits, FollowTheTrainingPairs) {
  const Tokenizer bytes = Tokenizer::of_characters({});
  const Habits prose = learn_habits(
      repeated({{"He has 3 dogs.", "Er hat 3 Hunde."}, {"It is late.", "Es ist spät."}}), bytes);
  EXPECT_TRUE(prose.splits_sentences && prose.keeps_spans && prose.restores_case);
  EXPECT_FALSE(learn_habits(repeated({{"12 + 3", "15"}}), bytes).keeps_spans);
  EXPECT_FALSE(learn_habits(repeated({{"on 3 May", "on the third of May"}}), bytes).keeps_spans);
  EXPECT_FALSE(learn_habits(repeated({{"It rained. We left.", "Rain."}}), bytes).splits_sentences);
  EXPECT_FALSE(learn_habits(repeated({{"GATTACA", "gattaca"}}), bytes).restores_case);
}

TEST(Habits, CapitalsGetTheCaseThatTheModelKnows) {
  const std::vector<TextPair> pairs = repeated(
      {{"The man sees the Bus in Paris with NASA.", "x"}, {"A bus", "x"}, {"One Bus", "x"}});
  const Tokenizer words = train_words({" The man sees the Bus in Paris with NASA bus"}, 300);
  const Habits habits = learn_habits(pairs, words);
  EXPECT_EQ(in_usual_case("THE MAN SEES THE BUS IN PARIS WITH NASA.", habits, words),
            "The man sees the Bus in Paris with NASA.");
  EXPECT_EQ(in_usual_case("The man SEES NASA and UNESCO.", habits, words),
            "The man sees NASA and UNESCO.");
  EXPECT_FALSE(is_in_capitals("我在NASA工作了很久"));
  EXPECT_EQ(lower_case(upper_case("weiße")), "weiße");
}

TEST(Copying, MarksStandAtWordsThatTranslateEachOther) {
  const std::string mark = mark_of(1);
  EXPECT_EQ(with_shared_marks({"2 men and {x}", "Zwei Männer und {x}"}).target,
            "Zwei Männer und " + mark);
  const Lexicon lexicon(repeated({{"red dog", "chien rouge"},
                                  {"red cat", "chat rouge"},
                                  {"old dog", "chien vieux"},
                                  {"old cat", "chat vieux"}}));
  int replaced = 0;
  for (uint64_t key = 0; key < 200; ++key) {
    const auto [source, target, line] =
        lexicon.with_made_up_marks({"red dog.", "chien rouge."}, key);
    for (const auto& [word, other] : {std::pair{"red", "rouge"}, {"dog", "chien"}})
      ASSERT_EQ(source.find(word) == std::string::npos, target.find(other) == std::string::npos)
          << source << target;
    ASSERT_EQ(source.find(mark) == std::string::npos, target.find(mark) == std::string::npos);
    replaced += source.find("red") == std::string::npos ? 1 : 0;
  }
  EXPECT_GT(replaced, 20);
}

}  // namespace
}  // namespace headway::testing
