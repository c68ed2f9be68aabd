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

TEST(Decoder, PastTheContextItEqualsAFreshStartOnTheLaterHalf) {
  Workspace workspace(make_cpu_backend());
  Decoder decoder(parse_architecture("extends gpt2\nwidth = 16\ndepth = 2", "small"), {20, 8},
                  workspace);
  initialise_with_noise(workspace, parameters_of(decoder.graph()), 0);
  const auto after = [&](const std::vector<std::vector<TokenId>>& feeds) {
    decoder.reset();
    std::span<const float> logits;
    for (const std::vector<TokenId>& tokens : feeds) logits = decoder.feed(tokens);
    return std::vector<double>(logits.begin(), logits.end());
  };
  expect_close(after({{1, 2, 3, 4, 5, 6, 7, 8}, {9}, {10}}), after({{6, 7, 8, 9, 10}}), 1e-6);
  expect_close(after({{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}}), after({{3, 4, 5}, {6, 7, 8, 9, 10}}),
               1e-6);
}

class Decoders : public ::testing::TestWithParam<std::string> {};

TEST_P(Decoders, ThatAdvanceTogetherGetTheBitsThatEachGetsAlone) {
  const Architecture architecture = sized(GetParam(), {"width=32", "heads=2"});
  const Sizes sizes{.vocab = 50, .context = 12};
  Workspace weights(make_cpu_backend({2}));
  initialise_with_noise(weights, parameters_of(lower(architecture, sizes, Mode::inference)), 0);
  std::vector<Workspace> workspaces(3, weights);
  std::deque<Decoder> decoders;
  for (Workspace& own : workspaces) decoders.emplace_back(architecture, sizes, own, 4);
  // Prompts of 1, 6 and 11 tokens, and then single tokens until all have passed the context.
  constexpr size_t kFeeds = 14;
  const auto tokens_of = [](size_t row, size_t feed) {
    std::vector<TokenId> tokens(feed == 0 ? 1 + 5 * row : 1);
    std::iota(tokens.begin(), tokens.end(), static_cast<TokenId>(7 * row + feed));
    return tokens;
  };

  std::vector<std::vector<std::vector<float>>> together(decoders.size());
  for (size_t row = 0; row < decoders.size(); ++row) decoders[row].take(tokens_of(row, 0));
  while (together.back().size() < kFeeds) {
    Decoder::advance(std::array{&decoders[0], &decoders[1], &decoders[2]});
    for (size_t row = 0; row < decoders.size(); ++row) {
      const std::span<const float> logits = decoders[row].logits();
      if (logits.empty()) continue;
      together[row].emplace_back(logits.begin(), logits.end());
      decoders[row].take(tokens_of(row, together[row].size()));
    }
  }
  for (size_t row = 0; row < decoders.size(); ++row) {
    decoders[0].reset();
    for (size_t feed = 0; feed < kFeeds; ++feed) {
      ASSERT_TRUE(std::ranges::equal(decoders[0].feed(tokens_of(row, feed)), together[row][feed]))
          << "row " << row << ", feed " << feed;
    }
  }
}

TEST_P(Decoders, GetTheSameBitsFromAPrefixThatTheyKept) {
  const Architecture architecture = sized(GetParam(), {"width=32", "heads=2"});
  Workspace workspace(make_cpu_backend());
  Decoder decoder(architecture, {.vocab = 50, .context = 20}, workspace, 4);
  initialise_with_noise(workspace, parameters_of(decoder.graph()), 0);
  const auto after = [&](const std::vector<TokenId>& prompt) {
    for (decoder.start(prompt); !decoder.has_logits();) Decoder::advance(std::array{&decoder});
    return std::vector(decoder.logits().begin(), decoder.logits().end());
  };
  const std::vector<TokenId> prompt = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
  const std::vector<float> fresh = after(prompt);
  after({1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  for (const TokenId token : {11, 12, 13, 40}) decoder.feed(std::array{token});
  EXPECT_EQ(decoder.known(prompt), has_memory(decoder.graph()) ? 0 : 8);
  EXPECT_EQ(after(prompt), fresh);
  EXPECT_EQ(decoder.known(std::array{1, 2, 3, 9, 5, 6}), 0);
}

INSTANTIATE_TEST_SUITE_P(OfEveryPreset, Decoders, every_preset(), test_name);

class Generate : public TrainingTest {
 protected:
  Generation from_model(const GenerateOptions& options) {
    const StoredModel stored = open_model(path("model"));
    Workspace workspace = stored.load_for_inference(make_cpu_backend({1}));
    Decoder decoder(stored.model.architecture, stored.model.sizes(1), workspace);
    std::string shown;
    Generation result =
        generate(stored.model, decoder, options, [&](std::string_view text) { shown += text; });
    EXPECT_EQ(shown, result.text);
    EXPECT_EQ(valid_utf8_length(shown), shown.size());
    return result;
  }
};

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
