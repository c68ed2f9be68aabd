// Reading pairs, and batching them.
#include "data/pairs.h"

#include <gtest/gtest.h>

#include <set>

#include "base/numbers.h"
#include "data/pair_file.h"
#include "data/pair_spool.h"
#include "helpers/files.h"

namespace headway::testing {
namespace {

using ::testing::ElementsAre;

class Pairs : public FolderTest {
 protected:
  static std::vector<std::string> sides_of(const ParallelText& text) {
    std::vector<std::string> sides;
    for (const TextPair& pair : text.pairs) sides.push_back(pair.source + "|" + pair.target);
    return sides;
  }
};

TEST_F(Pairs, NothingWithinASentenceShiftsThePairing) {
  const ParallelText text = read_pairs({write("a", "one\r1\r\n\ntwo\u20282\t2\n \u00A0\n last "),
                                        write("b", "\uFEFFeins\nleer\nzwei\n\nletzte\n")},
                                       {});
  EXPECT_THAT(sides_of(text), ElementsAre("one\r1|eins", "two\u20282\t2|zwei", "last|letzte"));
  EXPECT_EQ(text.empty.count, 2);
  EXPECT_EQ(text.empty.first_line, 2);
  EXPECT_THAT(refusal_of([&] {
                read_pairs({path("a"), write("c", "x\ny\n")}, {});
              }),
              AllOf(HasSubstr("a has 5 lines"), HasSubstr("c has 2")));
}

TEST_F(Pairs, AColumnTooManyLeavesItsLineOut) {
  const ParallelText text = read_pairs({write("t.tsv", "a\tb\nc\td\te\n\n\"f\tg\"\n\th\n")}, {});
  EXPECT_THAT(sides_of(text), ElementsAre("a|b", "\"f|g\""));
  EXPECT_EQ(text.misshapen.first_line, 2);
  EXPECT_EQ(text.empty.first_line, 5);
  EXPECT_THAT(sides_of(read_pairs({write("three", "a\tb\tcredit\n")}, {})), ElementsAre("a|b"));
  EXPECT_THAT(refusal_of([&] { read_pairs({write("t.txt", "a, b\n")}, {}); }), HasSubstr("no tab"));
}

TEST_F(Pairs, JsonLinesMayNestTheirSides) {
  EXPECT_THAT(sides_of(read_pairs({write("a.jsonl", R"({"source":"a\nb","target":"c"})")}, {})),
              ElementsAre("a b|c"));
  const std::string nested = write("b.jsonl", R"({"translation":{"de":"ja","en":"yes"}})");
  EXPECT_THAT(sides_of(read_pairs({nested}, {{"en", "de"}})), ElementsAre("yes|ja"));
  EXPECT_THAT(refusal_of([&] { read_pairs({nested}, {}); }),
              AllOf(HasSubstr("b.jsonl, line 1"), HasSubstr("translation.de, translation.en")));
}

TEST_F(Pairs, TmxGivesTwoLanguagesWithTheirInlineCodes) {
  const auto tmx = [&](const std::string& units) {
    return write("m.tmx",
                 "<?xml version='1.0'?>\n<tmx version='1.4'><header srclang='EN-us'/><body>\n" +
                     units + "</body></tmx>");
  };
  const auto variant = [](const std::string& language, const std::string& text) {
    return "<tuv xml:lang='" + language + "'><note>no</note><seg>" + text + "</seg></tuv>";
  };
  const std::string two = "<tu>" +
                          variant("de", "<bpt i='1'>&lt;b></bpt>Ja<ept i='1'>&lt;/b></ept>") +
                          variant("en-US", "A &amp;\n<ph>{\\b}</ph>B") + "</tu>\n<tu>" +
                          variant("en-GB", "Alone") + "</tu>\n";
  const ParallelText text = read_pairs({tmx(two)}, {});
  EXPECT_THAT(sides_of(text), ElementsAre("A & B|<b>Ja</b>"));
  EXPECT_EQ(text.empty.first_line, 5);
  const std::string three =
      tmx(two + "<tu>" + variant("fr", "Oui") + variant("en", "Yes") + "</tu>");
  EXPECT_THAT(refusal_of([&] { read_pairs({three}, {}); }), HasSubstr("de, en, en-gb, en-us, fr"));
  EXPECT_THAT(sides_of(read_pairs({three}, {{"FR", "en"}})), ElementsAre("Oui|Yes"));
  EXPECT_THAT(refusal_of([&] { read_pairs({tmx("<tu>&nbsp;</tu>")}, {}); }), HasSubstr("line 3"));
}

TEST_F(Pairs, ASpoolGivesBackMoreThanItKeepsInMemory) {
  PairSpool spool(path(""));
  const auto pair_at = [](int64_t i) {
    return TextPair{std::string(i % 7 == 0 ? 1'500'000 : i, static_cast<char>('a' + i % 26)),
                    std::to_string(i), i};
  };
  for (int64_t i = 0; i < 200; ++i) spool.add(pair_at(i));
  int64_t count = 0;
  spool.for_each([&](const TextPair& pair) {
    const TextPair wanted = pair_at(count++);
    EXPECT_TRUE(pair.source == wanted.source && pair.target == wanted.target &&
                pair.line == wanted.line)
        << count;
  });
  EXPECT_EQ(count, 200);
}

TEST_F(Pairs, EncodedPairsAreWrittenOnceAndLongOnesLeftOut) {
  const Cache cache(path("cache"));
  const PairFile first(cache, "key", 100, 9, [](const PairFile::Add& add) {
    add({{1, 2, 3}, {4}}, 5);
    add({{6}, {7, 8}}, 6);
  });
  EXPECT_EQ(first.size(), 2);
  const PairFile again(cache, "key", 100, 2, [](const PairFile::Add& /*add*/) { ADD_FAILURE(); });
  EXPECT_EQ(again.too_long().first_line, 5);
  EXPECT_THAT(again.read(std::array<int64_t, 1>{})[0].target, ElementsAre(7, 8));
}

TEST(PairBatches, AnEpochHasEveryPairOnceAndLittlePadding) {
  std::vector<TokenPair> pairs(20'000);
  int64_t real = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const size_t length = 5 + fold_in(1, i) % 20 + (i % 500 == 0 ? fold_in(2, i) % 900 : 0);
    pairs[i] = {std::vector<TokenId>(length), std::vector<TokenId>(length + fold_in(3, i) % 6)};
    real += std::ssize(pairs[i].source) + std::ssize(pairs[i].target);
  }
  PairBatches batches(pairs, {.tokens = 1000, .parts = 2});
  std::set<std::vector<int64_t>> seen;
  for (const int64_t epoch : {0, 1}) {
    std::multiset<int64_t> members;
    int64_t padded = 0;
    for (int64_t i = 0; i < batches.size(); ++i) {
      const auto [shape, own] = batches.at(epoch * batches.size() + i, 5);
      EXPECT_TRUE(shape.rows % 2 == 0 && shape.rows >= std::ssize(own));
      EXPECT_TRUE(shape.rows == 2 || shape.rows * std::max(shape.source, shape.target) <= 1000);
      for (const int64_t member : own) {
        EXPECT_LE(pairs[member].source.size(), shape.source);
        EXPECT_LE(pairs[member].target.size(), shape.target);
      }
      members.insert(own.begin(), own.end());
      seen.emplace(own.begin(), own.end());
      padded += shape.rows * (shape.source + shape.target);
    }
    EXPECT_EQ(members.size(), pairs.size());
    EXPECT_EQ(std::set(members.begin(), members.end()).size(), pairs.size());
    EXPECT_LT(padded, real * 108 / 100);
  }
  EXPECT_GT(std::ssize(seen), batches.size() * 19 / 10) << "each epoch deals anew";

  PairBatches fresh(pairs, {.tokens = 1000, .parts = 2});
  EXPECT_TRUE(std::ranges::equal(fresh.at(7, 5).members, batches.at(7, 5).members));
}

}  // namespace
}  // namespace headway::testing
