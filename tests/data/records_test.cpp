// One reader for every command: which format a file has, and that no row vanishes, merges or
// shifts.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <chrono>

#include "data/excerpt.h"
#include "data/holdout.h"
#include "data/pairs.h"
#include "data/sheet.h"
#include "helpers/files.h"
#include "metrics/trees.h"

namespace headway::testing {
namespace {

using Strings = std::vector<std::string>;

class Records : public FolderTest {
 protected:
  // With '$' after each record.
  static std::string all_of(const Text& text) {
    std::string all;
    read_text(text,
              [&](const Piece& piece) { all.append(piece.text) += piece.ends_record ? "$" : ""; });
    return all;
  }

  std::string text_in(const std::string& name, const std::string& contents,
                      const Strings& fields = {}) {
    return all_of(open_text({write(name, contents)}, {fields, !fields.empty()}, path("")));
  }

  Strings pairs_in(const std::string& name, const std::string& contents, const Strings& fields = {},
                   bool detect = true) {
    Strings all;
    for (const TextPair& pair :
         read_pairs({write(name, contents)}, {.fields = fields, .detect = detect}).pairs)
      all.push_back(pair.source + "|" + pair.target);
    return all;
  }

  Strings rows_in(const std::string& name, const std::string& contents) {
    Strings all;
    for (const Row& row : read_sheet(write(name, contents), {"text", "label"}).rows) {
      Strings cells;
      for (const Cell& cell : row.cells) cells.push_back(join(cell));
      all.push_back(join(cells, "|"));
    }
    return all;
  }

  std::string gzipped(const std::string& name, const std::string& text) {
    gzFile file = gzopen(path(name).c_str(), "wb1");
    gzwrite(file, text.data(), text.size());
    gzclose(file);
    return path(name);
  }

  static std::string numbered(const char* format, int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(format), i);
    return text;
  }
};

TEST_F(Records, EveryUseReadsEveryFormatUnderAnyName) {
  for (const std::string contents :
       {"id,text,de\n1,\"yes, sir\",ja\n2,no,nein\n3,\"a \"\"b\"\"\",c\n\n\n",
        "\uFEFFMay's export;;\r\n\r\nid;text;de\r\n1;yes, sir;ja\r\n2;no;nein\r\n3;\"a "
        "\"\"b\"\"\";c",
        "id\ttext\tde\n1\tyes, sir\tja\n2\tno\tnein\n3\ta \"b\"\tc\n",
        "id,text,de\r1,\"yes, sir\",ja\r2,no,nein\r3,\"a \"\"b\"\"\",c\r",
        "id,text,de\n1,\"yes, sir\",ja\n\uFEFFid,text,de\n2,no,nein\nid,text,de\n3,\"a "
        "\"\"b\"\"\",c\n",
        R"({"id": 1, "text": "yes, sir", "de": "ja"}
{"de": "nein", "text": "no", "id": 2}
{"id": 3, "text": "a \"b\"", "de": "c"})",
        R"([ {"id": 1, "text": "yes, sir", "de": "ja"}, {"id": 2,
  "text": "no", "de": "nein"}, {"id": 3, "text": "a \"b\"", "de": "c"} ])"}) {
    for (const char* name : {"a", "a.txt", "a.csv", "a.json", "a.jsonl"}) {
      SCOPED_TRACE(name + (": " + contents));
      for (const Strings& fields : {Strings{}, Strings{"Text"}, Strings{"2"}})
        EXPECT_EQ(text_in(name, contents, fields), "yes, sir$no$a \"b\"$");
      for (const Strings& fields : {Strings{"text", "de"}, Strings{"2", "3"}})
        EXPECT_EQ(pairs_in(name, contents, fields),
                  (Strings{"yes, sir|ja", "no|nein", "a \"b\"|c"}));
      EXPECT_EQ(rows_in(name, contents), (Strings{"1|yes, sir|ja", "2|no|nein", "3|a \"b\"|c"}));
      EXPECT_EQ(read_column(path(name), "de", "").lines, (Strings{"ja", "nein", "c"}));
    }
  }
}

