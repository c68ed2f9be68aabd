// Whole architectures, the presets and seeded random ones, on every path.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "compile/recognise.h"
#include "decode/probe.h"
#include "graph/noise.h"
#include "helpers/architectures.h"
#include "helpers/files.h"
#include "helpers/graphs.h"
#include "model/weights.h"

namespace headway::testing {
namespace {

void expect_every_path_agrees(const Architecture& architecture, const Sizes& sizes,
                              double tolerance) {
  Graph graph = lower(architecture, sizes, Mode::training);
  expect_cpu_matches_reference(graph, inputs_for(graph, sizes.vocab), kLossOutput, tolerance);

  const Probe probe =
      probe_architecture(architecture, sizes.vocab, sizes.context, make_cpu_backend({2}));
  EXPECT_EQ(probe.from_later_tokens, 0);
  EXPECT_EQ(probe.from_other_rows, 0);
  EXPECT_LT(probe.from_caching, tolerance);

  const Architecture reparsed = parse_architecture(to_string(architecture), "printed");
  EXPECT_EQ(structural_hash(lower(reparsed, sizes, Mode::training)), structural_hash(graph));
  EXPECT_EQ(to_string(reparsed), to_string(architecture));
}

Architecture small(const std::string& preset, const std::vector<std::string>& settings) {
  return with_settings(sized(preset, {"ngram_rows=53"}), settings);
}

class EachPreset : public ::testing::TestWithParam<std::string> {};

TEST_P(EachPreset, AgreesOnEveryPath) {
  expect_every_path_agrees(
      small(GetParam(), {"width=30", "heads=3", "depth=2", "hidden=39", "dropout=0.2"}),
      {29, 51, 2}, 5e-5);
}

TEST_P(EachPreset, AgreesAtTheSmallestSizes) {
  expect_every_path_agrees(small(GetParam(), {"width=6", "heads=3", "depth=1", "hidden=1"}),
                           {2, 1, 1}, 5e-5);
}

TEST_P(EachPreset, DecodesExactlyOnTheReference) {
  const Architecture architecture = small(GetParam(), {"width=8", "depth=2"});
  EXPECT_LT(probe_architecture(architecture, 11, 30, make_reference_backend()).from_caching, 1e-7);
}

TEST_P(EachPreset, UsesTheTunedKernels) {
  const Graph graph =
      recognise_composites(lower(sized(GetParam(), {"dropout=0.1"}), {300, 16, 2}, Mode::training));
  EXPECT_GT(count_nodes(graph, Op::attention), 0);
  EXPECT_EQ(count_nodes(graph, Op::scores), 0);
  EXPECT_EQ(count_nodes(graph, Op::head_loss), 1);
}

INSTANTIATE_TEST_SUITE_P(Presets, EachPreset, every_preset(), test_name);

TEST(GroupedQueries, AgreeOnEveryPathAndUseTheTunedKernel) {
  const Architecture architecture = sized("qwen3", {"width=24", "heads=6", "key_heads=2", "depth=2",
                                                    "dropout=0.2", "window=5", "unwindowed=1"});
  expect_every_path_agrees(architecture, {29, 30, 2}, 5e-5);
  EXPECT_EQ(count_nodes(recognise_composites(lower(architecture, {29, 30, 2}, Mode::training)),
                        Op::scores),
            0);
  EXPECT_THAT(refusal_of([&] {
                lower(with_settings(architecture, {"key_heads=4"}), {29, 30}, Mode::training);
              }),
              HasSubstr("cannot share 4 heads"));
}

class EachVariant : public ::testing::TestWithParam<std::vector<std::string>> {};

TEST_P(EachVariant, AgreesOnEveryPath) {
  const Architecture base = small(GetParam()[0], {"width=12", "heads=2", "depth=2", "dropout=0.1"});
  expect_every_path_agrees(with_settings(base, {GetParam().begin() + 1, GetParam().end()}),
                           {29, 13, 2}, 5e-5);
}

INSTANTIATE_TEST_SUITE_P(Settings, EachVariant,
                         ::testing::ValuesIn(std::vector<std::vector<std::string>>{
                             {"primer", "positions=rotary"},
                             {"vanilla", "positions=xl"},
                             {"vanilla", "positions=sinusoidal"},
                             {"vanilla", "positions=learned"},
                             {"gpt2", "ngrams=latent", "ngram_width=0"},
                             {"switch", "ngrams=raw", "gated=true", "group=13"},
                             {"par", "ngrams=latent", "memory=5", "pre_norm=false"},
                             {"transformer-xl", "memory=20", "eval_memory=17", "same_length=true",
                              "clamp=6", "attention_dropout=0.2"},
                             {"transformer-xl", "adaptive=true", "band_divisor=2"},
                             {"transformer-xl", "adaptive=true", "cut2=100", "memory=0"}}));

// A block of random statements. Each keeps the width and stays within a sane range.
std::string random_program(uint64_t seed) {
  static const std::vector<std::string> forms = {
      "{a} + {b}",
      "{a} - {b} * 0.5",
      "tanh({a} * {b})",
      "{a} / (1 + square({b}))",
      "max({a}, {b} + 0.01)",
      "min({a}, 0.25)",
      "sigmoid({a}) * {b}",
      "gelu({a})",
      "sin({a}) + cos({b})",
      "sqrt(abs({a}) + 0.1)",
      "log(1 + square({a}))",
      "exp(-abs({a}))",
      "{a} - mean({b})",
      "{a} * tanh(row_max({b}))",
      "softmax({a}) * 3",
      "layer_norm({a}, 0.1)",
      "rms_norm({a}, 0.1) + mean({b} * {a}) / 8",
      "shift({a}, {n})",
      "shift(mean({a}), 1) + {b}",
      "dconv({a}, {n})",
      "linear({a}, width, biased = true)",
      "linear(relu(linear({a}, {n} * 9)), width)",
      "{a} * param([width], mean = 1) + param([1])",
      "slice({a}, {n}, width) + slice({b}, -1, width)",
      "slice(concat(mean({a}), {b}), 0, width)",
      "drop({a}, 0.3)",
      "{a} + sin(position() * (range(width) + 1) / 8)",
      "where({a} < {b} - 0.01, {a}, -{b})",
      "{a} + lookup(param([vocab, width], std = 1), shift(tokens, {n}))",
      "{a} * (position() % {n})",
      "merge_heads(softmax(split_heads({a}, heads)))",
      "merge_heads(matmul(split_heads({a}, heads), param([heads, d, d], std = 0.4)))",
      "merge_heads(dconv(split_heads({a}, heads), 2))",
      "attention({a}, {b}, {a}, scale = 0.2, window = {n})",
      "merge_heads(attention(cut({a}), cut({b}), cut({b}), 0.3, position_bias, 0.2))",
      "scan(sigmoid({b}), {a}) / 2",
      "attention({a}, shift(with_memory({b}, {n}), 1), tanh(with_memory({a}, {n})), 0.2)",
      "mix(mask(tanh(scores({a}, {b}) / width), 0), {b}) / 4",
      "mix(square(softmax(mask(scores({a}, {b}) / width))), {a})",
      "mix(shift(mask(sigmoid(scores({a}, {b}) / width), 0), 1) * fifths({b}), {a})",
      "linear(mask(tanh(scores({a}, {b}) / width), 0), width)"};
  uint64_t draws = 0;
  const auto below = [&](uint64_t count) { return fold_in(seed, draws++) % count; };
  std::string text = fmt::format("extends vanilla\nheads = {}\n", 1 + below(3));
  text += "d = width / heads\nfn cut(x) = split_heads(x, heads)\n";
  text += "fn fifths(x) = mask(scores(x, x) * 0 + 0.2, 0)\n";
  text += fmt::format("width = heads * {}\nlayers = f*2\nfn feed_forward(v0) {{\n", 3 + below(11));
  const uint64_t count = 3 + below(10);
  for (uint64_t i = 1; i <= count; ++i) {
    const std::string latest = fmt::format("v{}", i - 1);
    const std::string any = fmt::format("v{}", below(i));
    const uint64_t number = 1 + below(4);
    const std::string form =
        replace_all(replace_all(forms[below(forms.size())], "{a}", latest), "{b}", any);
    text += fmt::format("  v{} = {}\n", i, replace_all(form, "{n}", std::to_string(number)));
  }
  return text + fmt::format("  v{} + v{}\n}}\n", count, below(count));
}

class RandomPrograms : public ::testing::TestWithParam<int> {};

TEST_P(RandomPrograms, AgreeOnEveryPath) {
  for (int seed = GetParam(); seed < GetParam() + 10 && !HasFailure(); ++seed) {
    const std::string text = random_program(seed);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, text));
    expect_every_path_agrees(parse_architecture(text, "random"),
                             {13, 2 + seed * 7 % 29, 1 + seed % 3}, 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomPrograms, ::testing::Range(0, 120, 10));

TEST(Probe, NoticesLeaksThatWereNeverChecked) {
  const auto probe = [](int axis) {
    Graph graph;
    const Tensor tokens =
        graph.input({kTokensInput, InputKind::data, sequence_shape(2, 8), DType::int32});
    const Tensor x = gather(graph.input({"table", InputKind::parameter, matrix(5, 5)}), tokens);
    graph.set_output(kLogitsOutput, x + window(x, axis, 1, x.shape()[axis]));
    Workspace workspace(make_cpu_backend());
    initialise_with_noise(workspace, parameters_of(graph), 0);
    return probe_causality(graph, workspace);
  };
  EXPECT_GT(probe(kTime).from_later_tokens, 0.01);
  EXPECT_EQ(probe(kTime).from_other_rows, 0);
  EXPECT_GT(probe(kBatch).from_other_rows, 0.01);
}

}  // namespace
}  // namespace headway::testing
