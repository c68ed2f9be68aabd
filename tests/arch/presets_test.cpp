// The presets against the facts of their papers.
#include <gtest/gtest.h>

#include "graph/pair_hash.h"
#include "helpers/architectures.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

using ::testing::ElementsAre;

uint64_t hash_of(const std::string& preset, std::vector<std::string> settings) {
  settings.insert(settings.begin(), {"width=16", "heads=2"});
  return structural_hash(lower(sized(preset, settings), {40, 8}, Mode::training));
}

TEST(Presets, HaveThePapersSizes) {
  const auto millions = [](const std::string& name, const std::string& size,
                           int64_t vocab = 32128) {
    return static_cast<double>(parameter_count(sized(name, {"size=" + size}), {vocab, 512})) / 1e6;
  };
  EXPECT_EQ(parameter_count(sized("gpt2", {"width=768", "heads=12", "depth=12"}), {50257, 1024}),
            124'439'808);
  EXPECT_NEAR(millions("vanilla", "35m"), 35, 0.5);
  EXPECT_NEAR(millions("vanilla", "110m"), 110, 0.5);
  EXPECT_NEAR(millions("vanilla", "537m"), 537, 1);
  EXPECT_NEAR(millions("primer-ez", "110m") - millions("vanilla", "110m"), 12 * 9 * 768e-6, 1e-9);
  EXPECT_NEAR(millions("transformer++", "110m"), 110, 0.5);
  EXPECT_NEAR(millions("evolved-transformer", "35m"), 38, 1);
  EXPECT_NEAR(millions("evolved-transformer", "110m"), 110, 2);
  EXPECT_NEAR(millions("synthesizer", "110m"), 144, 1);
  EXPECT_NEAR(millions("transformer-xl", "base", 267735), 192, 0.5);
  EXPECT_NEAR(millions("sandwich", "base", 267735), 192, 0.5);
  EXPECT_NEAR(millions("par", "base", 267735), 200, 0.5);
  EXPECT_THAT(refusal_of([&] { millions("vanilla", "huge"); }), HasSubstr("small, 35m, 110m"));
}

TEST(Presets, TheBottleneckHasThePapersShape) {
  const Settings settings = settings_of(sized("primer", {"size=35m"}), {100, 8});
  EXPECT_EQ(settings.numbers.at("model_width"), 384);
  EXPECT_EQ(settings.numbers.at("hidden"), 4608);
}

TEST(Presets, PrimersChangesGoIntoVanillaAndComeOutOfPrimer) {
  std::vector<std::string> on;
  std::vector<std::string> off;
  for (const std::string change : {"squared_relu", "mdha", "shared_qk", "pre_post_norm",
                                   "custom_norm", "bottleneck", "spatial_gating"}) {
    EXPECT_NE(hash_of("vanilla", {on.emplace_back(change + "=true")}), hash_of("vanilla", {}))
        << change;
    EXPECT_NE(hash_of("primer", {off.emplace_back(change + "=false")}), hash_of("primer", {}))
        << change;
  }
  EXPECT_EQ(hash_of("vanilla", on), hash_of("primer", {}));
  EXPECT_EQ(hash_of("primer", off), hash_of("vanilla", {}));
  EXPECT_NE(hash_of("primer-ez", {"mdha_width=5"}), hash_of("primer-ez", {}));
  EXPECT_THAT(refusal_of([] { hash_of("vanilla", {"positions=rope"}); }), HasSubstr("rotary"));
}

TEST(Presets, PrimersSwitchesActOnTheBaselinesToo) {
  EXPECT_EQ(hash_of("gelu", {"squared_relu=true"}), hash_of("vanilla", {"squared_relu=true"}));
  EXPECT_EQ(hash_of("transformer++", {"custom_norm=true"}),
            hash_of("swiglu", {"custom_norm=true"}));
}

TEST(Presets, NGrammersSizeHasItsTables) {
  const Settings settings =
      settings_of(sized("geglu", {"size=ngrammer", "ngrams=latent"}), {32000, 8});
  EXPECT_EQ(settings.numbers.at("heads") * settings.numbers.at("ngram_width"), 128);
  EXPECT_EQ(settings.numbers.at("ngram_rows"), 196608);
}