TEST_F(Records, ProseAndSourceCodeAreNeverTables) {
  for (const std::string& contents :
       {numbered("Well, it was day {}\n", 30), "text\n" + numbered("word{}\n", 30),
        "text, label = f()\n" + numbered("g(text, {})\n", 30),
        "int table[] = {\n" + numbered("{0},{0},{0},\n", 30) + "};\n",
        "rows = '''\nid,text\n" + numbered("{},a b\n", 30) + "'''\n",
        "text,\n" + numbered("name{},\n", 30), numbered("\tcall({});\n", 30),
        std::string("{\n  \"name\": \"x\",\n  \"content\": \"a b c\"\n}\n"),
        std::string("{\"so\" she said}\nand left\n")}) {
    for (const char* name : {"a", "a.txt", "a.c"})
      EXPECT_EQ(text_in(name, contents), contents) << name;
  }
  const std::string table = "| text | size |\n|--|--|\n" + numbered("| a | {} |\n", 30);
  EXPECT_EQ(text_in("a.md", table), table);
  EXPECT_EQ(text_in("a.csv", "It rained, so we left.\nWe ran, fast, home.\nOh, well.\n"),
            "It rained, so we left.$We ran, fast, home.$Oh, well.$");
}

TEST_F(Records, TheTextIsFoundByItsNameOrItsSentences) {
  EXPECT_EQ(text_in("a.csv", "stars,Review\n5,good\n1,bad\n"), "good$bad$");
  EXPECT_EQ(text_in("a", "Nr,Meinung\n1,es war gut\n2,es war lang\n"), "es war gut$es war lang$");
  EXPECT_THAT(refusal_of([&] { text_in("a.csv", "Q,A\na b c,d e f\ng h i,j k l\n"); }),
              HasSubstr("--text-field from: Q, A"));
  EXPECT_EQ(scan_text(open_text({write("a.csv", "id,text\n1,\n2,first\n")}, {}, path(""))).example,
            "first");
}

TEST_F(Records, AFoldersTablesAndThoseOfAnOldRunStayPlainText) {
  const std::string table = "text,label\na,x\nb,y\n";
  const std::string file = write("d/a.csv", table);
  EXPECT_EQ(all_of(open_text({path("d")}, {}, path(""))), table);
  EXPECT_EQ(all_of(open_text({path("d")}, {{"text"}, true}, path(""))), "a$b$");
  EXPECT_EQ(all_of(open_text({file}, {.detect = false}, path(""))), table);
  EXPECT_EQ(pairs_in("a.tsv", "en\tde\nyes\tja\n", {}, false), (Strings{"en|de", "yes|ja"}));
}

TEST_F(Records, AHeaderIsNoPairAndAPairIsNoHeader) {
  for (const char* contents :
       {"English\tGerman\nyes\tja\n", "target,source\nja,yes\n", "id,en,de\ns1,yes,ja\n",
        "source_text;target_text\nyes;ja\n", "Nr,Frage,Antwort\n1,yes,ja\n", "yes,ja\n"})
    EXPECT_EQ(pairs_in("a.csv", contents), Strings{"yes|ja"}) << contents;
  for (const std::string first :
       {"Hi\tHallo", "source\tQuelle", "de\tde", "1\t1", "{\"a\": 1}\tone", "\"a, b\"\t\"c, d\""})
    EXPECT_EQ(pairs_in("a.tsv", first + "\nit\tes\nthe cat sat\tdie Katze saß\n").size(), 3)
        << first;
}

TEST_F(Records, WithoutAHeaderTheFirstRowIsKept) {
  EXPECT_EQ(rows_in("a.csv", "warm soup\ncold tea\nstale bread\n").size(), 3);
  EXPECT_EQ(rows_in("a.csv", "warm,1\ncold,0\nstale,0\n").size(), 3);
  EXPECT_EQ(rows_in("a.csv", "The soup was warm.,rare\na,x\nb,x\nc,x\n").size(), 4);
  EXPECT_EQ(rows_in("a.csv", "hot,x\ncold tea,y\nstale bread,x\n").size(), 3);
  const Sheet sheet = read_sheet(path("a.csv"), {"1", "2"});
  EXPECT_EQ(sheet.columns[sheet.require("2")], "column 2");
  EXPECT_EQ(rows_in("a.csv", "How was it?,Verdict\nwarm soup,x\ncold tea,x\nstale,x\n").size(), 3);
  EXPECT_THAT(refusal_of([&] {
                rows_in("a.csv",
                        "Guest opinion\n" + numbered("the soup of day {} was far too cold\n", 5));
              }),
              HasSubstr("line 1: this may be a header"));
  EXPECT_THAT(refusal_of([&] { rows_in("a.csv", "text,label\na,x\nlabel,text\ny,b\n"); }),
              HasSubstr("line 3: the header comes again"));
  EXPECT_THAT(refusal_of([&] { rows_in("a.csv", "text,Text\na,b\n"); }),
              HasSubstr("line 1: the header has 'Text' twice"));
}

