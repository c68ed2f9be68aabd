// Sampling, streaming, and continuing a prompt.
#include "decode/generate.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <deque>
#include <numeric>

#include "base/unicode.h"
#include "decode/text_stream.h"
#include "helpers/architectures.h"
#include "helpers/graphs.h"
#include "helpers/training.h"
#include "model/weights.h"

namespace headway::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

// How often each token comes from a hundred evenly spread draws. Their odds are 2 : 5 : 3.
std::array<int, 3> counts_of(const Sampling& sampling,
                             const std::vector<TokenId>& allowed = {0, 1, 2}) {
  const std::array logits = {std::log(2.0F), std::log(5.0F), std::log(3.0F)};
  std::array<int, 3> counts{};
  for (int i = 0; i < 100; ++i) ++counts.at(sample(logits, allowed, sampling, (i + 0.4) / 100));
  return counts;
}

TEST(Sampling, FollowsTheModelsOddsWithinItsLimits) {
  EXPECT_THAT(counts_of({1}), ElementsAre(20, 50, 30));
  EXPECT_THAT(counts_of({0.5}), ElementsAre(11, 65, 24));
  EXPECT_THAT(counts_of({0}), ElementsAre(0, 100, 0));
  EXPECT_THAT(counts_of({1e-30}), ElementsAre(0, 100, 0));
  EXPECT_THAT(counts_of({1, 2}), ElementsAre(0, 63, 37));
  EXPECT_THAT(counts_of({1, 99, 0.7}), ElementsAre(0, 63, 37));
  EXPECT_THAT(counts_of({1, 2, 0.6}), ElementsAre(0, 100, 0));
  EXPECT_THAT(counts_of({1, 0, 0.1}), ElementsAre(0, 100, 0));
  EXPECT_THAT(counts_of({1, 0, 0.9}), ElementsAre(20, 50, 30));
  EXPECT_THAT(counts_of({1e-30, 0, 0.5}), ElementsAre(0, 100, 0));
  EXPECT_THAT(counts_of({1}, {0, 2}), ElementsAre(40, 0, 60));
  EXPECT_THROW(sample(std::array{1.0F, NAN}, std::array{0, 1}, {}, 0.5), Error);
}

TEST(TextStream, HoldsBackUnfinishedCharactersAndStopStrings) {
  TextStream stream({"END", "\n\n"});
  EXPECT_EQ(stream.add("a\xE6\x97"), "a");
  EXPECT_EQ(stream.add("\xA5 E"), "日 ");
  EXPECT_EQ(stream.add("N"), "");
  EXPECT_EQ(stream.add("V\xFF\n"), "ENV\uFFFD");
  EXPECT_FALSE(stream.stopped());
  EXPECT_EQ(stream.add("xEND\n\n"), "\nx");
  EXPECT_TRUE(stream.stopped());

  TextStream unfinished({"END"});
  EXPECT_EQ(unfinished.add("EN\xF0\x9F"), "");
  EXPECT_EQ(unfinished.finish(), "EN");
}

TEST(TextStream, EveryPieceIsValidUtf8HoweverTheBytesAreCut) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& pieces) {
    TextStream stream({"é!"});
    TextStream whole({"é!"});
    std::string bytes;
    std::string text;
    for (const std::string& piece : pieces) {
      const std::string shown = stream.add(piece);
      RC_ASSERT(valid_utf8_length(shown) == shown.size());
      bytes += piece;
      text += shown;
    }
    RC_ASSERT(text == whole.add(bytes));
  }));
}

TEST(TextRow, PastTheContextItEqualsAFreshStartOnTheLaterHalf) {
  Workspace workspace(make_cpu_backend());
  TextRow text_row(std::make_shared<Engine>(
      parse_architecture("extends gpt2\nwidth = 16\ndepth = 2", "small"), Sizes{20, 8}, workspace));
  initialise_with_noise(workspace, parameters_of(text_row.graph()), 0);
  const auto after = [&](const std::vector<std::vector<TokenId>>& feeds) {
    text_row.reset();
    std::span<const float> logits;
    for (const std::vector<TokenId>& tokens : feeds) logits = text_row.feed(tokens);
    return std::vector<double>(logits.begin(), logits.end());
  };
  expect_close(after({{1, 2, 3, 4, 5, 6, 7, 8}, {9}, {10}}), after({{6, 7, 8, 9, 10}}), 1e-6);
  expect_close(after({{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}}), after({{3, 4, 5}, {6, 7, 8, 9, 10}}),
               1e-6);
}

