// Miniatures of what translation, Transformer-XL, expert routing and beam search ask of the graph.
#include <gtest/gtest.h>

#include <array>

#include "compile/decoding_step.h"
#include "compile/recognise.h"
#include "graph/causality.h"
#include "helpers/files.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

constexpr int64_t kWidth = 4;

Tensor self_attention(Tensor queries, Tensor keys, Term first, Tensor last) {
  const Tensor k = split_heads(keys, 2);
  return merge_heads(attention({split_heads(queries, 2), k, k, first.in(*k.graph), last, 0.7}));
}

// An encoder with a convolution and attention both ways, then a decoder that attends to it.
Tensor translate(Tensor source, Tensor lengths, Tensor target, Tensor weights) {
  Graph& graph = *source.graph;
  const Tensor real = less(iota(graph, kTime, source.shape()[kTime], Role::source_time), lengths);
  const Tensor padded = select(real, source, 0);
  const Tensor convolved = linear(padded + shift(padded, -1) * 0.5, weights);
  const Tensor encoded = self_attention(convolved, convolved, 0, lengths - 1);
  const Tensor decoded =
      self_attention(target, target, 0, iota(graph, kTime, target.shape()[kTime], Role::time));
  return decoded + self_attention(decoded, encoded, 0, lengths - 1);
}

class CrossAttention : public ::testing::Test {
 protected:
  Example example_;
  Tensor source_ = example_.weights(activations(2, 5, 1, kWidth, Role::source_time));
  Tensor target_ = example_.weights(activations(2, 3, 1, kWidth));
  Tensor weights_ = example_.weights(matrix(kWidth, kWidth));
  Tensor lengths_ = example_.indices(Shape{}.with(kBatch, 2, Role::batch), {2, 5});
  Tensor y_ = translate(source_, lengths_, target_, weights_);
};

TEST_F(CrossAttention, PaddingChangesNothing) {
  const auto first_row = [](Tensor x) { return window(x, kBatch, 0, 1); };
  const Tensor unpadded = translate(window(first_row(source_), kTime, 0, 2), first_row(lengths_),
                                    first_row(target_), weights_);
  expect_close(example_.evaluate(first_row(y_)), example_.evaluate(unpadded), 1e-12);
}

TEST_F(CrossAttention, TrainsOnTheTunedKernel) {
  check_causal(example_.graph, y_.id);
  expect_gradients_match_differences(example_, y_);
  expect_cpu_matches_reference(example_, y_);
  example_.graph.set_output("y", y_);
  EXPECT_EQ(count_nodes(recognise_composites(example_.graph), Op::attention), 3);
}

TEST_F(CrossAttention, DecodesFromACache) {
  example_.graph.set_output("y", y_);
  const Graph step = recognise_composites(derive_decoding_step(example_.graph, 1));
  NamedValues values = example_.values;
  for (const Input& input : step.inputs())
    values.emplace(input.name, std::vector<double>(input.shape.size()));
  for (int t = 0; t < 3; ++t) {
    values["w1"] = example_.evaluate(window(target_, kTime, t, 1));
    values[kPositionInput].assign(2, t);
    for (auto& [name, result] : run_on(make_cpu_backend(), step, values)) values[name] = result;
    expect_close(values["y"], example_.evaluate(window(y_, kTime, t, 1)), 1e-6);
  }
}

// Attention over the last `kMemory` inputs of earlier segments, and this one.
class SegmentMemory : public ::testing::Test {
 protected:
  static constexpr int64_t kMemory = 4;
  static constexpr int64_t kSegment = 2;

  SegmentMemory() {
    const Tensor memory = example_.state("memory", activations(2, kMemory, 1, kWidth, Role::time));
    const Tensor filled = example_.state("filled", Shape{}.with(kBatch, 2, Role::batch));
    example_.values["filled"] = {0, 0};
    const Tensor both = concatenate(memory, x_, kTime);
    y_ = self_attention(x_, linear(both, weights_), kMemory - filled,
                        example_.position(kSegment) + kMemory);
    example_.graph.set_output("y", y_);
    example_.graph.set_update(memory, window(both, kTime, kSegment, kMemory));
    example_.graph.set_update(filled, minimum(filled + kSegment, kMemory));
  }

  Example example_;
  Tensor x_ = example_.weights(activations(2, kSegment, 1, kWidth));
  Tensor weights_ = example_.weights(matrix(kWidth, kWidth));
  Tensor y_;
};

TEST_F(SegmentMemory, SegmentsGiveWhatOneLongPassDoes) {
  const Graph segment = recognise_composites(example_.graph);
  const Tensor text = example_.weights(activations(2, 3 * kSegment, 1, kWidth));
  const Tensor whole =
      self_attention(text, linear(text, weights_), 0, example_.position(3 * kSegment));
  NamedValues values = example_.values;
  for (int64_t start = 0; start < 3 * kSegment; start += kSegment) {
    values["w0"] = example_.evaluate(window(text, kTime, start, kSegment));
    for (auto& [name, result] : run_on(make_cpu_backend(), segment, values)) values[name] = result;
    expect_close(values["y"], example_.evaluate(window(whole, kTime, start, kSegment)), 1e-6);
  }
}

TEST_F(SegmentMemory, IsCausalAndTrainsWithRowsAtDifferentStages) {
  check_causal(example_.graph, y_.id);
  const Tensor keys = window(x_, kTime, -kMemory, kMemory + kSegment);
  const Tensor one_too_far =
      self_attention(x_, keys, 0, example_.position(kSegment) + (kMemory + 1));
  EXPECT_THAT(refusal_of([&] { check_causal(example_.graph, one_too_far.id); }),
              HasSubstr("future"));

  example_.values["filled"] = {0, 3};
  expect_cpu_matches_reference(example_.graph, example_.values, "y");
  example_.graph.clear_outputs();
  expect_gradients_match_differences(example_, y_);
}