TEST_F(Records, StrayQuotationMarksNeverMergeRows) {
  for (const char* contents :
       {"id,text\n1,ok\n2,\"so good\n3,a nail of 2\"\n4,fine\n",
        "text,label\na,x\n\"b,y\nc 2\",x\nd,y\ne,x\nf,y\n", "text,de\na,b\n\"c,d\ne,f\ng\",h\n"})
    EXPECT_THAT(refusal_of([&] { rows_in("a.csv", contents); }), HasSubstr("line 3: a stray"));
  EXPECT_EQ(rows_in("a.csv", "id,text\n1,\"Costs\nrent 1,200\nfood 1,000\ntax 3,400\"\n").size(),
            1);
  EXPECT_EQ(
      rows_in("a.csv",
              "text,label\n\"Hi, Al\nbye\",x\n\"one,two\nthree\",y\n\"Red,\nblue,\ngreen\",x\n")
          .size(),
      3);
}

TEST_F(Records, AnEmptyCellIsARowAndBlankLinesAtTheEndAreNot) {
  EXPECT_EQ(rows_in("a.csv", "text\na\n\nb\n\"\"\n\n\n"), (Strings{"a", "", "b", ""}));
  EXPECT_EQ(rows_in("a.txt", "a\n\nb\n\n \n"), (Strings{"a", "", "b"}));
  EXPECT_EQ(rows_in("a.csv", "id,text\n1,\n,b\n,\n\n"), (Strings{"1|", "|b"}));
}

TEST_F(Records, ABrokenJsonListIsRefused) {
  EXPECT_THAT(refusal_of([&] { text_in("a.json", R"([{"text": a}])"); }),
              HasSubstr("line 1: this is not valid JSON"));
  EXPECT_THAT(refusal_of([&] { text_in("a.json", R"([{"text": "a"}, {"text": "b"},)"); }),
              HasSubstr("ends before its JSON list does"));
}