TEST(TextRow, CachesNeedNoMemoryUntilTheyFill) {
  const Architecture architecture = sized("llama", {"width=256", "depth=2"});
  Workspace weights(make_cpu_backend({1}));
  TextRow usual(std::make_shared<Engine>(architecture, Sizes{20, 8}, weights));
  initialise_with_noise(weights, parameters_of(usual.graph()), 0);
  const auto engine = std::make_shared<Engine>(architecture, Sizes{20, 131072}, weights);
  std::deque<TextRow> rows;  // with room for 137 GB
  while (rows.size() < 256) rows.emplace_back(engine);
  const std::array prompt = {1, 2, 3};
  EXPECT_TRUE(std::ranges::equal(rows.back().feed(prompt), usual.feed(prompt)));
}

class TextRows : public ::testing::TestWithParam<std::string> {};

TEST_P(TextRows, ThatAdvanceTogetherGetTheBitsThatEachGetsAlone) {
  const Architecture architecture = sized(GetParam(), {"width=32", "heads=2"});
  const Sizes sizes{.vocab = 50, .context = 12};
  Workspace weights(make_cpu_backend({2}));
  initialise_with_noise(weights, parameters_of(lower(architecture, sizes, Mode::inference)), 0);
  const auto engine = std::make_shared<Engine>(architecture, sizes, weights, 4);
  std::deque<TextRow> rows;
  while (rows.size() < 3) rows.emplace_back(engine);
  // Prompts of 1, 6 and 11 tokens, and then single tokens until all have passed the context.
  constexpr size_t kFeeds = 14;
  const auto tokens_of = [](size_t row, size_t feed) {
    std::vector<TokenId> tokens(feed == 0 ? 1 + 5 * row : 1);
    std::iota(tokens.begin(), tokens.end(), static_cast<TokenId>(7 * row + feed));
    return tokens;
  };

  std::vector<std::vector<std::vector<float>>> together(rows.size());
  for (size_t row = 0; row < rows.size(); ++row) rows[row].take(tokens_of(row, 0));
  while (together.back().size() < kFeeds) {
    TextRow::advance(std::array{&rows[0], &rows[1], &rows[2]});
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::span<const float> logits = rows[row].logits();
      if (logits.empty()) continue;
      together[row].emplace_back(logits.begin(), logits.end());
      rows[row].take(tokens_of(row, together[row].size()));
    }
  }
  for (size_t row = 0; row < rows.size(); ++row) {
    rows[0].reset();
    for (size_t feed = 0; feed < kFeeds; ++feed) {
      ASSERT_TRUE(std::ranges::equal(rows[0].feed(tokens_of(row, feed)), together[row][feed]))
          << "row " << row << ", feed " << feed;
    }
  }
}