class Routing : public ::testing::Test {
 protected:
  static constexpr int64_t kExperts = 3;

  // Each token goes to one expert. The experts are the head axis of a buffer of fixed size.
  Tensor routed(int64_t capacity) {
    const Tensor slots = route(choice_, kExperts, capacity);
    const Tensor buffer = scatter(x_, slots, {{1, capacity, kExperts, kWidth}});
    return gather(apply(Op::tanh, linear(buffer, experts_)), slots) * take(odds_, choice_);
  }

  // Every expert on every token, and then the chosen one.
  Tensor dense() {
    const Tensor all = apply(Op::tanh, linear(broadcast(x_, matrix(kExperts, 1)), experts_));
    const Tensor chosen = equal(iota(example_.graph, kHead, kExperts), choice_);
    return sum_to(all * chosen, x_.shape()) * take(odds_, choice_);
  }

  Example example_;
  Tensor x_ = example_.weights(activations(2, 6, 1, kWidth));
  Tensor experts_ = example_.weights(matrix(kWidth, kWidth, kExperts));
  Tensor odds_ = softmax(linear(x_, example_.weights(matrix(kWidth, kExperts))));
  Tensor choice_ = argmax(odds_);
};

TEST_F(Routing, WithRoomForAllItEqualsTheDenseLayer) {
  expect_close(example_.evaluate(routed(12)), example_.evaluate(dense()), 1e-12);
}

TEST_F(Routing, AFullExpertDropsTheLaterTokens) {
  std::vector<double> expected = example_.evaluate(dense());
  std::array<int, kExperts> taken{};
  auto row = expected.begin();
  for (const double expert : example_.evaluate(choice_)) {
    if (++taken.at(static_cast<size_t>(expert)) > 2) std::fill_n(row, kWidth, 0);
    row += kWidth;
  }
  expect_close(example_.evaluate(routed(2)), expected, 1e-12);
}

TEST_F(Routing, TrainsWithItsAuxiliaryLoss) {
  const Tensor chosen = equal(iota(example_.graph, kChannel, kExperts), choice_);
  const Tensor balance =
      sum_all(sum_to(chosen, matrix(1, kExperts)) * sum_to(odds_, matrix(1, kExperts)));
  const Tensor y = routed(3) + balance * 0.01;
  expect_gradients_match_differences(example_, y);
  expect_cpu_matches_reference(example_, y);
}

// A decoder of three rows, whose caches are a convolution's input and attention's keys.
class CachedRows : public ::testing::Test {
 protected:
  using Rows = std::array<int32_t, 3>;

  CachedRows() {
    const Tensor table = example_.weights(matrix(9, kWidth));
    const Tensor x = gather(table, example_.indices(sequence_shape(3, 4), {}));
    const Tensor convolved = x + shift(x, 1) * 0.5;
    example_.graph.set_output("y", self_attention(convolved, convolved, 0, example_.position(4)));
    const Graph step = workspace_.tune(derive_decoding_step(example_.graph, 1));
    step_ = workspace_.load(make_plan(step));
    step_.write("w0",
                std::vector<float>(example_.values["w0"].begin(), example_.values["w0"].end()));

    Graph reorder;
    const Tensor order = reorder.input(
        {"order", InputKind::data, Shape{}.with(kBatch, 3, Role::batch), DType::int32});
    for (const Input& input : step.inputs()) {
      if (input.kind == InputKind::state)
        reorder.set_update(reorder.input(input), reorder_rows(reorder.input(input), order));
    }
    reorder_ = workspace_.load(make_plan(reorder));
  }

  std::vector<double> feed(const Rows& tokens, const Rows& positions) {
    step_.write("i1", tokens);
    step_.write(kPositionInput, positions);
    step_.run();
    std::array<float, 3 * kWidth> y{};
    step_.read("y", y);
    return {y.begin(), y.end()};
  }

  // What a full pass over `tokens` gives at each row's position.
  std::vector<double> full_pass(const std::vector<double>& tokens, const Rows& positions) {
    example_.values["i1"] = tokens;
    const std::vector<double> all = evaluate_reference(example_.graph, example_.values).at("y");
    std::vector<double> y;
    for (int64_t row = 0; row < 3; ++row) {
      const auto first = all.begin() + (row * 4 + positions.at(row)) * kWidth;
      y.insert(y.end(), first, first + kWidth);
    }
    return y;
  }

  Example example_;
  Workspace workspace_{make_cpu_backend()};
  Program step_;
  Program reorder_;
};

TEST_F(CachedRows, FollowTheirHypothesesWhenReordered) {
  feed({1, 2, 3}, {0, 0, 0});
  feed({4, 5, 6}, {1, 1, 1});
  reorder_.write("order", Rows{2, 0, 0});
  reorder_.run();
  expect_close(feed({7, 8, 0}, {2, 2, 2}),
               full_pass({3, 6, 7, 0, 1, 4, 8, 0, 1, 4, 0, 0}, {2, 2, 2}), 1e-6);
}

TEST_F(CachedRows, EachHasItsOwnPositionAndCanBeResetOrRewound) {
  feed({1, 2, 3}, {0, 0, 0});
  feed({4, 5, 6}, {1, 1, 1});
  expect_close(feed({7, 8, 2}, {2, 0, 1}),
               full_pass({1, 4, 7, 0, 8, 0, 0, 0, 3, 2, 0, 0}, {2, 0, 1}), 1e-6);
}

}  // namespace
}  // namespace headway::testing
