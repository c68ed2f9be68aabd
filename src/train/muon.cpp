#include "train/muon.h"

#include <algorithm>

#include "arch/lower.h"
#include "graph/ops.h"
#include "graph/primitive.h"

namespace headway {
namespace {

bool multiplies_by_weights(const Node& node) {
  return node.op == Op::linear || node.op == Op::expert_linear;
}

}  // namespace

std::set<std::string> hidden_matrices(const Graph& graph) {
  std::vector<bool> last(graph.size());  // no product lies between it and the logits
  std::vector<bool> other_use(graph.size());
  last[graph.output(kLogitsOutput)] = true;
  std::set<std::string> names;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (node.op == Op::input && !other_use[id]) names.insert(graph.input_of(id).name);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      if (last[id] && !multiplies_by_weights(node)) last[operand] = true;
      if (last[id] || !multiplies_by_weights(node) || i != 1) other_use[operand] = true;
    }
  }
  return names;
}

Tensor orthogonalise(Tensor x, int64_t iterations) {
  // An iteration maps each singular value s to a s + b s^3 + c s^5.
  constexpr double kA = 3.4445;
  constexpr double kB = -4.7750;
  constexpr double kC = 2.0315;
  const Shape stored = x.shape();
  const bool tall = stored[2] > stored[3];
  const int64_t side = std::min(stored[2], stored[3]);
  Graph& graph = *x.graph;
  const Tensor identity = equal(iota(graph, kTime, side), iota(graph, kChannel, side));
  // The products of attention take a batch of matrices, with their rows along time.
  const auto gram = [&](Tensor y) { return tall ? spread(y, y, Role::plain) : scores(y, y); };
  x = reshape(x, {{stored[1], stored[2], 1, stored[3]}});
  x = x * (1 / (apply(Op::sqrt, sum_to(x * x, {{stored[1], 1, 1, 1}})) + 1e-20));
  for (int64_t i = 0; i < iterations; ++i) {
    const Tensor square = gram(x);
    const Tensor factor = identity * kA + square * kB + mix(square, square) * kC;
    x = tall ? mix(x, factor) : mix(factor, x);
  }
  return reshape(x, stored);
}

}  // namespace headway
