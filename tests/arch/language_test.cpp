// The architecture language: what it means, and what it says when a file is wrong.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "arch/lower.h"
#include "arch/outline.h"
#include "compile/decoding_step.h"
#include "compile/recognise.h"
#include "helpers/files.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsSupersetOf;
using ::testing::StartsWith;

constexpr Sizes kSizes{50, 12, 2};

Graph graph_of(const std::string& text) {
  return lower(parse_architecture(text, "my.arch"), kSizes, Mode::training);
}

std::string error_in(const std::string& text) {
  return refusal_of([&] {
    derive_decoding_step(lower(parse_architecture(text, "my.arch"), kSizes, Mode::inference), 1);
  });
}

double value_of(const std::string& expression) {
  const Architecture written = parse_architecture("train.lr = " + expression, "my.arch");
  const double value = settings_of(written, kSizes).numbers.at("train.lr");
  EXPECT_EQ(
      settings_of(parse_architecture(to_string(written), "printed"), kSizes).numbers.at("train.lr"),
      value)
      << to_string(written);
  return value;
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST(Language, OperatorsBindAsInMathematicsAndSurvivePrinting) {
  const std::map<std::string, double> expected = {{"1 + 2 * 3", 7},
                                                  {"(1 + 2) * 3", 9},
                                                  {"10 - (4 - 3)", 9},
                                                  {"10 - 4 - 3", 3},
                                                  {"2 ^ 3 ^ 2", 512},
                                                  {"(2 ^ 3) ^ 2", 64},
                                                  {"-2 ^ 2", -4},
                                                  {"(-2) ^ 2", 4},
                                                  {"4 ^ -0.5 * 6", 3},
                                                  {"-7 % 3", 2},
                                                  {"1 < 2 and not 3 <= 2", 1},
                                                  {"0 or 2 != 2", 0},
                                                  {"(not 1) + 1", 1},
                                                  {"3 >= 3 and 4 > 3", 1},
                                                  {"(if vocab == 50 then 1 else 2) + 10", 11},
                                                  {"max(floor(2.5), .5e1)", 5},
                                                  {"if false\n then 1\n else\n 2", 2},
                                                  {"1 +\n 2", 3},
                                                  {"min(1, # one\n 2)", 1},
                                                  {"{\n a = 2\n a = a * a\n a + 1\n}", 5}};
  for (const auto& [expression, value] : expected)
    EXPECT_EQ(value_of(expression), value) << expression;
}

TEST(Language, ErrorsGiveThePlaceAndTheFix) {
  // clang-format off
  const std::vector<std::array<std::string, 3>> cases = {
      {"width = = 3",                       "2:9",  "expected a value"},
      {"width = 3 4",                       "2:11", "an operator or the end of the line"},
      {"width = (3",                        "2:9",  "never closed"},
      {"# wider\rwidth = 3",                "2:1",  "end lines with LF"},
      {"width = 3;",                        "2:10", "remove it"},
      {"width = 2 ** 3",                    "2:11", "'^'"},
      {"width = 1e999",                     "2:9",  "out of range"},
      {"width = “3”",                       "2:9",  "plain ASCII"},
      {"activate(x) = x",                   "2:1",  "write 'fn activate(...)'"},
      {"fn activate(x) {\n  y = x\n}",      "3:3",  "end with its result"},
      {"fn activate(x) {\n  relu(x)\n x\n}", "3:3", "give it a name"},
      {"fn activate(x) {\n  x\n",           "2:16", "add '}'"},
      {"fn activate(x, x) = x",             "2:13", "rename one"},
      {"fn activate(x) = rleu(x)",          "2:18", "did you mean 'relu'?"},
      {"fn unused(x) = nothing_like_it",    "2:16", "define it"},
      {"fn activate(x) = relu(x, x)",       "2:18", "relu(x) cannot take 2"},
      {"fn activate(x) = linear(x)",        "2:18", "needs a value for 'outputs'"},
      {"fn activate(x) = sum(y = x)",       "2:18", "no parameter 'y'"},
      {"fn g(x) = g(x)\nactivate = g",       "2:11", "calls itself"},
      {"fn activate(x) = x + relu",         "2:20", "a function"},
      {"fn activate(x) = width(x)",         "2:18", "cannot be called"},
      {"fn activate(x) = x + param([7])",   "2:20", "do not match"},
      {"fn activate(x) = if x then x else 0", "2:18", "use 'where'"},
      {"fn activate(x) = linear(x, 0.5)",   "2:18", "whole number"},
      {"wide = wide + 1\nwidth = wide",      "2:8",  "in terms of itself"},
      {"width = width@1",                   "2:9",  "'width@1' is not defined"},
      {"width = 1\nwidth = 2",              "3:1",  "already defined on line 2"},
      {"width = layer",                     "2:9",  "only inside a block"},
      {"vocab = 3",                         "2:1",  "choose another name"},
      {"train.speed = 3",                   "2:1",  "train.lr"},
      {"layers = (s x)*2",                  "2:13", "'x' is not defined"},
      {"layers = s*2000",                   "2:10", "at most 1024"},
      {"logits = final",                    "2:1",  "'vocab' channels"},
      {"extends gpt2",                      "2:1",  "once"},
      {"language 2",                        "2:10", "newer Headway"},
      {"fn activate(x) = x * update(embedding, 0)", "2:22", "rate = 0"},
      {"fn activate(x) = x * update(param([1], rate = 0), group_mean(mean(x), 999))", "2:22", "shape"},
      {"fn activate(x) = x + group_mean(x, 12)", "2:22", "future"},
      {"fn activate(x) = without_memory(shift(with_memory(x, 3), 1))", "2:18", "each token alone"},
      {"depth = { require(width < 9, \"too wide\")\n 1 }", "2:11", "too wide"},
  };
  // clang-format on
  for (const auto& [text, place, fix] : cases) {
    EXPECT_THAT(error_in("extends vanilla\n" + text),
                AllOf(StartsWith("my.arch:" + place + ": "), HasSubstr(fix)))
        << text;
  }
  EXPECT_THAT(error_in("extends vanila"), HasSubstr("did you mean 'vanilla'?"));
  EXPECT_THAT(error_in(""), HasSubstr("does not define 'logits'"));
}

TEST(Language, ALeakFromTheFutureIsRefusedAtItsLine) {
  for (const std::string leak :
       {"shift(x, -1)", "shift(shift(x, -1), 1)", "attention(x, x, x, causal = false)",
        "mix(softmax(scores(x, x)), x)", "mix(mask(softmax(scores(x, x)), 0), x)",
        "mix(mask(scores(x, x), 0) + 1, x)", "mix(exp(mask(scores(x, x), 0)), x)",
        "mix(mask(scores(x, x), 0) * scores(x, x), x)", "x + mean(scores(x, x))",
        "mix(param([context]) + 0 * mean(x), x)", "x + take(scores(x, x), 3)", "lookup(x, tokens)",
        "x + mean(slice(scores(x, x), 1, 2))"}) {
    EXPECT_THAT(error_in("extends vanilla\n\nfn activate(x) = " + leak),
                AllOf(StartsWith("my.arch:3:"), ::testing::ContainsRegex("future|later step")))
        << leak;
  }
  EXPECT_THAT(error_in("extends vanilla\nfn embed(ids) = lookup(embedding, targets)"),
              HasSubstr("'targets'"));
}

TEST(Language, CausalSpellingsOfAttentionPass) {
  for (const std::string mixer :
       {"mix(softmax(mask(scores(x, x))), x)", "mix(relu(mask(scores(x, x), 0)), x)",
        "mix(mask(exp(scores(x, x)), 0) / sum(mask(exp(scores(x, x)), 0)), x)"}) {
    EXPECT_EQ(error_in("extends vanilla\nfn activate(x) = " + mixer), "(nothing was refused)")
        << mixer;
  }
}

TEST(Language, AttentionWrittenOutGetsTheTunedKernel) {
  const Graph graph = graph_of(
      "extends vanilla\nlayers = f\nfn activate(x) = mix(softmax(mask(scores(x, x) / 4)), x)");
  EXPECT_EQ(count_nodes(recognise_composites(graph), Op::attention), 1);
}

TEST(Language, SizeAndNestingAreLimited) {
  EXPECT_THAT(error_in("a = " + repeated("(", 50000) + "1" + repeated(")", 50000)),
              HasSubstr("nested more than 64"));
  EXPECT_THAT(error_in("a = 1" + repeated(" + 1", 50000)), HasSubstr("nested more than 64"));
  EXPECT_THAT(error_in("a = " + repeated("-", 50000) + "1"), HasSubstr("nested more than 64"));
  EXPECT_THAT(error_in("layers = " + repeated("(", 50000) + "s" + repeated(")", 50000)),
              HasSubstr("nested more than 64"));

  std::string chain = "logits = a0\n";
  std::string doubling = "logits = g0(1)\nfn g40(x) = x\n";
  for (int i = 0; i < 1000; ++i) chain += fmt::format("a{} = a{}\n", i, i + 1);
  for (int i = 0; i < 40; ++i) doubling += fmt::format("fn g{0}(x) = g{1}(g{1}(x))\n", i, i + 1);
  EXPECT_THAT(error_in(chain + "a1000 = 1"), HasSubstr("nest more than 400"));
  EXPECT_THAT(error_in(doubling), HasSubstr("too large to build"));
}

TEST(Language, TheHashIgnoresNamesButNotStructure) {
  const auto hash = [](const std::string& text) {
    return structural_hash(graph_of("extends vanilla\n" + text));
  };
  EXPECT_EQ(hash(""), hash("fn feed_forward(z) = dense(activate(dense(z * 1, hidden)), width)"));
  EXPECT_EQ(hash(""), hash("layers = sf*2 s f s f"));
  EXPECT_NE(hash(""), hash("layers = (f s)*4"));
  EXPECT_NE(hash(""), hash("fn activate(x) = max(x, 0.1)"));
}

TEST(Language, ParametersAreNamedAfterTheirBindingsAndSharedValuesExistOnce) {
  std::vector<std::string> names;
  for (const Input& input : parameters_of(graph_of("extends primer-ez")))
    names.push_back(input.name);
  EXPECT_THAT(names, IsSupersetOf({"embedding", "blocks.0.q.weight", "blocks.6.v.tap2",
                                   "blocks.7.down.bias", "final.gain"}));
  EXPECT_EQ(std::ranges::count_if(
                names,
                [](const std::string& name) { return name.find("position") != std::string::npos; }),
            1);
}

TEST(Language, SettingsReplaceNumbersFunctionsAndPatterns) {
  Architecture architecture = load_architecture("vanilla");
  for (const char* setting : {"width=32", "activate=gelu", "layers=(s f f)*2"})
    apply_setting(architecture, setting);
  EXPECT_EQ(structural_hash(lower(architecture, kSizes, Mode::training)),
            structural_hash(graph_of(
                "extends vanilla\nwidth = 32\nfn activate(x) = gelu(x)\nlayers = sffsff")));
  EXPECT_EQ(settings_of(architecture, kSizes).numbers.at("hidden"), 128);

  const auto error_of = [](const std::string& setting) {
    return refusal_of([&] {
      Architecture changed = load_architecture("vanilla");
      apply_setting(changed, setting);
      lower(changed, kSizes, Mode::training);
    });
  };
  EXPECT_THAT(error_of("widht=3"), HasSubstr("did you mean 'width'?"));
  EXPECT_THAT(error_of("width"), HasSubstr("name=value"));
  EXPECT_THAT(error_of("width=wide"), HasSubstr("--set width=wide"));
  EXPECT_THAT(error_of("heads=3"), HasSubstr("128 channels cannot be split into 3 heads"));
  EXPECT_THAT(error_of("dropout=1"), HasSubstr("below 1"));
  EXPECT_THAT(error_of("depth=-1"), HasSubstr("'depth' must be a whole number"));
}

Architecture vanilla_with(const std::string& text) {
  return parse_architecture("extends vanilla\n" + text, "my.arch");
}

std::set<std::string> parameter_names(const Architecture& architecture) {
  std::set<std::string> names;
  for (const Input& input : parameters_of(lower(architecture, kSizes, Mode::training)))
    names.insert(input.name);
  return names;
}

void expect_same_model(const Architecture& one, const Architecture& other) {
  for (const Mode mode : {Mode::training, Mode::inference}) {
    EXPECT_EQ(structural_hash(lower(one, kSizes, mode)),
              structural_hash(lower(other, kSizes, mode)));
  }
  EXPECT_EQ(parameter_names(one), parameter_names(other));
}

Architecture reparsed(const Architecture& architecture) {
  return parse_architecture(to_string(architecture), "printed");
}

TEST(Language, ADefinitionsOwnNameMeansTheOneThatItReplaces) {
  const std::map<std::string, std::string> spelt_out = {
      {"hidden = 2 * hidden", "hidden = 1024"},
      {"layers = layers f", "layers = (s f)*4 f"},
      {"fn attend(x) = 0.5 * attend(x)", "fn s(x) = x + 0.5 * attend(norm(x))"},
      {"fn attend(x, heads = 2) {\n y = attend(x, heads, 0)\n y\n}",
       "fn s(x) = x + attend(norm(x), 2, 0)"},
      {"fn norm(x, old = norm) = 2 * old(x)", "fn plain_norm(x) = 2 * layer_norm(x)"},
      {"fn activate(activate) = tanh(activate)", "activate = tanh"},
      {"hidden = {\n hidden = hidden / 2\n hidden + 1\n}", "hidden = 257"},
      {"fn tanh(x) = tanh(2 * x)\nactivate = tanh", "fn activate(x) = tanh(2 * x)"}};
  for (const auto& [text, plain] : spelt_out) {
    SCOPED_TRACE(text);
    const Architecture architecture = vanilla_with(text);
    EXPECT_THAT(architecture.warnings, ElementsAre());
    expect_same_model(architecture, vanilla_with(plain));
    expect_same_model(reparsed(architecture), architecture);
    EXPECT_EQ(to_string(reparsed(architecture)), to_string(architecture));
  }
  EXPECT_THAT(vanilla_with("fn atend(x) = 0.5 * atend(x)").warnings,
              ElementsAre(HasSubstr("did you mean 'attend'?")));
}

TEST(Language, ASettingCanUseTheValueThatItReplacesAndCountsOnce) {
  const Architecture doubled = with_settings(
      reparsed(vanilla_with("hidden = 2 * hidden")),
      {"hidden=2*hidden", "hidden=2*hidden", "hidden=hidden+1", "train.lr=train.lr/2"});
  const auto numbers = settings_of(reparsed(doubled), kSizes).numbers;
  EXPECT_EQ(numbers.at("hidden"), 2049);
  EXPECT_EQ(numbers.at("train.lr"), 0.5 / 128 / 2);
}

TEST(Language, WhatIsReplacedKeepsTheNamesOfItsParameters) {
  Architecture architecture = vanilla_with(
      "embedding = param([1]) * embedding\nfinal = rms_norm(final)\n"
      "fn plain_norm(x) = plain_norm(linear(x, channels(x), biased = true))\nlayers = f");
  apply_setting(architecture, "embedding=param([1])+embedding");
  std::set<std::string> names = parameter_names(vanilla_with("layers = f"));
  names.insert({"embedding.v2", "embedding.v3", "final.v2.gain", "final.v2.weight", "final.v2.bias",
                "blocks.0.v2.weight", "blocks.0.v2.bias"});
  EXPECT_EQ(parameter_names(architecture), names);
  const Graph graph = lower(architecture, kSizes, Mode::training);
  EXPECT_EQ(std::ranges::find(graph.inputs(), "embedding", &Input::name)->shape.size(), 50 * 128);
}

TEST(Language, AnOutlineIsTheSameModelWithNothingUnused) {
  for (const Preset& preset : list_presets()) {
    SCOPED_TRACE(preset.name);
    const Architecture whole = load_architecture(preset.name);
    const Architecture shown = reparsed(outline(whole));
    const Sizes sizes{30'000, 12, 2};
    EXPECT_EQ(structural_hash(lower(shown, sizes, Mode::training)),
              structural_hash(lower(whole, sizes, Mode::training)));
    EXPECT_THAT(settings_of(whole, sizes).numbers, IsSupersetOf(settings_of(shown, sizes).numbers));
    EXPECT_EQ(to_string(outline(reparsed(whole))), to_string(shown));
  }
  const Architecture shown =
      outline(vanilla_with("activate = tanh\nlogits = matmul(blocks, param([width, vocab]))"));
  for (const char* unused : {"gelu", "relu", "primer_norm", "rotate", "custom_norm", "ngram_rows"})
    EXPECT_FALSE(shown.find(unused));
  EXPECT_LT(shown.find("final"), shown.find("attend"));
  EXPECT_LT(shown.find("attend"), shown.find("linear"));
  EXPECT_TRUE(shown.find("final") && shown.find("train.optimizer"));
  EXPECT_THAT(to_string(shown), HasSubstr("#   custom_norm = false\n"));
}

TEST(Language, TheSettingsThatAnOutlineKeepsStillWork) {
  const Architecture whole = vanilla_with(
      "fn activate(x) = if width > 64 then relu(x) else if vocab > 9 then gelu(x) else x\n"
      "fn plain_norm(x, gated = true) = if gated then layer_norm(x) else x");
  const std::vector<std::string> settings = {"width=32", "mdha=true", "train.optimizer=lamb"};
  expect_same_model(with_settings(reparsed(outline(whole)), settings),
                    with_settings(whole, settings));
}

using ArchitectureFiles = FolderTest;

TEST_F(ArchitectureFiles, EachLevelCanUseWhatItReplaces) {
  write("a.arch", "extends vanilla\nhidden = 2 * hidden\nfn attend(x) = 3 * attend(x)");
  write("part.arch", "hidden = hidden + 1");
  const Architecture architecture = load_architecture(write(
      "b.arch",
      "extends \"a.arch\", \"part.arch\"\nhidden = 2 * hidden\nfn attend(x) = tanh(attend(x))"));
  expect_same_model(reparsed(architecture),
                    vanilla_with("hidden = 2050\nfn s(x) = x + tanh(3 * attend(norm(x)))"));
}

TEST_F(ArchitectureFiles, ExtendOneAnotherByRelativePath) {
  write("base/wide.arch", "\uFEFFextends vanilla\r\nwidth = 256\r\n");
  const Architecture architecture =
      load_architecture(write("mine.arch", "extends \"base/wide.arch\"\nfn activte(x) = x"));
  EXPECT_EQ(settings_of(architecture, kSizes).numbers.at("width"), 256);
  EXPECT_THAT(architecture.warnings, ElementsAre(AllOf(HasSubstr("mine.arch:2:4"),
                                                       HasSubstr("did you mean 'activate'?"))));
}

TEST_F(ArchitectureFiles, CyclesAndHugeFilesAreRefused) {
  EXPECT_THAT(refusal_of([&] { load_architecture(write("a.arch", "extends \"a.arch\"")); }),
              HasSubstr("extend itself"));
  EXPECT_THAT(refusal_of([&] { load_architecture(write("b.arch", std::string(300'000, '#'))); }),
              HasSubstr("limit of 262144 bytes"));
  EXPECT_THAT(refusal_of([&] { load_architecture("gpt-2"); }), HasSubstr("did you mean 'gpt2'?"));
}

}  // namespace
}  // namespace headway::testing
