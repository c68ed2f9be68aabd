// What the default recipe is made of: Muon and the sampled softmax.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "arch/lower.h"
#include "base/fail.h"
#include "compile/gradient.h"
#include "graph/noise.h"
#include "helpers/files.h"
#include "helpers/graphs.h"
#include "train/muon.h"
#include "train/optimizer.h"

namespace headway::testing {
namespace {

TEST(Muon, BringsEverySingularValueCloseToOne) {
  for (const Shape& shape : {matrix(6, 20), matrix(20, 6), matrix(7, 15, 3)}) {
    Example example;
    const Tensor x = example.weights(shape);
    const Tensor y = orthogonalise(x * 1e-4, 5);
    const Shape batch{{shape[1], shape[2], 1, shape[3]}};
    const Tensor rows = reshape(y, batch);
    const Tensor gram = shape[2] < shape[3] ? scores(rows, rows) : spread(rows, rows, Role::plain);
    // A quintic leaves them between 0.68 and 1.21, which bounds their squares and the rest.
    const std::vector<double> values = example.evaluate(gram);
    const auto side = static_cast<size_t>(gram.shape().width());
    for (size_t i = 0; i < values.size(); ++i)
      EXPECT_NEAR(values[i], i / side % side == i % side ? 0.96 : 0, 0.51) << i;
    EXPECT_GT(example.evaluate(sum_all(x * y))[0], 0) << "it still points downhill";
    example.graph.set_output("y", y);
    expect_cpu_matches_reference(example.graph, example.values, "", 1e-4);
  }
}

TEST(Muon, TakesTheBlocksMatricesAndLeavesTheRestToAdamW) {
  const Graph graph =
      lower(parse_architecture("extends gpt2\ndepth = 1\nwidth = 16\nout = "
                               "param([16, vocab])\nlogits = matmul(final, out) * 2",
                               "a"),
            {16, 8}, Mode::training);
  int matrices = 0;
  for (const Input& parameter :
       assign_optimizers(default_recipe("muon"), parameters_of(graph), hidden_matrices(graph))) {
    const bool hidden = parameter.name.starts_with("blocks") && parameter.rank == 2;
    EXPECT_EQ(parameter.optimizer, hidden ? "muon" : "adamw") << parameter.name;
    EXPECT_EQ(parameter.rate, hidden ? 1 : 0.2) << parameter.name;
    matrices += hidden ? 1 : 0;
  }
  EXPECT_EQ(matrices, 6);
}

// `logits` is whatever the test wants to see, for each token id.
std::vector<double> for_each_id(const std::string& value, int64_t vocab, int64_t samples) {
  const std::string text =
      fmt::format("extends basics, sampled\nsamples = {}\nid = range(vocab)\nlogits = tokens + {}",
                  samples, value);
  const Graph graph = lower(parse_architecture(text, "a"), {vocab, 1}, Mode::inference);
  return run_on(make_cpu_backend({1}), keep_output(graph, kLogitsOutput, false),
                {{kTokensInput, {0}}})
      .at(kLogitsOutput);
}

TEST(SampledSoftmax, ItsBandsShareOutTheVocabulary) {
  for (const auto& [vocab, samples] : {std::pair(4, 2), {769, 512}, {5000, 64}, {32768, 512}}) {
    const std::vector<double> bands = for_each_id("band_of(id)", vocab, samples);
    const std::vector<double> sizes = for_each_id("band_size(band_of(id))", vocab, samples);
    EXPECT_TRUE(std::ranges::is_sorted(bands));
    EXPECT_EQ(bands.back(), samples - 1);
    double shares = 0;
    for (const double size : sizes) shares += 1 / size;
    EXPECT_NEAR(shares, samples, 0.05) << "each band's tokens have one draw between them";
  }
}

// At the true distribution the expected gradient is zero, so that is where training settles.
TEST(SampledSoftmax, IsAtRestWhereTheWholeSoftmaxIs) {
  constexpr int64_t kVocab = 20;
  constexpr int kDraws = 3000;
  const Architecture architecture = parse_architecture(
      "extends basics, sampled\nsamples = 6\ntable = param([vocab, 1])\n"
      "fn prior(id) = -0.1 * id\nx = tokens + 1\nlogits = matmul(x, table, transposed = true)\n"
      "loss = sampled_loss(x, table, prior)",
      "a");
  Workspace workspace(make_cpu_backend({1}));
  Graph graph = workspace.tune(
      keep_output(lower(architecture, {kVocab, kVocab}, Mode::training), kLossOutput, false));
  ASSERT_EQ(count_nodes(graph, Op::head_loss), 1) << "the tuned kernel serves it";
  const Tensor loss = graph.tensor(graph.output(kLossOutput));
  const Tensor chance = graph.input({"chance", InputKind::data, loss.shape()});
  const Input table = parameters_of(graph).at(0);
  graph.set_output("gradient", differentiate(loss * chance, {graph.input(table)}).of[0]);
  Program program = workspace.load(make_plan(graph));

  // Each token is the target once, and weighs as much as it is likely.
  const std::vector<double> truth = random_values("truth", kVocab, -1.5, 1.5);
  std::vector<int32_t> targets(kVocab);
  std::iota(targets.begin(), targets.end(), 0);
  std::vector<float> chances(kVocab);
  for (const int32_t id : targets) chances[id] = static_cast<float>(std::exp(truth[id] - 0.1 * id));
  program.write(kTargetsInput, targets);
  program.write("chance", chances);
  const auto largest_mean_gradient = [&](const std::vector<float>& weights) {
    workspace.buffer(table).write(weights);
    std::vector<double> means(kVocab);
    std::vector<float> gradient(kVocab);
    for (int draw = 0; draw < kDraws; ++draw) {
      program.write(kNoiseKeyInput, noise_key(1, draw, 0));
      program.run();
      program.read("gradient", gradient);
      for (const int32_t id : targets) means[id] += gradient[id] / chances[id] / kDraws;
    }
    return std::max(std::ranges::max(means), -std::ranges::min(means));
  };
  std::vector<float> weights(truth.begin(), truth.end());
  EXPECT_LT(largest_mean_gradient(weights), 0.15);
  weights.back() += 1;
  EXPECT_GT(largest_mean_gradient(weights), 0.5);
}

TEST(Head, TakesTheTargetsOwnLogit) {
  Example example;
  const Tensor x = example.weights(activations(3, 201, 1, 6));
  const Shape rows = x.shape().with(kChannel, 1);
  const Tensor targets = example.random_indices(rows, -1, 37);
  const Tensor logits = linear(x, example.weights(matrix(37, 6)), true);
  for (const Tensor biased : {logits, logits + example.weights(matrix(1, 37))}) {
    Example copy = example;
    const auto own = [&](Tensor tensor) { return copy.graph.tensor(tensor.id); };
    expect_cpu_matches_reference(
        copy,
        cross_entropy(replace_target(own(biased), own(targets), copy.weights(rows)), own(targets)));
  }
}

}  // namespace
}  // namespace headway::testing
