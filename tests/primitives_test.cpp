// One table covers every primitive: finite differences, and each CPU path against the reference.
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "compile/recognise.h"
#include "graph/primitive.h"
#include "helpers/graphs.h"

namespace headway::testing {
namespace {

// Batch, time, heads and width.
struct Size {
  int64_t b, t, h, c;

  [[nodiscard]] Shape full() const { return activations(b, t, h, c); }
  [[nodiscard]] Shape per_row() const { return activations(b, t, h, 1); }
};

using Build = std::function<Tensor(Example&, const Size&)>;

Tensor keys_of(Example& e, const Size& s, int64_t width) {
  return e.weights(activations(s.b, s.t + 2, s.h, width, Role::source_time));
}

Tensor scores_of(Example& e, const Size& s) {
  return e.weights(s.full().with(kChannel, s.t + 2, Role::key_time));
}

Tensor attention_with(Example& e, const Size& s, const Shape& bias, double rate,
                      bool relative = false) {
  return attention(
      {e.weights(s.full()),
       keys_of(e, s, s.c),
       keys_of(e, s, s.c + 1),
       e.position(s.t) - 20,
       e.position(s.t) + 1,
       1 / std::sqrt(s.c),
       bias == Shape{} ? Tensor{} : e.weights(bias),
       {rate, e.noise_key(), 4},
       relative ? e.weights(s.full()) : Tensor{},
       relative ? e.weights(matrix(s.h, s.c).with(kTime, s.t + 2, Role::source_time)) : Tensor{}});
}

Tensor head_with(Example& e, const Size& s, bool tied, double z_loss) {
  const int64_t classes = 2 * s.c + 1;
  Tensor logits = linear(e.weights(s.full()),
                         e.weights(tied ? matrix(classes, s.c) : matrix(s.c, classes)), tied);
  if (!tied) logits = logits + e.weights(matrix(1, classes));
  return cross_entropy(logits, e.random_indices(s.per_row(), -1, classes - 1), z_loss);
}

// Distinct rows in a shuffled order, and one that is out of range.
Tensor distinct_rows(Example& e, const Size& s) {
  std::vector<double> rows(s.per_row().size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<double>(rows.size() - i);
  rows.back() = -1;
  return e.indices(s.per_row(), rows);
}

void add_elementwise_cases(std::map<std::string, Build>& all) {
  for (const Primitive& entry : elementwise_primitives()) {
    if (entry.op == Op::detach) continue;  // its gradient is not its derivative, by design
    all[std::string(entry.name)] = [entry](Example& e, const Size& s) {
      const bool positive = entry.op == Op::log || entry.op == Op::sqrt;
      // Each further operand broadcasts in another way.
      Tensors operands = {e.weights(s.full(), positive ? 0.5 : -2, 2),
                          e.weights(matrix(1, s.c), 0.5, 2), e.weights(s.per_row())};
      operands.resize(entry.arity);
      if (entry.op == Op::select) operands[0] = less(operands[0], 0);
      if (entry.op == Op::broadcast) return broadcast(e.weights(s.full().with(kTime, 1)), s.full());
      return e.graph.add(entry.op, operands) * e.weights(s.full());
    };
  }
}

const std::map<std::string, Build>& cases() {
  using E = Example&;
  using S = const Size&;
  static const auto table = [] {
    // clang-format off
    std::map<std::string, Build> all = {
        {"random", [](E e, S s) { return dropout(e.weights(s.full()), {0.3, e.noise_key(), 2}); }},
        {"mask", [](E e, S s) {
           return mask(scores_of(e, s), e.random_indices(s.per_row().with(kTime, 1).with(kHead, 1), 0, 1), e.position(s.t), 0.5);
         }},
        {"row_sum", [](E e, S s) { return row_sum(e.weights(s.full())); }},
        {"row_max", [](E e, S s) { return row_max(e.weights(s.full())); }},
        {"sum_over_batch", [](E e, S s) { return sum_to(e.weights(s.full()), s.full().with(kBatch, 1)); }},
        {"sum_over_heads", [](E e, S s) { return sum_to(e.weights(s.full()), s.full().with(kHead, 1)); }},
        {"sum_all", [](E e, S s) { return sum_all(e.weights(s.full(), 0, 1)); }},
        {"reshape", [](E e, S s) { return merge_heads(e.weights(s.full()) * 2) * e.weights(matrix(1, s.h * s.c)); }},
        {"shift", [](E e, S s) { return shift(e.weights(s.full()) * e.weights(matrix(1, s.c)), 2); }},
        {"slice", [](E e, S s) { return window(e.weights(s.full()), kChannel, s.c / 2, s.c); }},
        {"concatenate_time", [](E e, S s) { return concatenate(e.weights(s.full()), e.weights(s.full()), kTime); }},
        {"concatenate_heads", [](E e, S s) { return concatenate(e.weights(s.full()), e.weights(s.full()), kHead); }},
        {"concatenate_channels", [](E e, S s) { return concatenate(e.weights(s.per_row()), e.weights(s.full()), kChannel); }},
        {"linear", [](E e, S s) { return linear(e.weights(s.full()), e.weights(matrix(s.c, s.t))); }},
        {"linear_transposed", [](E e, S s) { return linear(e.weights(s.full()), e.weights(matrix(s.t, s.c)), true); }},
        {"linear_per_head", [](E e, S s) { return linear(e.weights(s.full()), e.weights(matrix(s.c, s.t, s.h))); }},
        {"outer", [](E e, S s) { return outer(e.weights(s.full()), e.weights(activations(s.b, s.t, s.h, 5)), s.h); }},
        {"scores", [](E e, S s) { return scores(e.weights(s.full()), keys_of(e, s, s.c)); }},
        {"scores_with_shared_keys", [](E e, S s) { return scores(e.weights(s.full()), keys_of(e, {s.b, s.t, 1, 0}, s.c)); }},
        {"mix", [](E e, S s) { return mix(scores_of(e, s), keys_of(e, s, s.c)); }},
        {"spread", [](E e, S s) { return spread(scores_of(e, s), e.weights(s.full()), Role::source_time); }},
        {"gather", [](E e, S s) { return gather(e.weights(matrix(7, s.c)), e.random_indices(s.per_row(), -1, 7)); }},
        {"scatter", [](E e, S s) { return scatter(e.weights(s.full()), e.random_indices(s.per_row(), -1, 7), matrix(7, s.c)); }},
        {"put", [](E e, S s) { return put(e.weights(matrix(s.full().rows() + 2, s.c)), e.weights(s.full()), distinct_rows(e, s)); }},
        {"take", [](E e, S s) { return take(e.weights(matrix(s.h, 5)), e.random_indices(s.full().with(kHead, 1), -1, 5)); }},
        {"untake", [](E e, S s) { return untake(e.weights(s.full()), e.random_indices(s.full(), -1, 5), matrix(s.h, 5)); }},
        {"route", [](E e, S s) { return route(e.random_indices(s.per_row(), -1, 3), 3, 2) * e.weights(s.full()); }},
        {"join", [](E e, S s) { return join(keys_of(e, s, s.c), e.weights(s.full())); }},
        {"scan", [](E e, S s) { return scan(e.weights(s.full()), e.weights(s.full())); }},
        {"scan_backwards", [](E e, S s) { return scan(e.weights(s.per_row()), e.weights(s.full()), true); }},
        {"nearest", [](E e, S s) { return nearest(e.weights(s.full()), e.weights(matrix(37, s.c, s.h))) * e.weights(s.per_row()); }},
        {"hash_pairs", [](E e, S s) {
           return hash_pairs(e.random_indices(s.per_row(), -1, 9), e.random_indices(s.per_row(), 0, 8), 9, 20, s.h) / 20 * e.weights(s.full());
         }},
        {"first_alike", [](E e, S s) { return first_alike(e.random_indices(s.per_row(), -1, s.t)) * e.weights(s.per_row()); }},
        {"expert_linear", [](E e, S s) { return expert_linear(e.weights(s.full()), e.weights(matrix(s.c, s.t, 5)), e.random_indices(s.per_row(), -1, 3)); }},
        {"expert_outer", [](E e, S s) {
           return expert_outer(e.weights(s.full()), e.weights(activations(s.b, s.t, s.h, 5)), e.random_indices(s.per_row(), -1, 3), 5);
         }},
        {"relative_attention", [](E e, S s) { return attention_with(e, s, {}, 0, true); }},
        {"relative_attention_with_bias_and_dropout", [](E e, S s) { return attention_with(e, s, matrix(1, s.t + 2), 0.25, true); }},
        {"softmax", [](E e, S s) { return softmax(e.weights(s.full(), -4, 4)); }},
        {"argmax", [](E e, S s) { return argmax(e.weights(s.full())) * e.weights(s.per_row()); }},
        {"attention", [](E e, S s) { return attention_with(e, s, {}, 0); }},
        {"attention_with_dropout", [](E e, S s) { return attention_with(e, s, matrix(1, s.t + 2), 0.25); }},
        {"attention_with_shared_bias", [](E e, S s) { return attention_with(e, s, activations(1, s.t, s.h, s.t + 2).with(kBatch, 1), 0); }},
        {"attention_with_full_bias", [](E e, S s) { return attention_with(e, s, activations(s.b, s.t, s.h, s.t + 2), 0); }},
        {"tied_head", [](E e, S s) { return head_with(e, s, true, 0); }},
        {"biased_head_with_z_loss", [](E e, S s) { return head_with(e, s, false, 0.01); }},
    };
    // clang-format on
    add_elementwise_cases(all);
    return all;
  }();
  return table;
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& [name, build] : cases()) names.push_back(name);
  return names;
}

constexpr Size kSmall{2, 3, 2, 4};

class EachPrimitive : public ::testing::TestWithParam<std::string> {};

TEST_P(EachPrimitive, GradientMatchesFiniteDifferences) {
  Example example;
  const Tensor y = cases().at(GetParam())(example, kSmall);
  expect_gradients_match_differences(example, y);
}

TEST_P(EachPrimitive, CpuMatchesReferenceAtAwkwardSizes) {
  for (const Size& size :
       {Size{1, 1, 1, 1}, Size{2, 7, 3, 5}, Size{3, 53, 2, 33}, Size{1, 2, 1, 1091}}) {
    if (size.c > 1000 && GetParam().find("head") != std::string::npos)
      continue;  // see kernels_test
    SCOPED_TRACE(to_string(size.full()));
    Example example;
    const Tensor y = cases().at(GetParam())(example, size);
    expect_cpu_matches_reference(example, y);
  }
}

INSTANTIATE_TEST_SUITE_P(Table, EachPrimitive, ::testing::ValuesIn(case_names()),
                         [](const auto& named) { return named.param; });

TEST(Primitives, TheTableCoversEveryOne) {
  std::set<Op> covered;
  for (const auto& [name, build] : cases()) {
    Example example;
    example.graph.set_output("y", build(example, kSmall));
    for (const Graph& graph :
         {prune(example.graph), prune(with_gradients(recognise_composites(example.graph), "y"))}) {
      for (NodeId id = 0; id < graph.size(); ++id) covered.insert(graph[id].op);
    }
  }
  for (int op = 0; op < static_cast<int>(Op::count); ++op) {
    EXPECT_TRUE(covered.contains(static_cast<Op>(op))) << primitive(static_cast<Op>(op)).name;
  }
}

TEST(Primitives, DetachStopsTheGradient) {
  Example example;
  const Tensor x = example.weights(matrix(2, 3));
  example.graph.set_output("y", apply(Op::detach, x));
  const NamedValues results =
      evaluate_reference(with_gradients(example.graph, "y"), example.values);
  EXPECT_EQ(results.at("y"), example.values["w0"]);
  EXPECT_EQ(results.at("d/w0"), std::vector<double>(6));
}

// Vector maths libraries cut corners at the ends of the line, and a hidden NaN hides divergence.
TEST(Primitives, ElementwiseOnesAgreeOnExtremeValues) {
  std::vector<double> extremes = {NAN};
  for (const float x : {0.0F, 1e-30F, 1e-4F, 0.5F, 1.0F, 9.5F, 50.0F, 86.0F, 88.5F, 105.0F, 4e4F,
                        1e9F, 3e38F, HUGE_VALF}) {
    extremes.insert(extremes.end(), {x, -x});
  }
  const auto count = std::ssize(extremes);
  for (const Primitive& entry : elementwise_primitives()) {
    Graph graph;
    const Tensor across = graph.input({"x", InputKind::data, matrix(1, count)});
    Tensors operands = {across, graph.input({"y", InputKind::data, matrix(count, 1)}), across};
    operands.resize(entry.arity);
    graph.set_output("z", graph.add(entry.op, operands));
    const NamedValues inputs = {{"x", extremes}, {"y", extremes}};
    const std::vector<double> expected = evaluate_reference(graph, inputs).at("z");
    for (const std::string& instruction_set : cpu_instruction_sets()) {
      const std::vector<double> actual =
          run_on(make_cpu_backend({1, instruction_set}), graph, inputs).at("z");
      for (size_t i = 0; i < expected.size(); ++i) {
        const double rounded = static_cast<float>(expected[i]);
        const bool same = actual[i] == rounded || (std::isnan(actual[i]) && std::isnan(rounded));
        EXPECT_TRUE(same || std::abs(actual[i] - rounded) <=
                                1e-6 * std::min(std::abs(rounded), 3e38) + 1e-37)
            << entry.name << " of " << extremes[i % count] << " on " << instruction_set << ": "
            << actual[i] << ", not " << rounded;
      }
    }
  }
}

}  // namespace
}  // namespace headway::testing
