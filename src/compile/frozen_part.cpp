#include "compile/frozen_part.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/primitive.h"

namespace headway {
namespace {

bool is_dropout_mask(const Graph& graph, NodeId id) {
  if (graph[id].op != Op::select) return false;
  const Node& test = graph[graph[id].operands[0]];
  return test.op == Op::less && graph[test.operands[0]].op == Op::random;
}

// The operand that a node applies dropout to, or kNoNode.
NodeId dropped_by(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  for (size_t i = 0; node.op == Op::multiply && i < 2; ++i) {
    if (is_dropout_mask(graph, node.operands[i])) return node.operands[1 - i];
  }
  return kNoNode;
}

// For each node, whether it can differ between readings of an example, but for dropout.
std::vector<bool> changing_nodes(const Graph& graph, const std::set<std::string>& changing) {
  std::vector<bool> changes(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (const NodeId dropped = dropped_by(graph, id); dropped != kNoNode) {
      changes[id] = changes[dropped];
    } else if (node.op == Op::input) {
      const Input& input = graph.input_of(id);
      changes[id] = input.kind == InputKind::state || changing.contains(input.name);
    } else {
      changes[id] = node.op == Op::random || node.op == Op::route ||
                    std::ranges::any_of(node.operands, [&](NodeId x) { return changes[x]; });
    }
  }
  return changes;
}

// Those that the rest reads, without any that it can get from the others at little cost.
std::vector<bool> stored_nodes(const Graph& graph, const std::vector<bool>& changes) {
  std::vector<bool> is_read(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId x : graph[id].operands) is_read[x] = is_read[x] || changes[id];
  }
  std::vector<bool> stored(graph.size());
  std::vector<bool> costly(graph.size());  // a product lies between it and what is stored
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool of_rows = node.shape.roles[kBatch] == Role::batch;
    costly[id] = (node.op == Op::linear && of_rows) ||
                 std::ranges::any_of(node.operands, [&](NodeId x) { return costly[x]; });
    stored[id] =
        costly[id] && is_read[id] && !changes[id] && of_rows && node.type == DType::float32;
    costly[id] = costly[id] && !stored[id];
  }
  return stored;
}

}  // namespace

std::optional<FrozenSplit> split_frozen(const Graph& graph, const std::set<std::string>& changing) {
  const std::vector<bool> changes = changing_nodes(graph, changing);
  Graph copy;
  rewrite(graph, copy, [&](NodeId id, const Tensors& copies) {
    const NodeId dropped = dropped_by(graph, id);
    return dropped == kNoNode || changes[id] ? Tensor{} : copies[dropped];
  });
  const Graph steady = prune(copy);
  const std::vector<bool> stored = stored_nodes(steady, changing_nodes(steady, changing));
  if (std::ranges::count(stored, true) == 0) return std::nullopt;

  Graph frozen = steady;
  frozen.clear_outputs();
  frozen.clear_updates();
  Graph rest;
  rewrite(steady, rest, [&](NodeId id, const Tensors& /*copies*/) {
    if (!stored[id]) return Tensor{};
    const std::string name = fmt::format("@frozen/{}", id);
    frozen.set_output(name, frozen.tensor(id));
    return rest.input({name, InputKind::data, steady[id].shape});
  });
  return FrozenSplit{prune(frozen), prune(rest)};
}

}  // namespace headway