TEST(Presets, HaveThePublishedPatterns) {
  const std::vector<std::array<std::string, 3>> published = {
      {"par", "base", "(sfff)*6 f*8"},          {"par", "large", "(sfff)*7 f*8"},
      {"par", "enwik8", "(sff)*5 f*9"},         {"sandwich", "base", "s*6 (sf)*10 f*6"},
      {"sandwich", "large", "s*6 (sf)*12 f*6"}, {"sandwich", "enwik8", "s*5 (sf)*7 f*5"},
      {"sandwich", "text8", "s*3 (sf)*9 f*3"}};
  for (const auto& [preset, size, pattern] : published) {
    EXPECT_EQ(hash_of(preset, {"size=" + size}),
              hash_of("transformer-xl", {"size=" + size, "layers=" + pattern}))
        << preset << " " << size;
  }
}

TEST(Presets, ParsRuleHoldsAtAnyDepth) {
  for (const int depth : {1, 2, 3, 4, 7, 12, 25}) {
    for (const int coefficient : {2, 3, 5, 100}) {
      const auto settings =
          settings_of(sized("par", {"depth=" + std::to_string(depth),
                                    "coefficient=" + std::to_string(coefficient)}),
                      {9, 4})
              .numbers;
      const double count = settings.at("attention_count");
      EXPECT_EQ(count, std::max(std::round(2.0 * depth / coefficient), 1.0));
      EXPECT_LE((count - 1) * settings.at("period") + 1, 4.0 * depth / 3)
          << depth << " " << coefficient;
    }
  }
}

TEST(Presets, DistanceBucketsAreT5s) {
  const Graph graph =
      lower(parse_architecture("extends basics, positions\nlogits = lookup(param([1, 1]), tokens) "
                               "+ take(distance_bucket(), 0)",
                               "b"),
            {1, 200}, Mode::inference);
  const std::vector<double> zeros(200);
  const NamedValues inputs = {{"logits", {0}}, {kTokensInput, zeros}, {kTargetsInput, zeros}};
  const std::vector<double> buckets = evaluate_reference(graph, inputs).at(kLogitsOutput);
  const std::map<int, double> expected = {{0, 0},   {15, 15}, {16, 16},  {18, 16},  {19, 17},
                                          {32, 21}, {64, 26}, {112, 30}, {113, 31}, {199, 31}};
  for (const auto& [distance, bucket] : expected) EXPECT_EQ(buckets[distance], bucket) << distance;
  expect_cpu_matches_reference(graph, inputs, "", 0);
}

TEST(NGrammer, HashesAsTheOfficialCodeDoes) {
  constexpr int64_t kRows = 196'608;
  EXPECT_THAT(hash_primes(kRows, 8),
              ElementsAre(196613, 196643, 196657, 196661, 196663, 196681, 196687, 196699));
  Example example;
  const Tensor ids = example.indices(sequence_shape(1, 4), {5, 1023, 0, 700});
  const Tensor rows = hash_pairs(ids, shift(ids, 1), 1024, kRows, 8);
  const auto of_head = [&](int head) {
    return example.evaluate(window(rows, kHead, head, 1) - head * kRows);
  };
  EXPECT_THAT(of_head(0), ElementsAre(6, 6144, 64488, 701));
  EXPECT_THAT(of_head(1), ElementsAre(12, 12288, 128676, 1402));
  EXPECT_THAT(of_head(7), ElementsAre(48, 49152, 119066, 5608));

  // 8 * 32000^2 is far beyond 32 bits.
  const PairHash raw{32000, kRows, hash_primes(kRows, 8)};
  EXPECT_EQ(raw.row(7, 31999, 31999) - 7 * kRows, 8'192'000'000 % 196699 % kRows);
  EXPECT_THAT(refusal_of([] { hash_primes(4, 8); }), HasSubstr("use more rows"));
}

TEST(Switch, CostsTheSameWhateverTheNumberOfExperts) {
  const auto flops = [](int experts) {
    return count_flops(
        lower(sized("switch", {"experts=" + std::to_string(experts)}), {100, 16}, Mode::training));
  };
  EXPECT_EQ(flops(64) - flops(2), 2 * 16 * 128 * 62) << "only the router grows";
}

}  // namespace
}  // namespace headway::testing
