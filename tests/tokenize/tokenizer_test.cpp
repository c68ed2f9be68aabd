#include "tokenize/tokenizer.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sentencepiece_trainer.h>

#include <sstream>

#include "base/protobuf.h"
#include "helpers/files.h"
#include "tokenize/imported/characters.h"
#include "tokenize/merges.h"
#include "tokenize/tokenizer_training.h"

namespace headway::testing {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> sample_lines() {
  std::vector<std::string> lines;
  std::istringstream text(sample_text(20'000) + "\u2581 <unk> </s> <0x41>\t  \u2585\n");
  for (std::string line; std::getline(text, line);) lines.push_back(line + "\n");
  return lines;
}

// Strings of the things that tokenizers lose, and of any bytes at all.
void expect_lossless(const Tokenizer& tokenizer) {
  const auto awkward = rc::gen::element<std::string>(
      " ", "   ", "\n", "\t", "\r", "\u2581", "\u2585", "<unk>", "</s>", "<0x41>", "The", " fox",
      "é", "e\u0301", "ﬁ", "日", "😀", "\uFFFD", "\uFEFF", "\u00A0", std::string(600, 'a'),
      std::string(1, '\0'));
  EXPECT_TRUE(rc::check("decoding undoes encoding", [&] {
    std::string text;
    for (const std::string& part : *rc::gen::container<std::vector<std::string>>(
             rc::gen::oneOf(awkward, awkward, rc::gen::arbitrary<std::string>())))
      text += part;
    const std::vector<TokenId> ids = tokenizer.encode(text);
    RC_ASSERT(tokenizer.decode(ids) == text);
    RC_ASSERT(std::ranges::count(ids, tokenizer.end_of_document()) == 0);
    RC_ASSERT(Tokenizer::parse(tokenizer.stored(), "copy").encode(text) == ids);
  }));
}

TEST(Tokenizer, BytesAreLossless) {
  const Tokenizer tokenizer = Tokenizer::of_characters({});
  EXPECT_EQ(tokenizer.size(), 257);
  expect_lossless(tokenizer);
}

TEST(Tokenizer, CharactersAreOneTokenEachAndLossless) {
  const Tokenizer tokenizer = train_characters(sample_lines(), 1000);
  EXPECT_EQ(tokenizer.encode("naïve café").size(), 10);
  EXPECT_EQ(tokenizer.encode("日").size(), 3) << "unseen, so spelt in bytes";
  expect_lossless(tokenizer);
}

TEST(Tokenizer, WordsAreInOrderOfFrequencyAndLossless) {
  const Tokenizer tokenizer = train_words({"so, naïve naïve naïve don't don't 日本 日\n"}, 260);
  EXPECT_EQ(tokenizer.piece(0), " naïve");
  EXPECT_EQ(tokenizer.piece(1), " don't");
  EXPECT_EQ(tokenizer.encode(" naïve, 日").size(), 3);
  EXPECT_EQ(tokenizer.size(), 260);
  expect_lossless(train_words(sample_lines(), 280));
  EXPECT_THAT(
      refusal_of([&] { Tokenizer::parse(replace_all(tokenizer.stored(), ",200,", ","), "t"); }),
      HasSubstr("missing"));
}

TEST(Tokenizer, SubwordsCompressAndAreLossless) {
  const Tokenizer tokenizer = train_subwords(sample_lines(), 440);
  EXPECT_EQ(tokenizer.size(), 440);
  EXPECT_LE(tokenizer.encode("The hungry sailor paints the moon").size(), 8);
  expect_lossless(tokenizer);
}

TEST(Tokenizer, SubwordsRunFromCommonToRare) {
  const Tokenizer tokenizer = train_subwords({"ab ab ab ab cd cd\n\n\n"}, 300, 5);
  EXPECT_EQ(tokenizer.end_of_document(), 0);
  EXPECT_THAT(tokenizer.encode(" ab\n cd"), ElementsAre(1, 2, 3));
}

TEST(Merges, TheCommonestPairGoesFirstEvenWherePairsOverlap) {
  std::vector<std::string> learned;
  for (const auto& [text, count] :
       learn_merges(std::array<CountedText, 2>{{{"aaaaa", 2}, {"abéb", 3}}}, 6))
    learned.push_back(text + std::to_string(count));
  EXPECT_THAT(learned, ElementsAre("a2", "b0", "é0", "aa4", "ab3", "éb3"));
}

TEST(Tokenizer, RememberingWordsChangesNothing) {
  const Tokenizer tokenizer = train_subwords(sample_lines(), 330);
  const std::string text = sample_text(30'000) + " incomprehensibilities " + std::string(40, 'x');
  WordMemory memory;
  std::vector<TokenId> ids;
  tokenizer.encode(text + text, ids, &memory);
  EXPECT_EQ(ids, tokenizer.encode(text + text));
}

TEST(Tokenizer, AVocabularyMayBeSmallerThanTheAlphabetOrLargerThanTheText) {
  std::vector<std::string> many_characters(1);
  for (int i = 0; i < 600; ++i)
    many_characters[0] +=
        {'\xE4', static_cast<char>(0x80 + i / 64), static_cast<char>(0x80 + i % 64)};
  EXPECT_LE(train_subwords(many_characters, 300).size(), 300);
  EXPECT_EQ(train_characters(many_characters, 300).size(), 300);
  for (const std::string little : {"a", "   ", "\n\n", "ab ab"}) {
    const Tokenizer tokenizer = train_subwords({little}, 5000);
    EXPECT_LT(tokenizer.size(), 300);
    EXPECT_EQ(tokenizer.decode(tokenizer.encode("The fox\n")), "The fox\n");
  }
}

using TokenizerFiles = FolderTest;

TEST_F(TokenizerFiles, AModelWithSentencePiecesLossyDefaultsIsMadeLossless) {
  const std::unordered_map<std::string, std::string> settings = {
      {"input", write("a.txt", sample_text(20'000))},
      {"model_prefix", path("theirs")},
      {"vocab_size", "70"},
      {"minloglevel", "2"}};
  ASSERT_TRUE(sentencepiece::SentencePieceTrainer::Train(settings).ok());
  const Tokenizer tokenizer = Tokenizer::load(path("theirs.model"));
  EXPECT_EQ(tokenizer.size(), 70 + 256);
  EXPECT_LT(tokenizer.encode("The hungry sailor paints the moon").size(), 25);
  expect_lossless(tokenizer);
}

TEST(Protobuf, WritesTheWireFormat) {
  EXPECT_EQ(protobuf::integer_field(1, 150), "\x08\x96\x01");
  EXPECT_EQ(protobuf::integer_field(41, -1), "\xC8\x02" + std::string(9, '\xFF') + "\x01");
  EXPECT_EQ(protobuf::bytes_field(2, "ab"), "\x12\x02" + std::string("ab"));
  EXPECT_EQ(protobuf::float_field(2, 1), std::string("\x15\0\0\x80\x3F", 5));
  EXPECT_EQ(protobuf::double_field(1, 1), std::string("\x09\0\0\0\0\0\0\xF0\x3F", 9));
}

// Byte pairs with a token for each byte, by its number, and merges that make each of `words` one.
Tokenizer byte_pairs_of(const std::vector<std::string>& words) {
  Vocabulary vocabulary{.method = "byte-pairs", .end = 256};
  std::vector<std::string>& tokens = vocabulary.tokens;
  for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
    const bool shown = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    append_character(shown ? byte : spare++, tokens.emplace_back());
  }
  tokens.emplace_back("<|endoftext|>");
  for (const std::string& word : words) {
    TokenId left = static_cast<uint8_t>(word[0]);
    for (const uint8_t right : word.substr(1)) {
      const std::string both = tokens[left] + tokens[right];
      vocabulary.merges.emplace_back(left, right);
      left = static_cast<TokenId>(std::ranges::find(tokens, both) - tokens.begin());
      if (left == std::ssize(tokens)) tokens.push_back(both);
    }
  }
  return Tokenizer::of_imported(vocabulary, "pairs");
}

TEST(BytePairs, MergeWithinGpt2sWordsAndNeverAcrossThem) {
  const auto is_one_word = [](const std::string& text) {
    return byte_pairs_of({text}).encode(text).size() == 1;
  };
  for (const char* word : {"'ll", " word", " 12½", " ?!", "é日", " \t\n", "\u00A0\u0085\u2028",
                           "!\u180E\x1C", "a\U00031350", "1\U0001D2C0"})
    EXPECT_TRUE(is_one_word(word)) << word;
  for (const char* words : {"'LL", "'sa", "it's", "a1", "a b", "  a", "\ta", "e\u0301", "\n\u180E"})
    EXPECT_FALSE(is_one_word(words)) << words;
  const Tokenizer spaces = byte_pairs_of({"  ", " a"});
  EXPECT_THAT(spaces.encode("   a  "), ElementsAre(257, 258, 257));
}

TEST(BytePairs, TakeVeryLongWordsAndRunsOfSpaces) {
  const Tokenizer tokenizer = byte_pairs_of({"aa", "  "});
  EXPECT_EQ(tokenizer.encode(std::string(1'000'000, 'a')).size(), 500'000);
  EXPECT_EQ(tokenizer.encode(std::string(1'000'001, ' ') + "b").size(), 500'002);
}

TEST_F(TokenizerFiles, OtherFilesAreRefusedByName) {
  const std::string deep = R"({"format":)" + std::string(400'000, '[') + std::string(400'000, ']');
  EXPECT_THAT(refusal_of([&] { Tokenizer::parse(deep + "}", "a"); }), HasSubstr("too deeply"));
  const std::string ours = Tokenizer::of_characters({"é"}).stored();
  for (const std::string& contents :
       {std::string(), std::string("plain text"), std::string(R"({"model": {}})"),
        replace_all(ours, "é", "ab"), replace_all(ours, ":1", ":2"),
        train_subwords(sample_lines(), 400).stored().substr(0, 999)}) {
    EXPECT_THAT(refusal_of([&] { Tokenizer::load(write("odd.model", contents)); }),
                HasSubstr("odd.model"));
  }
}

}  // namespace
}  // namespace headway::testing