TEST_F(Records, ReadingIsLinearInColumns) {
  const auto start = std::chrono::steady_clock::now();
  const std::string row = numbered("{},", 20'000) + "a\n";
  EXPECT_EQ(rows_in("a.csv", numbered("c{},", 20'000) + "text\n" + row + row).size(), 2);
  const std::string record = "{" + numbered("\"c{0}\": {0}, ", 20'000) + "\"text\": \"a\"}\n";
  EXPECT_EQ(rows_in("a.jsonl", record + record).size(), 2);
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(10));
}

TEST_F(Records, OneColumnNeverLosesAFirstRowThatMayBeNoHeader) {
  const std::string words = "hello\nworld\nagain\n";
  EXPECT_THAT(refusal_of([&] { rows_in("a.csv", words); }), HasSubstr("line 1: this may be"));
  EXPECT_THAT(refusal_of([&] { text_in("a.csv", words); }), HasSubstr("line 1: this may be"));
  EXPECT_EQ(text_in("a.csv", words, {"1"}), "hello$world$again$");
  EXPECT_EQ(text_in("a.csv", words, {"hello"}), "world$again$");
}

TEST_F(Records, JsonNumbersKeepTheirDigitsAndNullIsAnEmptyCell) {
  EXPECT_EQ(rows_in("a.jsonl", R"({"text": "a", "n": 1.50}
{"text": null, "n": 12345678901234567890123}
{"text": "c", "n": -1e3})"),
            (Strings{"a|1.50", "|12345678901234567890123", "c|-1e3"}));
}

TEST_F(Records, AnExcerptKeepsTheEndsOfItsDocuments) {
  Strings files;
  for (int i = 0; i < 40; ++i)
    files.push_back(write(fmt::format("{}.txt", i), fmt::format("a {:02}\r\nb", i)));
  EXPECT_THAT(all_of(take_excerpt(open_text(files, {}, path("")), 0.25, path(""))),
              ::testing::MatchesRegex("(a [0-9]{2}\nb\n[$]){10}"));
}

TEST_F(Records, EveryReaderTakesAnEncoding) {
  const std::string table = write("a.csv", "text;de\ncaf\xE9;\x80 f\xFCr\nno;nein\n");
  const TextFormat windows{.encoding = "windows-1252"};
  EXPECT_EQ(all_of(open_text({table}, windows, path(""))), "caf\u00E9$no$");
  EXPECT_EQ(all_of(take_excerpt(open_text({table}, windows, path("")), 1, path(""))),
            "caf\u00E9$no$");
  EXPECT_EQ(read_pairs({table}, windows).pairs[0].target, "\u20AC f\u00FCr");
  EXPECT_EQ(read_sheet(table, {"text"}, "cp1252").rows[0].cells[0], Strings{"caf\u00E9"});
  EXPECT_EQ(read_column(table, "de", "cp1252").lines[0], "\u20AC f\u00FCr");

  // Characters of two bytes straddle the blocks that a long file is read in.
  write("folder/a", "x" + replace_all(std::string(100'000, 'x'), "x", "\x93\xFA"));
  EXPECT_TRUE(all_of(open_text({path("folder")}, {.encoding = "shift_jis"}, path(""))) ==
              "x" + replace_all(std::string(100'000, 'x'), "x", "\u65E5") + "\n");
  EXPECT_EQ(read_lines(write("wide", std::string("a\0\n\0b\0", 6)), "utf-16le").lines,
            (Strings{"a", "b"}));

  EXPECT_THAT(refusal_of([&] { read_lines(table); }),
              AllOf(HasSubstr("line 2"), HasSubstr("--encoding")));
  EXPECT_THAT(refusal_of([&] { read_lines(table, "ascii"); }),
              HasSubstr("line 2 is not valid ascii"));
  EXPECT_THAT(refusal_of([&] { open_text({path("folder")}, {.encoding = "klingon"}, path("")); }),
              HasSubstr("'klingon' is unknown"));
}

TEST_F(Records, AnExcerptIsSpreadOverAllOfAFileThatCannotBeSeeked) {
  const auto excerpt = [&](const Strings& files, bool detect = true) {
    return all_of(take_excerpt(open_text(files, {.detect = detect}, path("")), 0.05, path("")));
  };
  const std::string packed =
      gzipped("a.gz", numbered("line {:06} of a long and sorted file\n", 200'000));
  EXPECT_THAT(excerpt({packed}), HasSubstr("line 17"));
  EXPECT_THAT(excerpt({packed}, false), Not(HasSubstr("line 17")));
  for (const std::string& file :
       {write("a.csv", "id,text\n" + numbered("{0},\"line {0:06}\nends\"\n", 2000)),
        write("a.json", "[" + numbered("{{\"text\": \"line {:06}\\nends\"}},", 2000) + "]")}) {
    const std::string text = excerpt({file});
    EXPECT_THAT(text, HasSubstr("line 0019"));
    EXPECT_NEAR(static_cast<double>(std::ranges::count(text, '$')), 100, 2);
    EXPECT_EQ(std::ranges::count(text, '$'), std::ranges::count(text, '\n'));
  }
  Strings shards;
  for (int i = 0; i < 100; ++i)
    shards.push_back(
        write(fmt::format("{}.csv", i),
              "id,text\n" + numbered(fmt::format("{{}},shard {:02}\n", i).c_str(), 100)));
  EXPECT_THAT(excerpt(shards), HasSubstr("shard 9"));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(excerpt(shards), '$')), 500, 10);
}

TEST(TreeRecords, MayShareALine) {
  const std::vector<Tree> trees = parse_trees({"t", {"(S (A b)) (S (A c)) (S", "  (A d))"}});
  ASSERT_EQ(trees.size(), 3);
  EXPECT_EQ(to_string(trees[2]), "(S (A d))");
  EXPECT_EQ(parse_trees({"t", {"(A a) (B b) (S (C c))"}}).size(), 1);
}

TEST_F(Records, ASpaceAfterEachCommaOfTheHeaderIsPartOfTheDelimiter) {
  EXPECT_EQ(text_in("a.csv", "id, text\n1, one\n2,   two\n3, \" three\"\n4,four\n", {"text"}),
            text_in("b.csv", "id,text\n1,one\n2,  two\n3,\" three\"\n4,four\n", {"text"}));
  EXPECT_THAT(text_in("c.csv", "id,text\n1, one\n2, two\n", {"text"}),
              ::testing::HasSubstr(" two"));
}

}  // namespace
}  // namespace headway::testing
