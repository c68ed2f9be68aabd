// Holding out, the cache, overlap and the order of batches.
#include "data/corpus.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <set>

#include "base/numbers.h"
#include "data/batches.h"
#include "helpers/files.h"

namespace headway::testing {
namespace {

std::string numbered_lines(int first, int count) {
  std::string text;
  for (int i = first; i < first + count; ++i)
    text += fmt::format("<line {} {:016x}>\n", i, fold_in(0, i));
  return text;
}

class CorpusTest : public FolderTest {
 protected:
  ScannedText scan(const std::string& name, const std::string& contents) {
    return scan_text(open_text({write(name, contents)}, {}, path("")));
  }

  Corpus corpus_of(const std::string& name, const std::string& contents) {
    return encode_corpus(split_text(scan(name, contents), {}), bytes_, cache_);
  }

  // With '$' for the end of a document.
  std::string text_of(const TokenFile& tokens) {
    std::string text;
    for (int64_t i = 0; i < tokens.size(); ++i)
      text += tokens[i] == bytes_.end_of_document() ? "$" : bytes_.piece(tokens[i]);
    return text;
  }

  Tokenizer bytes_ = Tokenizer::of_characters({});
  Cache cache_{path("cache")};
};

TEST_F(CorpusTest, HoldsOutWholeLinesFromAllOverTheText) {
  const Corpus corpus = corpus_of("a.txt", numbered_lines(0, 3000));
  const std::string train = text_of(corpus.train);
  const std::string valid = text_of(corpus.valid);
  EXPECT_NEAR(static_cast<double>(valid.size()) / static_cast<double>(valid.size() + train.size()),
              0.1, 0.015);
  std::set<int> thirds;
  for (int i = 0; i < 3000; ++i) {
    const bool held = valid.find(numbered_lines(i, 1)) != std::string::npos;
    ASSERT_NE(held, train.find(numbered_lines(i, 1)) != std::string::npos) << i;
    if (held) thirds.insert(i / 1000);
  }
  EXPECT_EQ(thirds.size(), 3);
}

TEST_F(CorpusTest, HoldsOutWholeRecordsEachWithItsEndToken) {
  std::string records;
  for (int i = 10; i < 60; ++i) records += fmt::format("{{\"text\": \"one\\ntwo\\n{}\"}}\n", i);
  const Corpus corpus = corpus_of("a.jsonl", records);
  EXPECT_THAT(text_of(corpus.valid), ::testing::MatchesRegex("(one\ntwo\n[0-9]{2}[$]){5}"));
  EXPECT_THAT(text_of(corpus.train), ::testing::MatchesRegex("(one\ntwo\n[0-9]{2}[$]){45}"));
}

TEST_F(CorpusTest, EqualRecordsAndTheEqualLinesOfAListStayOnOneSide) {
  for (const bool records : {true, false}) {
    std::string text;
    for (int i = 0; i < 4500; ++i) {
      const uint64_t value = fold_in(0, i * (1 + i / 1500 * 6) % 1500);
      text += records ? fmt::format("{{\"text\": \"<{:x}>\"}}\n", value)
                      : fmt::format("<{:x}>\n", value);
    }
    const Corpus corpus = corpus_of(records ? "a.jsonl" : "a.txt", text);
    const std::string train = text_of(corpus.train);
    const std::string valid = text_of(corpus.valid);
    int held = 0;
    for (int i = 0; i < 1500; ++i) {
      const std::string record = fmt::format("<{:x}>", fold_in(0, i));
      const bool is_held = valid.find(record) != std::string::npos;
      ASSERT_NE(is_held, train.find(record) != std::string::npos) << i;
      held += is_held ? 1 : 0;
    }
    EXPECT_NEAR(held, 150, 5);
    EXPECT_EQ(corpus.overlap, 0);
  }
}

TEST_F(CorpusTest, EachOfSeveralFilesIsADocumentAndWholeOnesAreHeldOut) {
  std::set<std::string> documents;
  for (int i = 0; i < 60; ++i) {
    // One is far too long to hold out, and each of the last ten is a copy.
    const std::string text = numbered_lines(i % 50 * 10'000, i == 20 ? 4000 : 100 + i % 50);
    write(fmt::format("texts/{}.txt", i), text);
    documents.insert(text);
  }
  const Corpus corpus = encode_corpus(
      split_text(scan_text(open_text({path("texts")}, {}, path(""))), {}), bytes_, cache_);
  const std::string train = text_of(corpus.train);
  const std::string valid = text_of(corpus.valid);
  EXPECT_EQ(std::ranges::count(train + valid, '$'), 60);
  EXPECT_GT(std::ranges::count(valid, '$'), 3);
  for (const std::string& text : documents) {
    EXPECT_NE(train.find(text + "$") == std::string::npos,
              valid.find(text + "$") == std::string::npos);
  }
}

TEST_F(CorpusTest, NoPassageIsHeldOutOfADocumentThatHasACopy) {
  std::vector<std::string> files;
  for (const int first : {0, 1000, 2000, 0, 3000})
    files.push_back(write(fmt::format("{}.txt", files.size()), numbered_lines(first, 1000)));
  const Corpus corpus =
      encode_corpus(split_text(scan_text(open_text(files, {}, path(""))), {}), bytes_, cache_);
  EXPECT_GT(corpus.valid.size(), 5000);
  EXPECT_EQ(corpus.overlap, 0);
}

TEST_F(CorpusTest, TheOverlapOfShortRecordsIsSeen) {
  const auto records = [](int first, int step) {
    std::string text;
    for (int i = 0; i < 200; ++i) text += fmt::format("{{\"text\": \"n{}\"}}\n", first + i * step);
    return text;
  };
  const SplitText text =
      split_text(scan("a.jsonl", records(1000, 1)), scan("b.jsonl", records(1299, -1)));
  EXPECT_EQ(encode_corpus(text, bytes_, cache_).overlap, 0.5);
}

TEST_F(CorpusTest, RecordsFarLongerThanTheShareAreHeldOutInPassages) {
  std::string records;
  for (int i = 0; i < 5; ++i)
    records += R"({"text": ")" + replace_all(std::string(20'000, 'x'), "x", "word ") + "\"}\n";
  EXPECT_NEAR(static_cast<double>(corpus_of("a.jsonl", records).valid.size()), 50'000, 10'000);
}

TEST_F(CorpusTest, EvenOneShortLineOrOneRecordIsSplit) {
  for (const auto& [name, contents] :
       {std::pair("a.txt", std::string(100, 'x')),
        std::pair("a.jsonl", R"({"text": ")" + std::string(100, 'x') + "\"}")}) {
    const Corpus corpus = corpus_of(name, contents);
    EXPECT_GT(corpus.valid.size(), 0);
    EXPECT_GT(corpus.train.size(), 75);
  }
  EXPECT_THAT(refusal_of([&] { corpus_of("b.txt", "too short"); }),
              AllOf(HasSubstr("b.txt"), HasSubstr("at least 100")));
}

TEST_F(CorpusTest, MeasuresHowMuchValidationTextIsInTraining) {
  const auto overlap = [&](int first_line) {
    return encode_corpus(split_text(scan("a.txt", numbered_lines(0, 1000)),
                                    scan("b.txt", numbered_lines(first_line, 200))),
                         bytes_, cache_)
        .overlap;
  };
  EXPECT_EQ(overlap(1000), 0);
  EXPECT_NEAR(overlap(900), 0.5, 0.02);
  EXPECT_EQ(overlap(333), 1);
}

TEST_F(CorpusTest, TheCacheIsKeyedByContentAndHealsItself) {
  const std::string text = numbered_lines(0, 100);
  const ScannedText scanned = scan("a.txt", text);
  encode_text(scanned, bytes_, cache_);
  fs::remove(path("a.txt"));
  EXPECT_EQ(text_of(encode_text(scanned, bytes_, cache_)), text) << "needs no second reading";
  EXPECT_EQ(text_of(encode_text(scan("a.txt", "X" + text.substr(1)), bytes_, cache_)),
            "X" + text.substr(1));

  for (const auto& entry : fs::directory_iterator(cache_.folder()))
    fs::resize_file(entry, entry.file_size() - 2);
  EXPECT_EQ(text_of(encode_text(scan("a.txt", text), bytes_, cache_)), text);
}

TEST_F(CorpusTest, TheCacheDropsItsOldestEntriesAndNothingElse) {
  const std::string own = write("cache/notes.txt", std::string(9000, 'x'));
  const std::string abandoned = write("cache/a.1234.headway-partial", "");
  for (const int age : {3, 2, 1}) {
    cache_.write(std::to_string(age), "test", std::string(1000, 'x'));
    fs::last_write_time(cache_.entry(std::to_string(age), "test"),
                        fs::file_time_type::clock::now() - std::chrono::hours(age));
  }
  const Cache small(cache_.folder(), 2500);
  ASSERT_TRUE(small.read("3", "test"));
  small.trim();
  EXPECT_TRUE(small.read("3", "test") && small.read("1", "test") && fs::exists(own));
  EXPECT_FALSE(small.read("2", "test") || fs::exists(abandoned));
}

TEST_F(CorpusTest, LargeVocabulariesUseWideIds) {
  TokenFileWriter writer(path("ids"), 70'000);
  writer.add(std::array{69'999, 3});
  const TokenFile tokens = writer.finish();
  ASSERT_EQ(tokens.size(), 2);
  EXPECT_EQ(tokens[0], 69'999);
}

TEST_F(CorpusTest, ATargetIsTheNextToken) {
  const std::string text = numbered_lines(0, 5);
  const TokenFile tokens = encode_text(scan("a.txt", text), bytes_, cache_);
  Batch batch(20, 30);
  fill_batch(tokens, {30, 20, 1, 1}, 7, batch);
  for (int64_t row = 0; row < 20; ++row) {
    const auto start = static_cast<size_t>(sequence_start(tokens.size(), 30, 1, 7 + row));
    EXPECT_EQ(bytes_.decode(std::span(batch.tokens).subspan(row * 30, 30)),
              (text + text).substr(start, 30));
    EXPECT_EQ(bytes_.decode(std::span(batch.targets).subspan(row * 30, 30)),
              (text + text).substr(start + 1, 30));
  }
}

TEST_F(CorpusTest, ALaneGoesOnWhereItWasUntilItsPassageEnds) {
  const TokenFile tokens = encode_text(scan("a.txt", numbered_lines(0, 500)), bytes_, cache_);
  Batch before(3, 10);
  int jumps = 0;
  for (int64_t step = 0; step < 13; ++step) {
    Batch batch(3, 10);
    fill_batch(tokens, {10, 3, 4, 1}, 3 * step, batch);
    for (size_t lane = 0; lane < 3; ++lane) {
      jumps += batch.past[lane] == 0 ? 1 : 0;
      if (batch.past[lane] == 0) continue;
      EXPECT_EQ(batch.past[lane], before.past[lane] + 10);
      EXPECT_EQ(batch.tokens[10 * lane], before.targets[10 * lane + 9]);
    }
    before = batch;
  }
  EXPECT_EQ(jumps, 3 * 4);
}

TEST(Batches, AnEpochCoversEveryTokenInAnOrderOfItsOwn) {
  for (const int64_t tokens : {1, 10, 64, 1003}) {
    const int64_t windows = ceil_div(tokens, 10);
    std::set<int64_t> covered;
    for (int64_t i = 0; i < 10 * windows; ++i)
      covered.insert((sequence_start(tokens, 10, 1, windows + i / 10) + i % 10) % tokens);
    EXPECT_EQ(std::ssize(covered), tokens);
  }
  const auto start_of_epoch = [](uint64_t seed, int64_t first) {
    return std::array{sequence_start(10'000, 10, seed, first),
                      sequence_start(10'000, 10, seed, first + 1)};
  };
  EXPECT_NE(start_of_epoch(1, 0), start_of_epoch(2, 0));
  EXPECT_NE(start_of_epoch(1, 0), start_of_epoch(1, 1000));
}

}  // namespace
}  // namespace headway::testing