TEST_P(TextRows, GetTheSameBitsFromAPrefixThatTheyKept) {
  const Architecture architecture = sized(GetParam(), {"width=32", "heads=2"});
  Workspace workspace(make_cpu_backend());
  TextRow text_row(
      std::make_shared<Engine>(architecture, Sizes{.vocab = 50, .context = 20}, workspace, 4));
  initialise_with_noise(workspace, parameters_of(text_row.graph()), 0);
  const auto after = [&](const std::vector<TokenId>& prompt) {
    for (text_row.start(prompt); !text_row.has_logits();) TextRow::advance(std::array{&text_row});
    return std::vector(text_row.logits().begin(), text_row.logits().end());
  };
  const std::vector<TokenId> prompt = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
  const std::vector<float> fresh = after(prompt);
  after({1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  for (const TokenId token : {11, 12, 13, 40}) text_row.feed(std::array{token});
  EXPECT_EQ(text_row.known(prompt), has_memory(text_row.graph()) ? 0 : 8);
  EXPECT_EQ(after(prompt), fresh);
  EXPECT_EQ(text_row.known(std::array{1, 2, 3, 9, 5, 6}), 0);
}

INSTANTIATE_TEST_SUITE_P(OfEveryPreset, TextRows, every_preset(), test_name);

class Generate : public TrainingTest {
 protected:
  Generation from_model(const GenerateOptions& options) {
    const StoredModel stored = open_model(path("model"));
    Generator generator(stored.model, stored.load_for_inference(make_cpu_backend({1})), 1);
    std::string shown;
    Generation result = generate(generator, options, [&](std::string_view text) { shown += text; });
    EXPECT_EQ(shown, result.text);
    EXPECT_EQ(valid_utf8_length(shown), shown.size());
    return result;
  }
};

TEST_F(Generate, TextsJoinAndLeaveBetweenStepsAndGetWhatTheyWouldAlone) {
  run(tiny());
  const StoredModel stored = open_model(path("model"));
  Generator generator(stored.model, stored.load_for_inference(make_cpu_backend({1})), 2);
  const GenerateOptions first{.prompt = "The cat", .tokens = 12, .seed = 1};
  const GenerateOptions last{.prompt = "A small fox sees", .tokens = 5, .seed = 2};
  const auto staying = generator.join(first);
  auto passing = generator.join({.prompt = "The", .tokens = 100});
  generator.step();
  EXPECT_THROW(generator.join(last), Error) << "both rows are taken";
  passing.reset();
  passing = generator.join(last);
  while (!staying->has_ended() || !passing->has_ended()) generator.step();
  EXPECT_EQ(staying->take_increment().text, from_model(first).text);
  EXPECT_EQ(passing->take_increment().text, from_model(last).text);
}

TEST_F(Generate, CompletesAPromptThatEndsInMidWord) {
  TrainRequest options = tiny();
  options.settings.tokenizer = "bpe";
  options.settings.steps = 300;
  run(options);
  const auto greedy = [&](const std::string& prompt) { return from_model({prompt, 4, {0}}).text; };
  EXPECT_THAT(greedy("The eleph"), StartsWith("antine "));
  EXPECT_THAT(greedy("The small fox rememb"), StartsWith("ers "));
  EXPECT_THAT(greedy("The small fox"), StartsWith(" "));
  EXPECT_THAT(greedy("The small "),
              ::testing::ContainsRegex("^(fox|teacher|sailor|engine|river) "));
}

TEST_F(Generate, TakesAnyPromptAndRunsPastTheContext) {
  run(tiny());
  for (const std::string& prompt :
       {std::string(), std::string("日本語 😀\u2581"), sample_text(500)}) {
    EXPECT_EQ(from_model({prompt, 100, {3}}).tokens, 100);
  }
  EXPECT_EQ(from_model({"The", 0}).text, "");
  EXPECT_THAT(refusal_of([&] { from_model({"\xFF"}); }), HasSubstr("UTF-8"));
}

TEST_F(Generate, RepeatsWithItsSeedAndEndsAtAStop) {
  run(tiny());
  const std::string text = from_model({.seed = 1}).text;
  EXPECT_EQ(from_model({.seed = 1}).text, text);
  EXPECT_NE(from_model({.seed = 2}).text, text);
  const Generation stopped = from_model({.seed = 1, .stops = {"never", "e"}});
  EXPECT_EQ(stopped.text, text.substr(0, text.find('e')));
  EXPECT_EQ(stopped.finish_reason, "stop");
}

TEST_F(Generate, AModelOfRecordsEndsItsDocuments) {
  std::string records;
  for (int i = 0; i < 200; ++i) records += "{\"line\": \"hi there\"}\n";
  TrainRequest options = tiny();
  options.data.files = {write("a.jsonl", records)};
  options.data.text_fields = {"line"};
  options.settings.steps = 150;
  run(options);
  const Generation result = from_model({.sampling = {0}});
  EXPECT_EQ(result.text, "hi there");
  EXPECT_EQ(result.finish_reason, "end_of_document");
}

}  // namespace
}  // namespace headway::testing
