#include "compile/weight_matrices.h"

#include <set>

namespace headway {
namespace {

constexpr int64_t kShortestMatrixSide = 32;

bool is_matrix_parameter(const Graph& graph, NodeId id) {
  const Shape& shape = graph[id].shape;
  return graph[id].op == Op::input && graph.input_of(id).kind == InputKind::parameter &&
         shape.rows() == shape[kHead] && shape.rows() >= kShortestMatrixSide &&
         shape.width() >= kShortestMatrixSide;
}

}  // namespace

std::map<std::string, WeightMatrix> weight_matrices(const Graph& graph, int64_t vocab) {
  std::map<std::string, WeightMatrix> found;
  std::set<std::string> unsuited;
  const std::vector<bool> live = live_nodes(graph);
  // No product follows the head, which tells it from a layer that is as wide as the vocabulary.
  std::vector<bool> feeds_product(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!live[id] || (graph[id].op != Op::linear && !feeds_product[id])) continue;
    for (const NodeId x : graph[id].operands) feeds_product[x] = true;
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    for (size_t i = 0; live[id] && i < node.operands.size(); ++i) {
      if (!is_matrix_parameter(graph, node.operands[i])) continue;
      const Input& input = graph.input_of(node.operands[i]);
      const bool multiplied = node.op == Op::linear && i == 1;
      const bool looked_up = node.op == Op::gather && i == 0;
      const bool transposed = looked_up || node.attributes.transposed;
      const int64_t depth = transposed ? input.shape.width() : input.shape.rows();
      const WeightMatrix first{depth, input.shape.size() / depth, transposed};
      WeightMatrix& matrix = found.try_emplace(input.name, first).first->second;
      matrix.multiplied |= multiplied;
      matrix.by_token |= looked_up || (matrix.columns == vocab && !feeds_product[id]);
      if (matrix.transposed != transposed || (!multiplied && !looked_up))
        unsuited.insert(input.name);
    }
  }
  for (const NamedNode& update : graph.updates()) unsuited.insert(update.name);
  for (const std::string& name : unsuited) found.erase(name);
  return found;
}

}  // namespace headway
