// Models with an encoder: their presets, padding, and beam search.
#include <gtest/gtest.h>

#include <numeric>

#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "compile/recognise.h"
#include "data/pair_batches.h"
#include "decode/pair_rows.h"
#include "decode/probe.h"
#include "helpers/architectures.h"
#include "helpers/graphs.h"
#include "model/batch_input.h"
#include "model/weights.h"
#include "tasks/text/text_task.h"
#include "train/recipe.h"
#include "train/schedule.h"

namespace headway::testing {
namespace {

Architecture small_translator(const std::vector<std::string>& settings = {}) {
  return with_settings(sized("transformer", {"width=12", "heads=2", "depth=2"}), settings);
}

class EachTranslator : public ::testing::TestWithParam<std::vector<std::string>> {};

TEST_P(EachTranslator, AgreesOnEveryPathAndIgnoresPadding) {
  const Architecture architecture = small_translator(GetParam());
  const Graph graph =
      lower(architecture, {.vocab = 13, .context = 9, .batch = 3, .source = 14}, Mode::training);
  expect_cpu_matches_reference(graph, inputs_for(graph, 13), kLossOutput, 5e-5);
  const Graph tuned = recognise_composites(graph);
  EXPECT_EQ(count_nodes(tuned, Op::scores), 0);
  EXPECT_EQ(count_nodes(tuned, Op::head_loss), 1);
  for (const auto& backend : {make_cpu_backend({2}), make_reference_backend()}) {
    const Probe probe = probe_architecture(architecture, 13, 11, backend);
    EXPECT_EQ(probe.from_later_tokens + probe.from_other_rows + probe.from_padding, 0);
    EXPECT_LT(probe.from_caching, 5e-5);
  }
}

using Changes = std::vector<std::string>;
INSTANTIATE_TEST_SUITE_P(
    Settings, EachTranslator,
    ::testing::Values(Changes{},
                      Changes{"pre_norm=true", "positions=rotary", "attention_dropout=0.2"},
                      Changes{"positions=learned", "key_width=3", "value_width=5", "smoothing=0"},
                      Changes{"mdha=true", "squared_relu=true", "shared_qk=true",
                              "custom_norm=true"},
                      Changes{"encoder_layers=s f f", "decoder_layers=c s f c", "positions=none"}));

TEST(Encoder, TheProbeFindsPaddingThatIsNotMasked) {
  const auto leak = [](const std::string& body) {
    const Architecture architecture = with_definitions(small_translator(), body);
    return probe_architecture(architecture, 13, 11, make_cpu_backend({1})).from_padding;
  };
  EXPECT_GT(leak("fn attend_to_source(x) = mix(softmax(scores(x, encoded)), encoded)"), 0.01);
  EXPECT_EQ(leak("fn attend_to_source(x) = mix(softmax(mask(scores(x, encoded), keys = encoded)), "
                 "encoded)"),
            0);
  EXPECT_EQ(leak("encoded = encoder + shift(encoder, -2)"), 0);
  EXPECT_THAT(refusal_of([&] { leak("final = decoder + encoded"); }), HasSubstr("source 11"));
}

TEST(Encoder, HasThePapersSizesAndSchedule) {
  const auto millions = [](const std::string& preset, const Changes& settings) {
    return static_cast<double>(parameter_count(sized(preset, settings), {37'000, 8})) / 1e6;
  };
  const double base = millions("transformer-base", {});
  EXPECT_NEAR(base, 65, 2.1);
  EXPECT_NEAR(millions("transformer-big", {}), 213, 2);
  for (const auto& [settings, change] : {std::pair{Changes{"heads=1"}, 0},
                                         {{"heads=32"}, 0},
                                         {{"key_width=16"}, -7},
                                         {{"key_width=32"}, -5},
                                         {{"depth=2"}, -29},
                                         {{"depth=8"}, 15},
                                         {{"width=256"}, -37},
                                         {{"hidden=1024"}, -12},
                                         {{"hidden=4096"}, 25}})
    EXPECT_NEAR(millions("transformer-base", settings) - base, change, 1) << settings[0];

  const Recipe recipe = recipe_of(load_architecture("transformer-base"), {100, 8});
  for (const int64_t step : {1, 4000, 100'000}) {
    const auto n = static_cast<double>(step);
    EXPECT_NEAR(learning_rate_at(recipe, step - 1, (n - 1) / 1e5, n / 1e5),
                std::min(1 / std::sqrt(n), n * std::pow(4000, -1.5)) / std::sqrt(512), 1e-12);
  }
}

TEST(Encoder, PrimersChangesApplyToEitherStack) {
  const auto taps_in = [](const std::string& stacks, const std::string& stack) {
    const Architecture architecture = small_translator({"mdha=true", "changed_stacks=" + stacks});
    return std::ranges::count_if(parameters_of(lower(architecture, {13, 4}, Mode::training)),
                                 [&](const Input& one) {
                                   return one.name.starts_with(stack) && one.name.ends_with("tap0");
                                 });
  };
  EXPECT_EQ(taps_in("both", ""), 12);
  for (const char* stack : {"encoder", "decoder"}) {
    EXPECT_EQ(taps_in(stack, stack), 6);
    EXPECT_EQ(taps_in(stack, ""), 6);
  }
}

// Four tokens, of which 0 is the end, and random weights.
class ToyTranslator : public ::testing::Test {
 protected:
  static constexpr int64_t kVocab = 4;
  static constexpr int64_t kLimit = 5;

  ToyTranslator() {
    const Graph graph = lower(architecture_, sizes(1), Mode::inference);
    initialise_with_noise(workspace_, parameters_of(graph), 3);
    full_ = workspace_.load(make_plan(keep_output(graph, kLossOutput, false)));
  }

  static Sizes sizes(int64_t rows) { return {kVocab, kLimit, rows, 0, 1, 4}; }

  // By a full pass, with no cache.
  double log_probability(const std::vector<TokenId>& source, std::vector<TokenId> output) {
    output.push_back(0);
    Batch batch(1, kLimit, 4);
    fill_pairs({{source, output}}, std::array<int64_t, 1>{}, {}, batch);
    write_batch(full_, batch);
    full_.run();
    std::array<float, kLimit> losses{};
    full_.read(kLossOutput, losses);
    return -std::accumulate(losses.begin(), losses.end(), 0.0);
  }

  std::vector<std::vector<Hypothesis>> search(const BeamOptions& options, int64_t seats = 3) {
    PairRows rows(architecture_, sizes(seats * options.width), workspace_);
    return rows.search(sources_, std::vector(sources_.size(), Constraint{0, kLimit}), options);
  }

  Architecture architecture_ = small_translator({"mdha=true"});
  Workspace workspace_{make_cpu_backend({2})};
  Program full_;
  std::vector<std::vector<TokenId>> sources_ = {{1, 2, 3, 0}, {3, 0}, {2, 2, 0}};
};

TEST_F(ToyTranslator, AWideBeamEqualsExhaustiveSearch) {
  std::vector<std::vector<TokenId>> outputs = {{}};
  for (size_t i = 0; outputs[i].size() + 1 < kLimit; ++i) {
    for (TokenId token = 1; token < kVocab; ++token) {
      outputs.push_back(outputs[i]);
      outputs.back().push_back(token);
    }
  }
  for (const double alpha : {0.0, 0.6, 4.0}) {
    const auto found = search({.width = 162, .alpha = alpha, .best = 10});
    for (size_t line = 0; line < sources_.size(); ++line) {
      std::map<double, std::vector<TokenId>, std::greater<>> ranked;
      for (const auto& output : outputs) {
        const double penalty = std::pow((6.0 + static_cast<double>(output.size())) / 6, alpha);
        ranked[log_probability(sources_[line], output) / penalty] = output;
      }
      ASSERT_EQ(found[line].size(), 10);
      auto expected = ranked.begin();
      for (const Hypothesis& hypothesis : found[line]) {
        EXPECT_EQ(hypothesis.tokens, expected->second) << alpha;
        EXPECT_NEAR(hypothesis.score, expected++->first, 1e-4);
      }
    }
  }
}

TEST_F(ToyTranslator, ANarrowBeamsCachesFollowItsHypotheses) {
  int checked = 0;
  for (const int width : {2, 3, 5}) {
    const auto found = search({.width = width, .alpha = 4, .best = width});
    for (size_t line = 0; line < sources_.size(); ++line) {
      for (const Hypothesis& hypothesis : found[line]) {
        if (!hypothesis.ended) continue;
        EXPECT_NEAR(hypothesis.log_probability, log_probability(sources_[line], hypothesis.tokens),
                    1e-4);
        checked += hypothesis.tokens.size() > 2 ? 1 : 0;
      }
    }
  }
  EXPECT_GT(checked, 5);
}

TEST_F(ToyTranslator, ASourceThatWaitsForASeatGetsTheSameResults) {
  sources_.insert(sources_.end(), {{1, 0}, {3, 1, 1, 0}, {2, 0}, {0}});
  const BeamOptions options{.width = 3, .alpha = 4, .best = 3};
  const auto expected = search(options, std::ssize(sources_));
  for (const int64_t seats : {1, 2, 4}) {
    const auto found = search(options, seats);
    for (size_t line = 0; line < sources_.size(); ++line) {
      ASSERT_EQ(found[line].size(), 3);
      for (size_t i = 0; i < 3; ++i) {
        EXPECT_EQ(found[line][i].tokens, expected[line][i].tokens) << seats << " " << line;
        EXPECT_NEAR(found[line][i].score, expected[line][i].score, 1e-4);
      }
    }
  }
}

}  // namespace
}  // namespace headway::testing
